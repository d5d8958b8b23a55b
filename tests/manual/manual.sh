#!/bin/bash
# The installed manual, man pages and bash completion.
#
# usage: manual.sh BUILD-DIR
# shellcheck source=../checks.sh
source "$(dirname "$0")/../checks.sh"

cmake --install "$1" --prefix "$tmp" >/dev/null
PATH=$tmp/bin:$PATH
pages=$tmp/share/man

# shows PAGE: put its text in $output.
shows() {
    exits 0 groff -man -Tascii -P -cbou -rLL=1000n "$pages/man${1##*.}/$1"
}

# offers WORDS WORD...: completing this command line gives exactly these.
offers() {
    COMP_WORDS=(verbena "${@:2}") COMP_CWORD=$(($# - 1)) COMPREPLY=()
    _verbena verbena "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    [[ ${COMPREPLY[*]} == "$1" ]] || fail "'${*:2}' offers '${COMPREPLY[*]}', not '$1'"
}

test_every_public_call_has_a_page() {
    local calls call
    calls=$(grep -rhoP '^VB_API .*?\Kvb_\w+(?=\()' "$root/include")
    for call in $calls; do
        grep -q "[ *]$call(" "$pages/man3/$call.3" || fail "$call has no page"
    done
    shows vb_send.3
    says 'vb_send - send one message' 'int vb_send(vb_ep *ep,' 'uint32_t timeout_ms;' 'vb_flush(3)'
    says 'FLAGS VB_ASYNC return at once'
    never_says VB_ABORT
    shows vb_poll.3
    says 'VB_EV_LARGE a large message'
    shows verbena.7
    says 'must(vb_open(NULL, &ctx));' '%s\n'
}

test_every_line_of_help_is_in_its_page() {
    local commands command line
    commands=$(verbena --help | grep -oP '^  \K[a-z]+')
    for command in $commands; do
        shows "verbena-$command.1"
        while read -r line; do
            says "$line"
        done < <(verbena "$command" --help | sed 's/^usage://' | tr -d '`' | tr -s ' ')
    done
}

test_every_header_has_a_page() {
    local header
    for header in $(cd "$root/include" && find . -name '*.h' -printf '%P\n' | tr / -); do
        shows "${header%.h}.7"
    done
    shows verbena-base.7
    says '#define VB_ENODEV (-8) this host has no usable RDMA port' 'vb_error_id(3)'
    says 'Option structs start with their size'
    shows verbena-group.7
    says 'VB_GROUP_OPTIONS(...) builds'
    never_says '#ifdef'
}

test_every_link_of_the_installed_manual_leads_somewhere() {
    local docs=$tmp/share/doc/verbena
    exits 0 "$root/tests/manual/links.py" "$docs"
    output=$(<"$docs/docs/install.md")
    says 'tools/packages/build` in the source tree'
    echo '[a](gone.md) [b](README.md#gone) [c](README.md#limits)' >"$docs/broken.md"
    exits 1 "$root/tests/manual/links.py" "$docs"
    says 'gone.md, and the tree has no such file' '#gone, and there is no such heading'
    never_says '#limits'
}

test_groff_has_no_warning() {
    exits 0 groff -man -ww -z -Tutf8 "$pages"/man*/*
    [[ -z $output ]] || fail "groff warns"
}

test_completion_knows_commands_options_and_presets() {
    # shellcheck source=../../docs/man/verbena.bash
    source "$tmp/share/bash-completion/completions/verbena"
    offers 'run resolve' r
    offers --topology run --to
    offers cluster run --topology cl
    offers --transports bench stream --tr
    offers 'shm,rdma shm,tcp shm,rdma,tcp' ping --transports shm,
    offers 'port-down port-up' fault port
    offers partition run --fault par
    offers '' run -- ./program --to
}

run_tests
