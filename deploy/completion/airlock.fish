# Completion for fish. The program knows its own words, and asks the server for ids and templates.

function __airlock_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l typed (commandline --current-token --cut-at-cursor)
    set -l lines ($words[1] __complete $words[2..] "$typed" 2>/dev/null)
    if test "$lines[1]" = :files
        __fish_complete_path "$typed"
    else
        string join \n -- $lines
    end
end

complete --command airlock --no-files --arguments '(__airlock_complete)'
