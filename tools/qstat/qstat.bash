# Completion for qstat. Names come from the store, and are never evaluated by the shell.

# Offers each line of standard input that starts with $1, quoted for the command line.
_qstat_offer() {
    local line quoted
    while IFS= read -r line; do
        printf -v quoted %q "$line"
        [[ $line == "$1"* || $quoted == "$1"* ]] && COMPREPLY+=("$quoted")
    done
}

_qstat() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local command='' listing='' choices='' store=() i
    COMPREPLY=()
    # The shell splits --option=value into three words.
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $word == = ]] && word=''
    for ((i = 1; i < COMP_CWORD; i++)); do
        case ${COMP_WORDS[i]} in
        --store)
            [[ ${COMP_WORDS[++i]} == = ]] && ((i++))
            store=(--store "${COMP_WORDS[i]/#\~\//$HOME/}")
            ;;
        overview | jobs | triggers | runs | workers | groups | calendars | queues | show | logs | \
            events | top | health | metrics | dump) command=${command:-${COMP_WORDS[i]}} ;;
        esac
    done

    case $previous,$command in
    --store,*)
        compopt -o dirnames 2>/dev/null
        return
        ;;
    --group,* | -g,*) listing=groups ;;
    --queue,* | -q,*) listing=queues ;;
    --color,*) choices='auto always never' ;;
    --format,*) choices='json msgpack' ;;
    --state,jobs) choices='waiting running acquired paused error complete unscheduled' ;;
    --state,workers) choices='idle busy stopped dead' ;;
    --state,*) choices='waiting acquired blocked paused paused_blocked complete error' ;;
    --outcome,*) choices='running ok failed timeout cancelled crashed skipped' ;;
    --kind,*) choices='scheduled fired completed misfired paused resumed recovered removed' ;;
    --limit,* | -n,* | --since,* | --run,* | --after,* | --interval,* | --grace,*) return ;;
    *)
        case $command in
        jobs) choices='--json --limit --all --group --queue --state --failing --show-env --names' ;;
        triggers) choices='--json --limit --all --job --group --queue --state --names' ;;
        runs) choices='--json --limit --all --job --group --outcome --failed --since' ;;
        workers) choices='--json --limit --all --queue --state' ;;
        groups) choices='--json --limit --all --group --names' ;;
        calendars | queues) choices='--json --limit --all --names' ;;
        show) choices='--json --limit --all --since --show-env' ;;
        logs) choices='--limit --all --follow --run --raw --since' ;;
        events) choices='--json --limit --all --job --follow --group --kind --after --since' ;;
        top) choices='--interval' ;;
        health) choices='--json --grace' ;;
        metrics) choices='--limit --all --group' ;;
        dump) choices='--json --msgpack --format --show-env' ;;
        *) choices='--json --show-env --version' ;;
        esac
        choices+=' --store --color --help'
        case $word,$command in
        -*) ;;
        *,) choices='jobs triggers runs workers groups calendars queues show logs events top
                     health metrics dump' ;;
        *,triggers | *,runs | *,show | *,logs | *,events) listing='jobs' ;;
        esac
        ;;
    esac

    if [[ $listing ]]; then
        _qstat_offer "$word" < <("$1" "${store[@]}" "$listing" --names 2>/dev/null |
            grep -F -m 1000 -- "${word%%\\*}")
    else
        mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
    fi
}

complete -F _qstat qstat
