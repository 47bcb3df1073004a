# Completes both programs from their own --help, so that it knows every command and option.

_schedrec() {
    local program=$1 word=$2 previous=$3 commands command='' help value words='' i

    help=$("$program" --help 2>/dev/null) || return
    commands=$(sed -n 's/^  \([a-z][a-z]*\)   *[A-Z].*/\1/p' <<<"$help")
    for ((i = 1; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- && -z $commands ]]; then
            declare -F _command_offset >/dev/null && _command_offset $((i + 1))
            return
        fi
        [[ -z $command ]] && command=$(grep -Fx -e "${COMP_WORDS[i]}" <<<"$commands")
    done
    [[ -n $commands ]] && help=$("$program" "${command:-summary}" --help 2>/dev/null)

    value=$(awk -v option="$previous" '
        /^ +-/ { sub(/^ +/, ""); sub(/  .*/, "") }
        /^-/ && ($1 == option || $1 == option "," || $2 == option) && $NF !~ /^-/ { print $NF }
    ' <<<"$help")
    if [[ $value == *'|'* ]]; then
        words=${value//|/ }
    elif [[ -n $value ]]; then
        [[ $value == FILE || $value == DIR ]] || compopt +o default 2>/dev/null
    elif [[ $word == -* ]]; then
        words=$(sed -n 's/^  \(-., \|    \)\(--[a-z][a-z0-9-]*\).*/\2/p' <<<"$help")
    elif [[ -z $command ]]; then
        words=$commands
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -o default -F _schedrec @PROGRAMS@
