# shellcheck shell=bash disable=SC2207 # The words have no spaces, and file names are left to the shell.
# Bash completion for telewarp and telewarpd. It takes the verbs and options from --help.

_telewarp() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} command=("${1/#\~/$HOME}") help words i
    [[ $1 == *telewarpd ]] || ((COMP_CWORD == 1)) || command+=("${COMP_WORDS[1]}")
    help=$("${command[@]}" --help 2>/dev/null | sed '/^Examples:/,$d')
    COMPREPLY=()
    # The rest belongs to the program that is run.
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} != -- ]] || return 0
    done

    if [[ $before == --backend ]]; then
        words="vulkan opencl"
    elif [[ $before == --* && $help == *$'\n'"  $before "[A-Z]* ]]; then
        return 0
    elif [[ $word == -* ]]; then
        words="--help $(grep -oE '^  --[a-z-]+' <<<"$help")"
    elif ((${#command[@]} == 1)); then
        words=$(grep -oE '^  [a-z]+ ' <<<"$help")
    elif ((COMP_CWORD == 2)); then
        words=$(sed -nE "s/^(Usage:)? +telewarp ${COMP_WORDS[1]} \\[?([a-z|]+).*/\\2/p" <<<"$help" | tr '|' ' ')
    fi
    COMPREPLY=($(compgen -W "$words" -- "$word"))
}

complete -o default -F _telewarp telewarp telewarpd
