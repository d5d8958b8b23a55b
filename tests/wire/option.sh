#!/bin/bash
# `verbena run --wire`: its address, its fabric and its refusals. Run it under namespaces.sh.
# shellcheck source=../checks.sh
. "$(dirname "$0")/../checks.sh"

ip -batch - <<'END'
link add one type veth peer name bare
link set one addrgenmode none up
link set bare addrgenmode none up
address add 10.89.0.1/24 dev one
address add fe80::7/64 dev one nodad
address add fe80::7/64 dev wire0 nodad
END

info() { reports verbena run --wire "$1" -- verbena info --json; }
fabric_of() { verbena run --wire "$1" -- printenv VERBENA_FABRIC; }

# gives TEXT GID INTERFACE
gives() {
    info "$1"
    json '.devices[0].ports[0].gids | map("\(.index) \(.gid) \(.type) \(.interface)")' "[\"0 $2 v2 $3\"]"
}

# refuses TEXT MESSAGE...
refuses() {
    exits 125 verbena run --wire "$1" -- true
    says "${@:2}"
}

# hold ADDRESS: a program that is not Verbena has the port, and would share it.
hold() {
    start holder python3 -S -c 'import signal, socket, sys
s = socket.socket(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET, socket.SOCK_DGRAM)
s.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
s.bind((sys.argv[1], 4791))
print("bound", flush=True)
signal.pause()' "$1"
    eventually has_printed holder bound
}

release() {
    kill "${started[holder]}"
    wait "${started[holder]}" || true
}

# apart SCRIPT: run it where it sees no other process, and may mount.
apart() { unshare --pid --fork --mount-proc bash -ec "$1"; }

test_the_card_has_one_roce_port_with_that_address() {
    gives 10.88.0.1 ::ffff:10.88.0.1 wire0
    json '.devices | map([.name, (.ports | map([.link, .mtu]))])' '[["vb0",[["roce",1024]]]]'
    json '.devices[0].ports[0].capabilities | map(select(test("xrc|multicast")))' '[]'
}

test_an_address_may_be_written_in_many_ways() {
    gives ' [FD88:0::1] ' fd88::1 wire0
    gives ::ffff:10.88.0.1 ::ffff:10.88.0.1 wire0
    gives 127.0.0.2 ::ffff:127.0.0.2 lo
    gives one ::ffff:10.89.0.1 one
    gives '[fe80::7%one]' fe80::7 one
    [[ $(fabric_of one) == "$(fabric_of 10.89.0.1)" ]] || fail "one address gave two fabrics"
    [[ $(fabric_of fe80::7%one) != "$(fabric_of fe80::7%wire0)" ]] || fail "two links gave one"
}

test_a_host_name_must_give_one_local_address() {
    printf '%s\n' '10.88.0.1 near' '10.88.0.2 near far' '10.88.0.1 both' 'fd88::1 both' >"$tmp/hosts"
    exits 0 apart "mount --bind $tmp/hosts /etc/hosts
        verbena run --wire NEAR -- ibv_devinfo -v
        ! verbena run --wire far -- true
        ! verbena run --wire both -- true"
    says ::ffff:10.88.0.1 "'far' gives no local address" "'both' gives 2 addresses; choose one"
}

test_what_is_not_one_local_address_is_refused_with_the_choices() {
    local choices='10.88.0.1 (wire0), fd88::1 (wire0)'
    refuses wire0 'gives 2 addresses' "$choices"
    refuses fe80::7 'gives 2 addresses' fe80::7%wire0 fe80::7%one
    refuses fe80::7%lo 'not an address of that interface'
    refuses 0.0.0.0 wildcard "$choices"
    refuses '[::]' wildcard
    refuses 239.1.1.1 multicast
    refuses ff02::1 multicast
    refuses 10.88.0.2 'not local' "$choices"
    refuses 10.88.0.255 'not local'
    refuses 127.255.255.255 'not local'
    refuses 10.88.0.1/24 'prefix length or port'
    refuses 10.88.0.1:4791 'prefix length or port'
    refuses bare 'no address'
    refuses '' 'no address, interface or known host'
    no_fabrics || fail "a fabric is left"
}

test_an_interface_that_cannot_carry_roce_is_refused() {
    ip link add other type veth peer name other-peer
    ip address add 10.90.0.1/24 dev other
    refuses other 'other is down' 'ip link set other up'
    ip link set other up
    ip address add fd90::1/64 dev other # which stays tentative without a carrier
    refuses fd90::1 tentative
    ip link set other mtu 351
    refuses 10.90.0.1 'MTU of other is 351' 352
    for pair in 352:256 1119:512 4191:2048 4192:4096; do
        ip link set other mtu "${pair%:*}"
        info 10.90.0.1
        json '.devices[0].ports[0].mtu' "${pair#*:}"
    done
    ip link delete other
}

test_each_address_has_a_guid_of_its_own() {
    local guids
    guids=$(for address in 127.0.0.1 127.0.0.2 ::1 fd88::1; do
        verbena run --wire $address -- cat /sys/class/infiniband/vb0/node_guid
    done | sort -u | wc -l)
    ((guids == 4)) || fail "four addresses have $guids GUIDs"
}

