# shellcheck shell=bash
# Completion for bash. The program knows its own words, and asks the server for ids and templates.

_airlock() {
  local words=() word typed=$2
  # bash splits --option=value in three.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do [[ $word == = ]] || words+=("$word"); done
  COMPREPLY=()
  while IFS=$'\t' read -r word _; do
    if [[ $word == :files ]]; then
      compopt -o default
    elif [[ $word == "$typed"* ]]; then
      COMPREPLY+=("$word")
    fi
  done < <("${1/#\~\//$HOME/}" __complete "${words[@]}" "$typed" 2>/dev/null)
}

complete -F _airlock airlock
