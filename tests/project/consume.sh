#!/bin/bash
# Build a user's program against Verbena, with its source gone, and run it on the software fabric.
#
# usage: consume.sh install BUILD-DIR | deb | fetch
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

consumer=$root/tests/project/consumer

copy_source() {
    mkdir "$tmp/source"
    tar -c -C "$root" --exclude=./.git --exclude='./build*' . | tar -x -C "$tmp/source"
}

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
}

from_deb() {
    copy_source
    exits 0 env -u MAKEFLAGS -u CMAKE_FLAGS CC=clang make -C "$tmp/source" deb
    dpkg-deb --extract "$tmp"/source/build/deb/verbena_*.deb "$tmp/system"
    rm -rf "$tmp/source"
    exits 0 find "$tmp/system" -name verbena.pc -exec cat {} +
    says 'prefix=/usr '
    never_says rpath
    build_consumer -DCMAKE_PREFIX_PATH="$tmp/system/usr"
    run_consumer "$tmp/system/usr/bin/verbena"
}

from_fetch() {
    copy_source
    local git=(git -C "$tmp/source" -c user.name=test -c user.email=test@example.invalid)
    "${git[@]}" init -q -b main
    "${git[@]}" add .
    "${git[@]}" commit -qm Import
    build_consumer -DURL="file://$tmp/source"
    rm -rf "$tmp/source"
    run_consumer "$tmp/consumer/_deps/verbena-build/bin/verbena"
}

"from_$1" "${@:2}"
