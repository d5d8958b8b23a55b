#!/bin/bash
# Inside tools/kernel-vm with two devices: discovery agrees with `ip` and `rdma link`.
#
# usage: kernel.sh rxe|siw
# shellcheck source=hosts.sh
. "$(dirname "$0")/hosts.sh"
driver=$1

modprobe -a 8021q macvlan
ip -batch - <<'COMMANDS'
address add 192.0.2.100/24 dev eth0
address add 192.0.2.101/24 dev eth0 label eth0:1
address add fd00::1/64 dev eth0
address add fd00::2/64 dev eth1
link add link eth1 name eth1.7 up type vlan id 7
address add 10.7.0.2/24 dev eth1.7
address add 10.9.0.1/24 dev br0
address del 192.0.2.100/24 dev eth0
COMMANDS

# "DEVICE INTERFACE ADDRESS/PREFIX" for each address, by the kernel's own tools and by ours.
kernel_view() {
    jq -rn --argjson links "$(rdma -j link)" --argjson interfaces "$(ip -j address)" '
        $links[] as $link | $interfaces[] | select((.ifname | split(".")[0]) == $link.netdev) |
        "\($link.ifname) \(.ifname) \(.addr_info[] | "\(.local)/\(.prefixlen)")"' | sort
}

our_view() {
    verbena info --json | jq -r '.devices[] | .name as $name | .ports[].addresses[] |
        "\($name) \(.interface) \(.address)/\(.prefix_len)"' | sort
}

# The kernel fills GID tables a moment after addresses change.
for ((try = 0; try < 20; try++)); do
    output=$(diff <(kernel_view) <(our_view)) && break
done
((try < 20)) || fail "verbena info disagrees with ip and rdma link"
exits 0 our_view
says "${driver}0 eth0 192.0.2.101/24" "${driver}0 eth0 fd00::1/64" "${driver}1 eth1.7 10.7.0.2/24"

test_gid_indexes_are_the_kernels_around_a_hole() {
    [[ $driver == rxe ]] || return 0
    local table=/sys/class/infiniband/rxe0/ports/1/gids
    exits 0 verbena info --json rxe0
    json '[.devices[0].ports[0].gids[].index]' '[0,1,3,4]'
    json '.devices[0].ports[0].addresses[] | select(.address == "192.0.2.101").gid_index' 3
    exits 0 cat $table/2 $table/3
    says '0000:0000:0000:0000 0000:0000:0000:0000:0000:ffff:c000:0265'
}

test_a_route_starts_at_the_chosen_port() {
    exits 0 verbena resolve --json --ports eth1 192.0.2.1
    json '[.local.device, .local.address, .software_fabric]' "[\"${driver}1\",\"192.0.2.2\",false]"
    exits 0 verbena resolve --json --ports "${driver}0" fd00::2
    json .local.address fd00::1
    [[ $driver != rxe ]] || json '[.local.gid_index, .remote.gid, .mtu]' '[4,"fd00::2",1024]'
}

test_the_attributes_of_a_route_carry_messages() {
    exits 0 discover_attributes eth0 192.0.2.2 eth1 192.0.2.1
}

test_localhost_stands_for_a_port_and_an_absent_neighbour_is_named() {
    exits 0 verbena resolve --json 127.0.0.1
    json '[.local.address, .remote.address]' '["192.0.2.1","192.0.2.1"]'
    exits 1 verbena resolve --timeout 1 10.7.0.99
    says '10.7.0.99 from 10.7.0.2: nobody answers'
}

test_a_container_has_no_usable_gid_until_it_is_given_an_interface() {
    ip netns add pod
    exits 0 ip netns exec pod verbena info --json
    json '[.devices[].ports[].problem_id]' '["no-gid","no-gid"]'
    [[ $driver == rxe ]] || return 0
    ip link add link eth1 name net1 netns pod type macvlan
    ip -n pod -batch - <<<$'link set net1 up\naddress add 10.1.0.1/24 dev net1'
    for ((try = 0; try < 20; try++)); do
        exits 0 ip netns exec pod verbena info --json
        [[ $output != *'"10.1.0.1"'* ]] || break
    done
    json '.devices[1].ports[0] | [.problem_id, .addresses[0].address]' '[null,"10.1.0.1"]'
    ip netns del pod
}

# with_folder_hidden FOLDER COMMAND...
with_folder_hidden() {
    # shellcheck disable=SC2016 # for the inner shell
    unshare --mount sh -c 'mount -t tmpfs tmpfs "$0" && exec "$@"' "$@"
}

test_a_card_that_libibverbs_cannot_drive_is_listed_with_the_reason() {
    exits 0 with_folder_hidden /etc/libibverbs.d verbena info
    says "${driver}0" ibverbs-providers
    exits 1 with_folder_hidden /dev/infiniband verbena doctor
    says /dev/infiniband
    exits 1 with_folder_hidden /dev/infiniband verbena ping --transports all --listen :0
    says '/dev/infiniband is missing' VERBENA_TRANSPORTS=shm,tcp
}

test_only_the_same_user_connects_by_shm() {
    local as_nobody=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
    local ping=(verbena ping --transports 'shm,tcp')
    serve - "${as_nobody[@]}" "${ping[@]}" --listen :0
    exits 0 "${as_nobody[@]}" "${ping[@]}" --json -c 1 "127.0.0.1:$port"
    json .transport shm
    exits 0 "${ping[@]}" --json -c 1 "127.0.0.1:$port"
    json .transport tcp
    says "another user's"
}

