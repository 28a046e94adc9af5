#compdef airlock
# Completion for zsh. The program knows its own words, and asks the server for ids and templates.

local -a lines
lines=(${(f)"$(${~words[1]} __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
if [[ $lines[1] == :files ]]; then
  _files
else
  lines=(${${lines%$'\t'}/$'\t'/:})
  _describe airlock lines
fi
