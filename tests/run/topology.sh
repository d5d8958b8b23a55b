#!/bin/bash
# Topology files: what they give, the forms that they come in, and what is wrong with them.
# shellcheck disable=SC2016 # the commands' own shells expand these
# shellcheck source=../checks.sh
source "$(dirname "$0")/../checks.sh"
lab=$root/tests/run/lab.yaml
cd "$tmp"

describe() {
    verbena run --topology "$1" -- sh -c 'hostname; hostname -I; ulimit -l; ibv_devinfo -v'
}

same_as_plain() {
    exits 0 describe "$1"
    [[ $output == "$plain" ]] || fail "$(cat -v "$1") gives another fabric"
}

# refused LINE TEXT YAML
refused() {
    printf '%b\n' "$3" >bad.yaml
    exits 125 verbena run --topology bad.yaml true
    says "bad.yaml:$1:" "$2"
}

with_port() {
    printf 'hosts:\n- name: a\n  interfaces: [{name: e0}]\n  devices:\n  - name: d\n    ports:\n    - %s' "$1"
}

test_every_shipped_file_is_a_preset() {
    for file in "$root"/topologies/*.yaml; do
        plain=$(describe "$(basename "$file" .yaml)")
        same_as_plain "$file"
    done
    exits 125 verbena run --topology clutser true
    says 'no such file or preset' 'ib, roce, iwarp' cluster
}

test_the_links_presets_are_this_machine() {
    exits 0 describe ib
    says "$(hostname)" vb0 'link_layer: InfiniBand'
    exits 0 describe roce
    says 'link_layer: Ethernet' '::ffff:10.77.0.1, RoCE v2'
    exits 0 describe iwarp
    says 'transport: iWARP'
}

test_a_file_as_people_save_it_gives_the_same_fabric() {
    cat >plain.yaml <<'YAML'
hosts:
  - name: a
    memlock: 65536
    interfaces: [{name: ib0, addresses: [10.0.0.1/8]}]
    devices: [{name: d, ports: [{link: ib, interfaces: [ib0], guid: "0002:c903:0000:00a1"}]}]
YAML
    plain=$(describe plain.yaml)
    [[ $plain == *fe80:0000:0000:0000:0002:c903:0000:00a1* ]] || fail "the GUID was misread"
    local edits=('s/$/\r/' '1s/^/\xef\xbb\xbf/' '1s/^/---\nversion: 1\n/' '$s/$/\n---/' 's/link: ib/link: IB/'
        's/65536/64K/' 's/65536/64 KiB/' 's/65536/0x10000/' 's/\[ib0\]/ib0/' 's/link: ib/<<: {link: ib}, mtu: ~/')
    for guid in 0002:C903:0000:00A1 00:02:c9:03:00:00:00:a1 0x0002c903000000a1 0x2C903000000A1 \
        0002c903000000a1 00-02-C9-03-00-00-00-A1 0002.c903.0000.00a1 2:c903:0:a1; do
        edits+=("s/\"0002:[^\"]*\"/\"$guid\"/")
    done
    for edit in "${edits[@]}"; do
        sed "$edit" plain.yaml >saved.yaml
        same_as_plain saved.yaml
    done
    iconv -t UTF-16 plain.yaml >wide.yaml
    same_as_plain wide.yaml
    jq -n --tab '{hosts: [{devices: [{ports: [{guid: "0002c903000000a1", interfaces: ["ib0"], link: "ib"}],
        name: "d"}], interfaces: [{name: "ib0", addresses: ["10.0.0.1/8"]}], memlock: 65536, name: "a"}]}' >a.json
    same_as_plain a.json
}

test_a_port_reports_the_rate_nearest_to_its_speed() {
    local speed width lane
    while read -r speed width lane; do
        with_port "{link: ib, speed_gbps: $speed}" >speed.yaml
        exits 0 describe speed.yaml
        says "active_width: $width" "active_speed: $lane Gbps"
    done <<'RATES'
1 1X 2.5
2.5 1X 2.5
25GbE 1X 25.0
56 4X 14.0
100 4X 25.0
200Gb/s 4X 50.0
4e2 4X 100.0
800 4X 100.0
RATES
}

test_numbers_and_flags_are_read_as_people_type_them() {
    cat >plain.yaml <<'YAML'
networks: [{name: n, prefix: 0xfec0000000000007, routed: false, latency_ns: 1500}]
hosts:
  - name: a
    devices:
      - name: d
        numa_node: 1
        max_qp: 65536
        max_mr_size: 1099511627776
        ports: [{link: ib, network: n, lid: 32772, lmc: 2, speed_gbps: 200, messages_per_s: 2500000}]
YAML
    plain=$(describe plain.yaml)
    output=$plain
    says 'port_lid: 32772' 'port_lmc: 0x02' 'GID[ 0]: fec0:0000:0000:0007:'
    for edit in s/false/False/ s/false/no/ s/false/OFF/ s/1500/1.5us/ s/1500/1_500/ s/65536/64K/ \
        s/1099511627776/1TiB/ s/32772/0x8004/ 's/: 200/: 200.0/' 's/: 200/: 200 Gbps/' s/2500000/2.5M/ \
        s/2500000/2.5e6/ 's/0xfec0[0-9]*/"fec0:0:0:7::"/' 's|0xfec0[0-9]*|"FEC0:0:0:7::/64"|' \
        's/0xfec0[0-9]*/fec0:0000:0000:0007/' s/1500/1s/ 's|: 200|: 200 gb/s|'; do
        sed "$edit" plain.yaml >saved.yaml
        same_as_plain saved.yaml
    done
}