test_each_network_namespace_has_a_fabric_of_its_own() {
    local there
    there=$(on b env VERBENA_TMPDIR="$VERBENA_TMPDIR" verbena run --wire ::1 -- printenv VERBENA_FABRIC)
    [[ $there != "$(fabric_of ::1)" ]] || fail "both have $there"
}

test_options_that_cannot_apply_are_refused() {
    local wire=(verbena run --wire 10.88.0.1)
    for option in --private --name=x --topology=roce --native; do
        exits 125 "${wire[@]}" $option -- true
        says '--wire chooses the fabric'
    done
    for option in --strict --slow-motion=10; do
        exits 125 "${wire[@]}" $option -- true
        says "${option%=*} needs both ends in one fabric"
        exits 125 "${wire[@]}" -- verbena run $option -- true
        says 'with --wire, which the enclosing run has'
        exits 125 verbena run $option -- "${wire[@]}" -- true
        says "${option%=*}, which the enclosing run has"
    done
    exits 0 "${wire[@]}" -- verbena run --topology ib --strict -- true
}

test_nested_runs_ranks_and_faults_stay_in_the_fabric() {
    local fabric
    fabric=$(fabric_of 10.88.0.1)
    prints "$fabric"$'\n'"$fabric" verbena run --wire 10.88.0.1 -n 2 -- verbena run -- printenv VERBENA_FABRIC
    prints "$fabric" verbena run --topology cluster -- verbena run --wire 10.88.0.1 -- printenv VERBENA_FABRIC
    exits 0 verbena run --wire 10.88.0.1 --seed 3 --fault 'loss 1%' --explain -- sh -c \
        'verbena run --wire 10.88.0.1 -- verbena fault port-down vb0:1; verbena fault; ibv_devinfo'
    says 'loss 0.01' vb0:1 PORT_DOWN
}

test_only_the_given_address_listens_and_only_with_the_option() {
    start holder verbena run --topology roce -- verbena ping --listen
    eventually has_printed holder listening
    prints '' ss -Huan
    release
    start holder verbena run --wire 10.88.0.1 -- verbena ping --listen
    eventually has_printed holder listening
    prints 10.88.0.1:4791 bash -c "ss -Huan | awk '{ print \$4 }' | sort -u"
    exits 0 verbena run --wire 10.88.0.1 -- verbena ping -c 1 10.88.0.1
    exits 125 env VERBENA_TMPDIR="$tmp" verbena run --wire 10.88.0.1 -- true
    says 'verbena (process' 'one VERBENA_TMPDIR'
    release
}

test_a_taken_port_is_refused_and_its_owner_named() {
    hold 10.88.0.1
    refuses 10.88.0.1 'python3 (process' 'has UDP port 4791 on this address; end it'
    exits 0 verbena run --wire 10.89.0.1 -- true
    exits 125 apart 'verbena run --wire 10.88.0.1 -- true'
    says 'user 65534' 'another container' 'ss -uapn sport 4791'
    exits 1 verbena doctor --wire 10.88.0.1 --json
    json '[.ok, (.findings[] | .id, .level, .cure[:6])]' '[false,"port-taken","problem","end it"]'
    release

    hold ::
    refuses 10.88.0.1 'on every address'
    refuses fd88::1 'on every address'
    exits 125 apart 'mount -t tmpfs none /sys/module; mkdir /sys/module/rdma_rxe
        verbena run --wire 10.88.0.1 -- true'
    says rxe 'modprobe -r rdma_rxe'
    release
    exits 0 verbena run --wire 10.88.0.1 -- true
}

test_an_address_that_a_card_has_is_refused() {
    local port=/sys/class/infiniband/mlx5_0/ports/1
    exits 125 apart "mount -t tmpfs none /sys/class; mkdir -p $port/{gids,gid_attrs/types}
        echo 0000:0000:0000:0000:0000:ffff:0a58:0001 >$port/gids/3
        echo 'RoCE v2' >$port/gid_attrs/types/3
        verbena run --wire 10.89.0.1 -- echo another works
        verbena run --wire 10.88.0.1 -- true"
    says 'another works' 'the card mlx5_0 has this address'
}

# A program that loads a libisal.so.2 of its own must not be given the system's.
test_a_program_gets_its_own_isal() {
    cc -shared -Wl,-soname,libisal.so.2 -xc - -o "$tmp/libisal.so.2" <<<'int newer(void) { return 7; }'
    cc -shared -fPIC -xc - -o "$tmp/plugin.so" -L"$tmp" -l:libisal.so.2 -Wl,-rpath,"$tmp" \
        <<<'int newer(void); int ask(void) { return newer(); }'
    exits 0 verbena run --wire 10.88.0.1 -- wire_loader "$tmp/plugin.so"
}

test_a_missing_isal_matters_only_to_packets() {
    exits 125 apart "mount --bind /dev/null $(realpath "$(cc -print-file-name=libisal.so.2)")
        verbena run --private -- ibv_devices
        verbena run --wire 10.88.0.1 -- true"
    says vb0 libisal2
}

run_tests
