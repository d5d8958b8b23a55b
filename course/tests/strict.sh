#!/bin/bash
# The course's programs make no mistake under --strict.
#
# usage: strict.sh PROGRAMS [lessons|hellos [SEED]]    (PROGRAMS: the course's folder in the build)
# shellcheck source=../../tests/checks.sh
source "$(dirname "$0")/../../tests/checks.sh"
cd "$1"
strict=(verbena run --strict --seed "${3:-0}")

# prints TEXT ARGUMENT-OF-RUN...
prints() {
    exits 0 timeout 100 "${strict[@]}" --private "${@:2}"
    says "$1"
    never_says verbena:
}

lessons() {
    prints 'GID 0' -- 01-ports/raw
    prints 'hello, me' -- 02-queues/raw
    prints 'rank 0 got "pong 3"' -- 03-send/raw
    prints 'rank 1 got 49 bytes: postcard' -- 04-datagrams/raw
    prints 'the owner finds "new text" and the count 42' -- 05-one-sided/raw
    prints 'completion: 30 bytes' -- 06-events/raw
    prints 'server: got "hello"' --topology cluster -- 07-rdma-cm/raw node-a
    prints 'XRC: SRQ 2' -- 08-shared-queues/raw
    prints 'rank 2 heard: lunch' --topology cluster -- 09-multicast/raw 127.1.0.1
    sed 's/PAIRS = 101/PAIRS = 1/' "$root/course/10-speed/raw.c" |
        cc -I "$root/course/10-speed" -x c - -o "$tmp/short" -libverbs
    prints max_rd_atomic -- "$tmp/short"
    prints 'N->1 [.123] M->N [....] all [.123]' -- 11-patterns/raw
    prints 'send 0: transport retry counter exceeded' -- 12-failure/raw
    # Lesson 13's page runs its raw.c under --strict.

    prints 'port 1: active' -- 01-ports/easy
    prints 'hello, me' -n 1 -- 02-queues/easy
    prints 'rank 0 got "pong 3"' -n 2 -- 03-send/easy
    prints 'rank 2 got: postcard' -n 3 -- 04-datagrams/easy
    prints 'the owner finds "new text" and the count 42' -n 2 -- 05-one-sided/easy
    prints 'message 3: 30 bytes' -n 2 -- 06-events/easy
    prints 'got "hello"' --topology cluster -- 07-rdma-cm/easy node-a
    prints 'rank 2 came in through a queue of kind S' -n 3 -- 08-shared-queues/easy S,4096,64
    prints 'rank 2 came in through a queue of kind X' -n 3 -- 08-shared-queues/easy X,4096,64
    prints 'rank 2 heard: lunch' --topology cluster -n 3 -- 09-multicast/easy
    prints 'all arrived' -n 1 -- 10-speed/easy
    prints 'M->N [01..] all [0123]' --topology cluster -n 4 -- 11-patterns/easy
    prints 'rank 1 is gone' -n 2 -- 12-failure/easy
}

# shellcheck disable=SC2016 # the inner shell expands it
hellos() {
    local hello
    export DAT_OVERRIDE=$root/course/hellos/dat.conf
    for hello in verbs rdmacm rsockets udapl easy; do
        prints 'hello by' --topology "$root/course/lab.yaml" -- bash -o pipefail -c \
            '$0 | { read -r && verbena run --host node-b -- $0 node-a && cat; }' hellos/$hello
    done
}

"${2:-lessons}"