test_a_wrong_number_gives_line_and_cause() {
    local hosts='hosts: [{name: a}]' device='hosts:\n- name: a\n  devices:\n  - name: d\n    '
    refused 1 'routed must be true or false' "networks: [{name: n, routed: maybe}]\n$hosts"
    refused 1 'whole number of nanoseconds' "networks: [{name: n, latency_ns: 0.7}]\n$hosts"
    refused 1 'first 64 bits of a GID' "networks: [{name: n, prefix: 'fe80::1'}]\n$hosts"
    refused 1 'all 16 hexadecimal digits' "networks: [{name: n, prefix: 0xfe80}]\n$hosts"
    refused 1 'up to a second' "networks: [{name: n, latency_ns: 2s}]\n$hosts"
    refused 7 'bits, not bytes' "$(with_port '{link: ib, speed_gbps: 100 GB/s}')"
    refused 7 'bits, not bytes' "$(with_port '{link: ib, speed_gbps: 100GBps}')"
    refused 1 'as multicast GIDs do' "networks: [{name: n, prefix: 'ff12::'}]\n$hosts"
    refused 1 'a link-local prefix' "networks: [{name: n, router: r, prefix: 'fe80:1::'}]\n$hosts"
    refused 1 'n has this prefix too' \
        "networks: [&n {name: n, router: r, prefix: 'fec0::'}, {<<: *n, name: m}]\n$hosts"
    refused 5 'max_qp must be a whole number from 1' "${device}max_qp: 0"
    refused 5 'max_mr_size cannot be 0' "${device}max_mr_size: 0"
    refused 5 'numa_node must be a whole number' "${device}numa_node: first"
    refused 7 'a number of Gb/s' "$(with_port '{link: ib, speed_gbps: 100000}')"
    refused 7 'a number of Gb/s' "$(with_port '{link: ib, speed_gbps: "2,5"}')"
    refused 7 'messages_per_s must be' "$(with_port '{link: ib, messages_per_s: 0}')"
    refused 7 'a unicast LID' "$(with_port '{link: ib, lid: 0xc000}')"
    refused 7 "'state: init'" "$(with_port '{link: ib, lid: 0}')"
    refused 7 'a multiple of 4' "$(with_port '{link: ib, lid: 6, lmc: 2}')"
    refused 7 'only an InfiniBand port' "$(with_port '{link: roce, lid: 6}')"
    refused 7 'only a RoCE port' "$(with_port '{link: ib, default_traffic_class: 106}')"
    refused 8 'a/d:1 has LID 6 already' "$(with_port '{link: ib, lid: 6}')\n    - {link: ib, lid: 4, lmc: 2}"
    refused 2 'no LIDs are left' "hosts:\n$(seq -f '- {name: h%g, devices: {name: d, ports: [&p {link: ib, lmc: 7}, *p]}}' 200 |
        sed '2,$s/&p {[^}]*}/*p/')"
}

