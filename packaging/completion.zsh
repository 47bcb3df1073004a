#compdef @PROGRAMS@
# Completes both programs from their own --help, so that it knows every command and option.

local program=$words[1] line action
local -a help commands specs match mbegin mend

help=(${(f)"$($program --help 2>/dev/null)"})
for line in $help; do
    [[ $line =~ '^  ([a-z]+)  +([A-Z].*)' ]] && commands+=("$match[1]:$match[2]")
done

if (( $#commands )); then
    if (( CURRENT == 2 )) && [[ $PREFIX != -* ]]; then
        _describe command commands
        _files
        return
    fi
    local command=summary
    [[ -n ${(M)commands:#${(b)words[2]}:*} ]] && command=$words[2]
    help=(${(f)"$($program $command --help 2>/dev/null)"})
    specs=('*:trace:_files')
else
    specs=('*::command:_normal')
fi

for line in $help; do
    [[ $line =~ '^  (-., |    )(--[a-z0-9-]+)( [^ ]+)?( *)(.*)' ]] || continue
    case $match[3] in
    '') action= ;;
    *'|'*) action=":value:(${match[3]//|/ })" ;;
    ' FILE' | ' DIR') action=':path:_files' ;;
    *) action=":${match[3]# }: " ;;
    esac
    line="[${match[5]//[][:]/ }]$action"
    specs+=("$match[2]$line")
    [[ $match[1] == -* ]] && specs+=("${match[1]%, }$line")
done
_arguments -S $specs
