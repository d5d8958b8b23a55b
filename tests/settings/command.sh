#!/bin/bash
# The command takes port lists, and shows the settings in force.
# shellcheck source=../discover/hosts.sh
. "$(dirname "$0")/../discover/hosts.sh"

topology() { echo "$root/tests/settings/hosts.yaml"; }

warnings='[.findings[] | select(.level != "ok") | "\(.id) \(.subject)"] | join(", ")'
settings='[.traffic_class, .service_level, .pkey, .ack_timeout, .mtu]'

# selects LIST CARDS
selects() {
    exits 0 on hosts/roce-a verbena info --json --ports "$1"
    json '[.devices[].name] | join(" ")' "$2"
}

test_port_lists_are_read_as_nccls_users_type_them() {
    selects mlx5 'mlx5_0 mlx5_1 mlx5_10'
    selects mlx5_1 mlx5_1
    selects '=mlx5_0:1,mlx5_10:1' 'mlx5_0 mlx5_10'
    selects '^mlx5_1' 'mlx5_0 mlx5_10'
    selects '^=mlx5_0,mlx5_1' mlx5_10
    selects '^eth0,127.3.0.0/24' mlx5_1
    exits 1 on hosts/roce-a verbena info --ports =mlx5
    exits 2 on hosts/roce-a verbena info --ports mlx5_0,^mlx5_1
    says 'one ^ before the whole list'
}

test_a_port_that_is_left_out_is_not_used() {
    serve hosts/roce-b env VERBENA_PORTS=$'^eth1\r' verbena ping --listen :0
    exits 0 on hosts/roce-a verbena ping --json --ports ^mlx5_0 "roce-b:$port"
    json '[.rails[].device]' '["mlx5_10"]'
    exits 0 on hosts/roce-a verbena resolve --json --ports ^=mlx5_0,mlx5_1 roce-b
    json .local.device mlx5_10
    exits 1 on hosts/roce-a verbena ping --ports ^mlx5 "roce-b:$port"
    says 'no usable RDMA port that is left by ^mlx5'
}

test_values_may_end_in_a_carriage_return_and_have_any_case() {
    serve hosts/ib-b verbena ping --listen :0
    exits 0 on hosts/ib-a env VERBENA_{LOG=OFF,METHODS=OOB,QUEUES=s\,64k\,16,PKEY=0XFFFF}$'\r' \
        verbena ping --json "ib-b:$port"
    json '[.method, (.queues | split(",")[1]), .rails[0].pkey]' '["oob","65536",65535]'
}

test_one_ends_mtu_and_partition_bind_the_other() {
    local method
    serve hosts/ib-b env VERBENA_MTU=512 VERBENA_PKEY=0x8005 verbena ping --listen :0
    for method in rdmacm oob udcm; do
        exits 0 on hosts/ib-a verbena ping --json --size 100K --methods $method "ib-b:$port"
        json '.rails[] | [.mtu, .pkey]' '[512,32773]'
    done
    exits 1 on hosts/ib-a env VERBENA_PKEY=0x8001 verbena ping "ib-b:$port"
    says 0x0001 VERBENA_PKEY
}

test_the_doctor_points_out_an_exclusion_that_matches_nothing() {
    exits 0 on hosts/ib-a verbena doctor --json --ports ^mlx5_O,ib0.8005
    json "$warnings" 'no-such-port mlx5_O'
}

test_the_doctor_shows_the_settings() {
    exits 0 on hosts/ib-a verbena doctor --json
    json ".settings | $settings + [.timeout_ms, .rails, .relaxed_ordering]" \
        '[null,null,null,18,4096,10000,null,"auto"]'
    exits 0 on hosts/ib-a env VERBENA_{TRAFFIC_CLASS=0,SERVICE_LEVEL=3,PKEY=0x8005,MTU=1K} \
        VERBENA_{TIMEOUT_MS=1min,RAILS=2,RELAXED_ORDERING=No} verbena doctor
    says 'traffic class 0, service level 3, P_Key 0x0005, ACK timeout 20 (4295 ms)' \
        'timeout 60000 ms, MTU up to 1024, rails 2, relaxed ordering off'
    exits 1 on hosts/ib-a env VERBENA_MTU=9000 verbena doctor
    says 'VERBENA_MTU must be 256'
}

test_the_doctor_finds_a_partition_that_no_port_is_in() {
    exits 1 on hosts/ib-a env VERBENA_PKEY=0x8007 verbena doctor
    says 0x0007
}

test_the_doctor_warns_of_a_lossy_class_only_if_nobody_set_one() {
    exits 0 on hosts/roce-a verbena doctor --json --ports mlx5_0
    json "$warnings" 'lossy-class mlx5_0:1'
    says VERBENA_TRAFFIC_CLASS default_roce_tos
    for setting in TRAFFIC_CLASS=104 TRAFFIC_CLASS=0 SERVICE_LEVEL=3; do
        exits 0 on hosts/roce-a env "VERBENA_$setting" verbena doctor --json
        json "$warnings" ''
    done
    exits 0 on hosts/tuned-a verbena doctor
    says "traffic class 106 (DSCP 26), the administrator's default" '0 warnings'
}

test_resolve_shows_the_class_that_a_connection_would_use() {
    exits 0 on hosts/tuned-a verbena resolve tuned-b
    says 'traffic class 106'
    exits 0 on hosts/tuned-a env VERBENA_TRAFFIC_CLASS=96 verbena resolve --json tuned-b
    json .traffic_class 96
}

test_ping_and_the_doctor_show_each_rails_settings() {
    export VERBENA_SERVICE_LEVEL=3 VERBENA_PKEY=8005 VERBENA_ACK_TIMEOUT=20 VERBENA_MTU=1024
    serve hosts/ib-b verbena ping --listen :0
    exits 0 on hosts/ib-a verbena ping --json "ib-b:$port"
    json ".rails[] | $settings" '[0,3,32773,20,1024]'
    exits 0 on hosts/ib-a verbena ping "ib-b:$port"
    says 'MTU 1024' 'traffic class 0, service level 3, P_Key 0x8005, ACK timeout 20'
    exits 0 on hosts/ib-a verbena doctor "ib-b:$port"
    says 'at MTU 1024, traffic class 0, service level 3, P_Key 0x8005' '0 warnings'
}

test_bench_shows_as_many_rails_as_are_allowed() {
    local rails
    for rails in 1 2 3; do
        export VERBENA_RAILS=$rails VERBENA_TRAFFIC_CLASS=104
        serve hosts/roce-b verbena bench --listen :0
        reports on hosts/roce-a verbena bench stream --size 1M --time-ms 0.1s --json "roce-b:$port"
        json ".rails | length <= $rails" true
        json "[.rails[] | $settings] | unique" '[[104,0,65535,18,4096]]'
        served
    done
}

run_tests