test_cards_and_accelerators_lie_in_a_pci_tree() {
    local on=(verbena run --topology gpus --host node-b --) bus=/sys/bus/pci/devices
    local switch=/sys/devices/pcifab0:90/fab0:90:02.0/fab0:a1:00.0
    prints "$switch/fab0:a2:01.0/fab0:a4:00.0" "${on[@]}" realpath $bus/fab0:a4:00.0
    prints "$switch/fab0:a2:00.0/fab0:a3:00.0" "${on[@]}" readlink -f /sys/class/infiniband/mlx5_3/device
    exits 0 "${on[@]}" sh -c 'cd /sys/devices && echo pcifab0:* && cd "$1" && set -- fab0:* &&
        echo "$# functions" && cat fab0:a4:00.0/class fab0:a1:00.0/class && grep . fab0:?4:00.0/numa_node &&
        realpath fab0:a4:00.0/subsystem /sys/class/net/ib3/subsystem /sys/class/infiniband/mlx5_3/subsystem' sh $bus
    says 'pcifab0:00 pcifab0:10 pcifab0:90' '24 functions' 0x030200 0x060400 \
        fab0:24:00.0/numa_node:0 fab0:94:00.0/numa_node:1 /sys/bus/pci /sys/class/net /sys/class/infiniband
}

test_a_pci_path_may_be_copied_from_a_real_machine() {
    local name path=/sys/devices/pci0000:3A/0000:3A:02.0
    name=$(printf 'n%.0s' {1..63})
    path+=$(printf '/0000:%s:00.0' 3B 3C 3D 3E 3F 40 41)
    echo "hosts: {name: a, devices: {name: $name, pci: '$path', ports: [{link: roce}, {link: roce}]}}" >deep.yaml
    exits 0 verbena run --topology deep.yaml -- realpath -e "/sys/class/infiniband/$name/ports/2/gid_attrs/types/0"
    says /sys/devices/pcifab0:3a/fab0:3a:02.0/fab0:3b:00.0/ /fab0:41:00.0/multiport/
}

test_a_wrong_pci_path_gives_line_and_cause() {
    local host='hosts:\n- name: a\n  devices: {name: d, ports: {link: ib}}\n  accelerators:\n  - '
    host+='pci: 10:01.0/11:00.0\n  - '
    refused 6 "an accelerator needs 'pci'" "${host}numa_node: 0"
    refused 6 'from the root port down' "${host}pci: 10:20.0"
    refused 6 'from the root port down' "${host}pci: 10:02.0 12:00.0"
    refused 6 'needs a higher number' "${host}pci: 10:02.0/10:03.0"
    refused 6 'limit of 8 steps' "${host}pci: $(printf '%s:00.0/' {21..29})"
    refused 6 '00:00.0 is taken' "${host}pci: 00:00.0/01:00.0"
    refused 6 '10:01.0 is taken' "${host}pci: 10:01.0"
    refused 6 'reaches in another way' "${host}pci: 11:01.0"
    refused 6 'gives another bus' "${host}pci: 10:01.0/12:00.0"
}

test_a_gid_table_keeps_its_holes() {
    exits 0 verbena run --topology pods --host pod-b ibv_devinfo -v
    says 'GID[ 5]: ::ffff:127.1.0.2, RoCE v2' 'active_mtu: 1024'
    never_says 'GID[ 0]'
}

test_memlock_becomes_the_limit() {
    prints 64 verbena run --topology "$lab" --host gamma bash -c 'ulimit -l'
    prints 65536 verbena run --topology "$lab" --host gamma verbena run --host alpha bash -c 'ulimit -l'
}

