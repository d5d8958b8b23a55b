# shellcheck shell=bash
# Bash completion for verbena. It reads the --help texts, so it knows whatever they list.

# The options in a help text, and the plain words that head its lists: commands, patterns, faults.
_verbena_listed() {
    "${@:2}" --help 2>/dev/null | sed -nE 's/^  ([^ ]+( [^ ]+)*).*/\1/p' | grep -oE -- "$1"
}

_verbena_topologies() {
    local file home
    home=$(dirname "$(realpath "$(type -P "$1")")")
    echo ib roce iwarp
    for file in "$home"/../share/verbena/topologies/*.yaml; do
        [[ ! -e $file ]] || basename "$file" .yaml
    done
}

_verbena() {
    local verbena=${1/#\~/$HOME} word=$2 previous=$3 command=${COMP_WORDS[1]} words='' i

    # What follows `run --` is another program's command line.
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ $command == run && ${COMP_WORDS[i]} == -- ]] || continue
        if declare -F _command_offset >/dev/null; then
            _command_offset $((i + 1))
        elif ((COMP_CWORD == i + 1)); then
            mapfile -t COMPREPLY < <(compgen -c -- "$word")
        fi
        return
    done

    if ((COMP_CWORD == 1)); then
        words="$(_verbena_listed '^[a-z]+' "$verbena") --help --version"
    elif [[ $previous == --topology ]]; then
        words=$(_verbena_topologies "$verbena")
    elif [[ $previous == --wire ]]; then
        words=$(ls /sys/class/net)
    elif [[ $previous == --transports ]]; then
        words='shm rdma tcp shm,rdma shm,tcp rdma,tcp shm,rdma,tcp'
    elif [[ $previous == --fault ]]; then
        words=$(_verbena_listed '^[a-z][a-z-]+' "$verbena" fault)
    elif [[ $word == -* ]]; then
        words="$(_verbena_listed '(^| )--?[a-zA-Z][a-z-]*' "$verbena" "$command") --help"
    elif ((COMP_CWORD == 2)); then
        words=$(_verbena_listed '^[a-z][a-z-]+' "$verbena" "$command")
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -o default -F _verbena verbena
