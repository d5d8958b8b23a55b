#!/bin/bash
# Build a user's program against Verbena, with its source gone, and run it on the software fabric.
#
# usage: consume.sh install BUILD-DIR | deb | fetch
#
# Run it under isolated.sh, since the hello's port number is fixed.
# shellcheck source=user.sh
. "$(dirname "$0")/user.sh"

consumer=$root/tests/project/consumer

# sees_the_card COMMAND PROGRAM
sees_the_card() {
    exits 0 "$1" run --private -- "$2"
    says vb0
}

build_consumer() {
    exits 0 cmake -S "$consumer" -B "$tmp/consumer" -G Ninja "$@"
    exits 0 cmake --build "$tmp/consumer"
}

run_consumer() {
    sees_the_card "$1" "$tmp/consumer/with_shared"
    sees_the_card "$1" "$tmp/consumer/with_static"
    exits 0 readelf -d "$tmp/consumer/with_static"
    never_says libverbena
}

from_install() {
    exits 0 cmake --install "$1" --prefix "$tmp/first"
    mv "$tmp/first" "$tmp/moved"
    local pc flags
    pc=$(find "$tmp/moved" -name verbena.pc)
    [[ -z $(find "${pc%/pkgconfig/*}" -maxdepth 1 -name 'libibverbs*') ]] ||
        fail "the fabric would shadow the system's libibverbs"

    read -ra flags < <(PKG_CONFIG_PATH=${pc%/*} pkg-config --cflags --libs verbena)
    exits 0 cc "$consumer/main.c" "${flags[@]}" -o "$tmp/program"
    sees_the_card "$tmp/moved/bin/verbena" "$tmp/program"
    build_consumer -DCMAKE_PREFIX_PATH="$tmp/moved"
    run_consumer "$tmp/moved/bin/verbena"
    PATH=$tmp/moved/bin:$PATH PKG_CONFIG_PATH=${pc%/*} greets_and_measures "$tmp/moved"
}

# dpkg installs it beside a copy of this machine's database, so its dependencies must be met.
from_deb() {
    copy_source "$tmp/source"
    exits 0 env CC=clang make -C "$tmp/source" deb \
        CMAKE_FLAGS="-DVERBENA_WERROR=ON -DCMAKE_C_FLAGS_RELWITHDEBINFO=-O0"
    install -D -m 644 /var/lib/dpkg/status "$tmp/system/var/lib/dpkg/status"
    exits 0 env PATH="$PATH:/usr/sbin:/sbin" unshare -r dpkg --root="$tmp/system" --log=/dev/null \
        --force-script-chrootless --path-include='*' -i "$tmp"/source/build/deb/verbena_*.deb
    rm -rf "$tmp/source"
    exits 0 unshare -rm "$0" usr "$tmp/system/usr"
}

# Lay the package's files over /usr, in a mount namespace.
from_usr() {
    local before
    before=$(ldd /usr/bin/ibv_devices | grep -o '/.*libibverbs\S*')
    mount -t overlay overlay -o "lowerdir=$1:/usr" /usr
    export PATH=/usr/bin:/bin
    exits 0 /sbin/ldconfig -X -C "$tmp/cache"
    exits 0 /sbin/ldconfig -p -C "$tmp/cache"
    says libverbena.so.1 "$before"
    never_says verbena/libibverbs
    exits 0 pkg-config --cflags --libs verbena
    never_says rpath
    greets_and_measures /usr
    build_consumer
    run_consumer verbena
}

from_fetch() {
    commit_source "$tmp/source"
    build_consumer -DURL="file://$tmp/source"
    rm -rf "$tmp/source"
    export PATH=$tmp/consumer/_deps/verbena-build/bin:$PATH
    run_consumer verbena
    cd "$tmp/consumer"
    hello_and_bench_work
}

"from_$1" "${@:2}"