test_a_wrong_file_gives_line_and_cause() {
    refused 1 'the file is empty' ''
    refused 1 'must be a mapping' 'just words'
    refused 1 "'hosts' is empty" 'hosts: []'
    refused 2 'version 1 of the format, not 2' 'hosts: [{name: a}]\nversion: 2'
    refused 2 'version 1 of the format, not 2' 'switches: [{name: a}]\nversion: 2'
    refused 3 'no-break space' 'hosts:\n- name:\xc2\xa0a\n  memlock: 1'
    refused 3 "did you mean 'devices'" 'hosts:\n- name: a\n  devics: []'
    refused 3 'given twice' 'hosts:\n- name: a\n  name: b'
    refused 3 'two hosts named A' 'hosts:\n- name: a\n- name: A'
    refused 2 "a host needs 'name'" 'hosts:\n- memlock: 1'
    refused 2 "not 'a/b'" 'hosts:\n- name: a/b'
    refused 2 "not 'a?[1m'" 'hosts:\n- name: "a\\e[1m"'
    refused 2 'must be a size' 'hosts:\n- {name: a, memlock: -1}'
    refused 2 'spaces, not tabs' 'hosts:\n\t- name: a'
    refused 1 'Markdown fence' '```yaml\nhosts:'
    refused 3 'that starts on line 2' 'hosts:\n- {name: a\n- name: b'
    refused 2 'save the file as UTF-8' 'hosts:\n- name: caf\xe9 x'
    refused 3 'second document' 'hosts: [{name: a}]\n---\nhosts: [{name: b}]'
    refused 1 'up to 15' 'networks: [{name: n, service_level: 16}]\nhosts: [{name: a}]'
    refused 2 'prefix length' 'hosts:\n- {name: a, interfaces: [{name: e, addresses: [10.0.0.1]}]}'
    refused 2 'prefix length' 'hosts:\n- {name: a, interfaces: [{name: e, addresses: [10.0.0.1/33]}]}'
    refused 3 'already belongs to e of a' 'hosts:\n- {name: a, interfaces: &i [{name: e,\n  addresses: [10.0.0.1/8]}]}\n- {name: b, interfaces: *i}'
    refused 2 'already belongs to e of a' 'hosts:\n- {name: a, interfaces: {name: e, addresses: [10.0.0.1/8, 10.0.0.1/9]}}'
    refused 2 'e of a, on the same network' 'hosts:\n- {name: a, interfaces: &i {name: e, addresses: "fe80::1/64"}}\n- {name: b, interfaces: *i}'
    refused 7 'one of ib, roce, iwarp' "$(with_port '{link: ethernet}')"
    refused 7 'one of 256, 512' "$(with_port '{link: ib, mtu: 1500}')"
    refused 7 "no interface 'e1'" "$(with_port '{link: ib, interfaces: [e1]}')"
    refused 7 '16 hexadecimal digits' "$(with_port '{link: ib, guid: "0002:c903:00a1"}')"
    refused 7 'only a RoCE port' "$(with_port '{link: ib, gids: []}')"
    refused 7 'two GIDs at index 1' "$(with_port '{link: roce, gids: [&g {index: 1, address: "::5"}, *g]}')"
    refused 8 'cannot mix iWARP' "$(with_port '{link: ib}')\n    - {link: iwarp}"
    refused 8 'has this GUID already' "$(with_port '{link: ib, guid: 0x1}')\n    - {link: ib, guid: 0x1}"
    exits 125 verbena run --topology "$tmp" true
    says 'Is a directory'
    no_fabrics || fail "a fabric was left"
}

test_a_file_past_the_limits_is_refused() {
    exits 125 verbena run --topology /dev/zero true
    says 'limit of 1 MiB'
    refused 1 'nested more than 16' "$(head -c 500000 /dev/zero | tr '\0' '[')"
    refused 1025 'more than 1024 anchors' "$(seq -f '- &a%g x' 2000)"
    refused 258 'limit of 256 hosts' "hosts:\n$(seq -f '- name: h%g' 257)"
    refused 1 'merges' 'hosts: [&self {name: a, <<: *self}]'
    printf 'hosts:\n%s\n' "$(seq -f '- {name: h%g, devices: [{name: d, ports: [{link: roce}]}]}' 256)" >most.yaml
    prints h256 verbena run --topology most.yaml --host h256 hostname
}

run_tests
