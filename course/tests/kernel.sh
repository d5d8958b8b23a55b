#!/bin/bash
# The lessons, solutions and hellos on the kernel's software RoCE, in one boot.
#
# usage: kernel.sh PROGRAMS    (the course's folder in the build)
# shellcheck source=../../tests/checks.sh
source "$(dirname "$0")/../../tests/checks.sh"
programs=$1
here=192.0.2.1 # the guest's own address

if [[ ${2-} != --in-guest ]]; then
    for patch in "$root"/course/*/solution.patch; do
        folder=$(dirname "$patch")
        solution=$tmp/$(basename "$folder")
        patch -s -o "$solution.c" "$folder/exercise.c" "$patch"
        # shellcheck disable=SC2046 # flags are words
        cc -I "$folder" "$solution.c" -o "$solution" -libverbs -lrdmacm \
            $(pkg-config --cflags --libs verbena)
    done
    "$root/tools/kernel-vm" --cpus 2 --timeout 500 --out "$tmp" -- "$0" "$programs" --in-guest
    exit
fi

# prints TEXT COMMAND...
prints() {
    exits 0 timeout 120 "${@:2}"
    says "$1"
    echo "ok: ${*:2}" | cut -c 1-100
}

# job RANKS TEXT COMMAND...
job() { prints "$2" verbena run --native -n "$1" -- "${@:3}"; }

# serve COMMAND...: start it, and wait until it listens.
serve() {
    exec {server}< <(exec timeout 120 "$@" 2>&1)
    read -r -u "$server" output
    says listening
}

cd "$programs"
prints "::ffff:$here (RoCE v2)" 01-ports/raw
prints 'received 10 bytes: hello, me' 02-queues/raw
prints 'rank 0 got "pong 3"' 03-send/raw
prints 'rank 1 got 49 bytes: postcard' 04-datagrams/raw
says 'rank 2 got nothing'
prints 'the owner finds "new text" and the count 42' 05-one-sided/raw
prints 'completion: 30 bytes' 06-events/raw # rxe raises no event for an access error
prints 'server: got "hello"' 07-rdma-cm/raw $here
prints 'client 2 came in' 08-shared-queues/raw
says 'XRC: this card has none'
prints 'rank 2 heard: lunch' 09-multicast/raw $here
prints 'Speed-ups on rxe0' 10-speed/raw
prints 'N->1 [.123] M->N [....] all [.123]' 11-patterns/raw
prints 'send 0: transport retry counter exceeded send 1: Work Request Flushed' 12-failure/raw
for step in reuse early fence two-qps last-byte remap; do
    prints "$step: the value is right" 13-ordering/raw $step
done

prints 'rxe0 port 1: active, MTU 1024, interface eth0' 01-ports/easy
job 1 'received 10 bytes: hello, me' 02-queues/easy
job 2 'rank 0 got "pong 3"' 03-send/easy
job 3 'rank 2 got: postcard' 04-datagrams/easy
job 2 'the owner finds "new text" and the count 42' 05-one-sided/easy
job 2 'message 3: 30 bytes' 06-events/easy
prints 'got "hello"' 07-rdma-cm/easy $here
job 3 'rank 2 came in through a queue of kind S' 08-shared-queues/easy S,4096,64
job 3 'rank 2 heard: lunch' 09-multicast/easy
says 'rank 0 heard: nothing'
job 1 'all arrived' 10-speed/easy
job 4 'M->N [01..] all [0123]' 11-patterns/easy
job 2 'rank 1 is gone' 12-failure/easy
job 2 'the copy is 42' 13-ordering/easy

sed 's/"ib0 0"/"eth0 0"/' "$root/course/hellos/dat.conf" >"$tmp/dat.conf"
export DAT_OVERRIDE=$tmp/dat.conf
for hello in verbs rdmacm rsockets udapl easy; do
    serve hellos/$hello
    prints '' hellos/$hello $here
    output=$(cat <&"$server")
    says 'hello by'
done

cd "$OUT"
prints 1 ./01-ports $here
prints 'hello, you' ./02-queues you
prints 45150 ./03-send 300
prints "$(seq -s , 900)" ./04-datagrams "$(seq -s , 900)"
prints 'one two three' ./05-one-sided one two three
prints '3 7 2' ./06-events 3 7 2
prints rxe0:1 ./07-rdma-cm $here
prints '2 0 3 3' ./08-shared-queues 2 0 3 3
prints 'a a b' ./09-multicast a a b
prints 13 ./10-speed 200
prints '10 10 10 10' ./11-patterns 1 2 3 4
prints '1 3' ./12-failure 1 3
prints '5 after 0 8 after 5' ./13-ordering 5 8
serve ./project
prints 'ok blue not found' ./project $here <<<$'put sky blue\nget sky\nget sea'
