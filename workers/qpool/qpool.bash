# shellcheck shell=bash
# Bash completion for qpool.

_qpool() {
    local word=${COMP_WORDS[COMP_CWORD]} option=${COMP_WORDS[COMP_CWORD - 1]}
    if [[ $word == = ]]; then
        word=
    elif [[ $option == = ]]; then
        option=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    local -a choices
    case $option in
    --store) choices=(-d) ;;
    --crontab) choices=(-f) ;;
    --on-failure) choices=(-c) ;;
    --log-format) choices=(-W 'text json') ;;
    -w | --workers | --max-workers | --queue | --*-after | --log-age | --log-size) return ;;
    *) choices=(-W '--store --workers --max-workers --shrink-after --queue --crontab --system
        --on-failure --kill-after --log-format --json --quiet --log-age --log-size --help
        --version') ;;
    esac
    mapfile -t COMPREPLY < <(compgen "${choices[@]}" -- "$word")
}

complete -o filenames -F _qpool qpool