test_the_doctor_names_missing_permissions() {
    local as_nobody=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
    chmod 600 /dev/infiniband/*
    exits 1 "${as_nobody[@]}" verbena doctor --json
    json '[.findings[] | select(.level == "problem").id]' '["permission","permission"]'
    exits 1 "${as_nobody[@]}" verbena ping --transports all --listen :0
    says 'read and write access to /dev/infiniband' VERBENA_TRANSPORTS=shm,tcp
}

# in_cgroup FOLDER COMMAND...
in_cgroup() (
    echo $BASHPID >"$1/cgroup.procs"
    exec "${@:2}"
)

# The limits are set on JOB, which is above the process's own cgroup.
limits_are_named() {
    local job=$1 limit
    mkdir "$job/step"
    for limit in hca_handle=0 hca_object={0,5}; do
        echo "${driver}0 hca_handle=max hca_object=max" >"$job/rdma.max"
        echo "${driver}0 $limit" >"$job/rdma.max"
        exits 1 in_cgroup "$job/step" verbena doctor --json --ports "${driver}0"
        json '[.findings[] | select(.level == "problem").id] | unique' '["cgroup"]'
        says "allows $limit on ${driver}0" "$job/rdma.max"
    done
    serve - env VERBENA_PORTS=eth1 verbena ping --listen :0
    exits 1 in_cgroup "$job/step" verbena ping --timeout 3 --ports "${driver}0" "192.0.2.2:$port"
    says 'allows hca_object=5'
    echo "${driver}0 hca_object=100" >"$job/rdma.max"
    exits 0 in_cgroup "$job/step" verbena doctor --json
    json '[.findings[] | select(.id == "cgroup") | .level, .subject]' "[\"warning\",\"${driver}0\"]"
}

# A change of addresses makes the library read its card again, when no handle is left to open it.
connection_outlives_a_refresh() {
    echo "rxe0 hca_handle=2 hca_object=max" >"$1/rdma.max"
    in_cgroup "$1/step" verbena ping -c 8 --interval-ms 250ms --timeout 4s --ports rxe0 \
        "192.0.2.2:$port" >"$tmp/pinged" 2>&1 &
    eventually grep -q 'reply 1 ' "$tmp/pinged"
    ip address add 10.44.0.1/24 dev eth0
    ip address del 10.44.0.1/24 dev eth0
    wait $! || fail "the connection was lost: $(<"$tmp/pinged")"
}

# The controller can be in only one hierarchy, so each driver tries one version of cgroups.
test_the_doctor_names_the_limit_of_a_cgroup() {
    local top=/run/cgroups
    mkdir $top
    if [[ $driver == rxe ]]; then
        mount -t cgroup2 none $top
        echo +rdma >$top/cgroup.subtree_control
    else
        mount -t cgroup -o rdma none $top
    fi
    mkdir $top/job
    limits_are_named $top/job
    [[ $driver != rxe ]] || connection_outlives_a_refresh $top/job
}

test_an_ordinary_user_gets_the_administrators_traffic_class() {
    [[ $driver == rxe ]] || return 0
    local method as_nobody=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
    modprobe configfs
    mount -t configfs none /sys/kernel/config
    mkdir /sys/kernel/config/rdma_cm/rxe0
    echo 106 >/sys/kernel/config/rdma_cm/rxe0/ports/1/default_roce_tos
    chmod 666 /dev/infiniband/*
    exits 0 "${as_nobody[@]}" verbena doctor --json
    json '[.findings[] | select(.id | endswith("-class")).id]' '["traffic-class","lossy-class"]'
    serve - env VERBENA_PORTS=eth1 verbena ping --listen :0
    for method in rdmacm oob; do
        exits 0 "${as_nobody[@]}" verbena ping -c 1 --json --methods $method --ports eth0 "192.0.2.2:$port"
        json '.rails[0].traffic_class' 106
    done
}

test_the_doctor_reads_the_arp_settings() {
    local arp='[.findings[] | select(.id == "arp").subject]' file=/proc/sys/net/ipv4/conf/all/arp_ignore
    echo 0 >$file
    exits 0 verbena doctor --json
    echo 1 >$file
    json "$arp" "[\"${driver}0:1 and ${driver}1:1\"]"
    exits 0 verbena doctor --json
    json "$arp" '[]'
}

test_the_doctor_proves_a_pair_of_ports() {
    serve - env VERBENA_PORTS=eth0 verbena ping --listen :0
    exits 0 verbena doctor --json --ports eth1 "192.0.2.1:$port"
    json '[.pairs[] | [.device, .works]]' "[[\"${driver}1\",true]]"
}

test_a_programs_own_queue_pairs_connect() {
    local scenario scenarios=(reset init)
    [[ $driver == rxe ]] || scenarios=(iwarp)
    for scenario in "${scenarios[@]}"; do
        serve - env VERBENA_PORTS=eth0 discover_pingpong "$scenario"
        exits 0 env VERBENA_PORTS=eth1 discover_pingpong "$scenario" "192.0.2.1:$port"
        served
    done
}

run_tests
