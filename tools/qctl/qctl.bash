# Completion for qctl. Commands and options come from its help, and names from the store; the
# shell evaluates none of them.

_qctl() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local command='' listing='' choices='' store=() name i
    COMPREPLY=()
    # The shell splits --option=value into three words.
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $word == = ]] && word=''
    for ((i = 1; i < COMP_CWORD; i++)); do
        case $command,${COMP_WORDS[i]} in
        *,--store)
            [[ ${COMP_WORDS[++i]} == = ]] && ((i++))
            store=(--store "${COMP_WORDS[i]/#\~\//$HOME/}")
            ;;
        add,--)
            compopt -o default 2>/dev/null
            ((i == COMP_CWORD - 1)) && mapfile -t COMPREPLY < <(compgen -c -- "$word")
            return
            ;;
        *,-* | ,help) ;;
        ,*) command=${COMP_WORDS[i]} ;;
        calendar,* | queue,*) command+=" ${COMP_WORDS[i]}" ;;
        esac
    done

    case $previous,$command in
    --store,* | --directory,*) compopt -o dirnames 2>/dev/null ;;
    --holidays,*) compopt -o default 2>/dev/null ;;
    --user,*) choices=$(compgen -u) ;;
    --tz,*) choices=$(awk '$1 == "Z" { print $2 } $1 == "L" { print $3 }' \
        "${TZDIR:-/usr/share/zoneinfo}/tzdata.zi" 2>/dev/null) ;;
    --durability,*) choices='sync memory' ;;
    --on,*) choices='success failure end' ;;
    --misfire,*) choices='once do-nothing ignore smart fire-once-now fire-now
        now-with-existing-count now-with-remaining-count next-with-existing-count
        next-with-remaining-count' ;;
    --after,*) listing='jobs' ;;
    --trigger,*) listing=triggers ;;
    --group,* | --trigger-group,*) listing=groups ;;
    --queue,*) listing=queues ;;
    --calendar,* | --base,*) listing=calendars ;;
    *)
        # shellcheck disable=SC2086 # the command may be two words
        case $word,$command in
        -*,) choices='--store --help --version' ;;
        -*) choices="--store --help $("$1" $command --help 2>/dev/null |
            sed '/^Example/,$d' | grep -o -e '--[a-z][a-z-]*')" ;;
        *,) choices=$("$1" --help | sed -n '/^Example/q; s/^  \([a-z]*\) .*/\1/p') ;;
        *,calendar | *,queue) choices=$("$1" --help | sed -n "s/^  $command \([a-z]*\) .*/\1/p") ;;
        *,rm | *,pause | *,resume | *,run | *,cancel | *,reset | *,export) listing='jobs' ;;
        *,'calendar rm' | *,'calendar show') listing=calendars ;;
        *,'queue limit') listing=queues ;;
        *,import | *,apply | *,backup | *,restore) compopt -o default 2>/dev/null ;;
        esac
        ;;
    esac

    if [[ $listing ]]; then
        while IFS= read -r name; do
            printf -v name %q "$name"
            [[ $name == "$word"* ]] && COMPREPLY+=("$name")
        done < <("${1%qctl}qstat" "${store[@]}" "$listing" --names 2>/dev/null |
            grep -F -m 1000 -- "${word%%\\*}")
    else
        mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word" | sort -u)
    fi
}

complete -F _qctl qctl
