#!/bin/bash
# Every snippet of the README does what it says, when typed in order.
#
# usage: readme.sh clone           in a fresh clone, with no card; run it under isolated.sh
#        readme.sh rxe BUILD-DIR   those that apply to a host with a card, on the kernel's driver
# shellcheck disable=SC2016 # the commands' own shells expand these
# shellcheck source=../project/user.sh
. "$(dirname "$0")/../project/user.sh"

# The C snippet talks to the hello, which must be listening.
build_snippet() {
    {
        printf '#include <stdio.h>\n#include <verbena.h>\n'
        echo 'int main(void) { vb_ctx *ctx; vb_ep *ep; char text[9]; size_t len = 0;'
        snippets c "$root/README.md" | sed "s/node-b/$1/"
        printf '%s\n' 'printf("snippet got %.*s\n", (int)len, text); }'
    } >snippet.c
    # shellcheck disable=SC2046 # flags are words
    exits 0 cc -Wall -Werror snippet.c $(pkg-config --cflags --libs verbena) -o snippet
}

# typed COMMANDS: run them in one shell, and wait for those that they left running.
typed() { exits 0 bash -ec "$1"$'\n''for job in $(jobs -p); do wait "$job"; done'; }

in_clone() {
    commit_source "$tmp/origin"
    git clone -q "file://$tmp/origin" "$tmp/clone"
    rm -rf "$tmp/origin"
    cd "$tmp/clone"
    cc course/02-queues/raw.c -libverbs -o your-rdma-tests

    # The build that runs this test is optimised, so this one can save the time.
    export CMAKE_FLAGS=-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O0
    # This test is itself part of `make check`, which has run `make test`.
    typed "$(snippets sh README.md | sed 's/^make test/make --dry-run test/')"
    says 'pingpong, 2 ranks' run-tests 'hello hello' 'hello, me' 'all-to-all, 8 ranks'
    typed "$(snippets sh course/README.md); ../check --solution 1"
    says PASSED

    cd "$HOME"
    rm -rf "$tmp/clone"
    export PATH=$HOME/.local/bin:$PATH PKG_CONFIG_PATH=$HOME/.local/lib/pkgconfig
    greets_and_measures "$HOME/.local"
    build_snippet node-b
    exits 0 verbena run --topology cluster -- bash -ec \
        'verbena run --host node-b ./hello & sleep; ./snippet; wait $!'
    says 'snippet got hello'
}

# Compiling is slow in the guest, so that part is typed here.
in_rxe() {
    local lines running
    cd "$HOME"
    cp -r "$root/examples" .
    lines=$(snippets sh "$root/README.md" | grep -v '^make')
    running=$(grep -F ./hello <<<"$lines")
    exits 0 cmake --install "$1" --prefix "$HOME/.local"
    eval "$(grep -vF -e 'verbena run' -e ./hello <<<"$lines")"
    build_snippet 192.0.2.1
    exits 0 "$root/tools/kernel-vm" --cpus 2 --timeout 200 -- bash -ec "$(declare -f sleep)
        $root/tools/demo $1
        $running
        wait \$!
        ./hello & sleep; ./snippet; wait \$!"
    says rxe0 'pingpong, 2 ranks' 'stream, 2 ranks' 'hello hello' 'snippet got hello'
    never_says 'software fabric'
}

export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache} # where kernel-vm keeps its kernel
export HOME=$tmp/home
mkdir "$HOME"
"in_$1" "${@:2}"
