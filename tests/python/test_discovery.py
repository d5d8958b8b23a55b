"""discover(), select_ports() and resolve(). Each class is named for its topology."""

import dataclasses
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from ipaddress import IPv4Address, IPv6Address, ip_network

import pytest
from annotated import check_types

import verbena


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout


def names(ports):
    return [port.name for port in ports]


class TestCluster:
    def test_a_snapshot_agrees_with_the_command(self):
        host = check_types(verbena.discover())
        (device,) = host.devices
        (listed,) = json.loads(output_of("verbena", "info", "--json"))["devices"]
        assert (host.name, host.problem, device.name) == ("node-a", None, "mlx5_0")
        assert device.guid == int(listed["guid"].replace(":", ""), 16)
        assert device.numa_node == listed["numa_node"]
        for limit, value in listed["limits"].items():
            assert min(getattr(device, f"max_{limit}"), 2**63 - 1) == value  # JSON's largest
        for port, expected in zip(host.ports, listed["ports"], strict=True):
            for field in "link", "state", "lid", "sm_lid", "mtu", "speed_mbps", "max_message":
                assert getattr(port, field) == expected[field]
            assert [str(gid.value) for gid in port.gids] == [gid["gid"] for gid in expected["gids"]]

    def test_a_port_has_its_addresses_and_abilities(self):
        port = verbena.discover().ports[1]
        assert (port.name, port.is_active, port.problem) == ("mlx5_0:2", True, None)
        assert port.capabilities == {"ud", "srq", "xrc", "atomics", "multicast"}
        assert {"udcm", "rdmacm", "oob"} <= set(port.methods)
        assert port.pkeys[0] == verbena.Pkey(0xFFFF, 0)
        address = port.addresses[0]
        assert (address.ip, address.interface) == (IPv4Address("127.2.0.1"), "ib1")
        assert address.network == ip_network("127.2.0.0/24")
        assert address.gid == port.gids[0]
        assert int(address.gid.value) % 2**64 == port.guid

    def test_a_snapshot_is_frozen_and_can_be_sent(self):
        host = verbena.discover()
        assert {host} == {pickle.loads(pickle.dumps(host))}
        with pytest.raises(dataclasses.FrozenInstanceError):
            host.name = "other"

    @pytest.mark.parametrize("ports", ["mlx5_0:2", "ib1", "127.2.0.0/16", "^ib0", " ib1 "])
    def test_ports_are_selected_as_for_open(self, ports):
        assert verbena.select_ports(ports) == verbena.discover().ports[1:]

    def test_a_selection_that_matches_nothing_is_an_error(self):
        with pytest.raises(verbena.Error, match="mlx9"):
            verbena.select_ports("mlx5_0,mlx9")

    def test_a_route_has_both_ends_and_its_steps(self):
        route = check_types(verbena.resolve("node-c"))
        assert route.port == verbena.discover().ports[0]
        assert (str(route.address.ip), str(route.peer_address)) == ("127.1.0.1", "127.1.0.3")
        assert (route.service_level, route.mtu) == (3, 4096)
        assert route.peer_lid not in (0, route.port.lid)
        assert route.steps[0].subject == "name"
        assert verbena.resolve("node-c", ports="ib1", timeout=60).port.name == "mlx5_0:2"

    def test_a_route_to_a_guid_needs_no_address(self):
        peer_gid = verbena.resolve("node-b").peer_gid
        route = check_types(verbena.resolve(f"guid:{peer_gid.exploded[20:]}"))
        assert (route.peer_gid, route.peer_address) == (peer_gid, None)

    def test_a_failure_to_resolve_gives_the_cause(self):
        with pytest.raises(verbena.Error, match="no InfiniBand port reaches"):
            verbena.resolve("guid:0002:c903:0000:00b2")
        with pytest.raises(TypeError):
            verbena.resolve(7)
        with pytest.raises(ValueError, match="timeout"):
            verbena.resolve("node-b", timeout=-1)

    def test_ctrl_c_ends_a_resolve_that_waits_for_a_silent_listener(self):
        connections = []

        def interrupt():
            connections.append(server.accept()[0])
            os.kill(os.getpid(), signal.SIGINT)

        with socket.create_server(("127.1.0.1", 0)) as server:
            thread = threading.Thread(target=interrupt)
            thread.start()
            with pytest.raises(KeyboardInterrupt):
                verbena.resolve(f"127.1.0.1:{server.getsockname()[1]}", timeout=3600)
            thread.join()
        connections[0].close()


class TestField:
    def test_roce_gids_have_a_type_and_an_interface(self):
        host = check_types(verbena.discover())
        (port,) = host.ports
        gid = next(address.gid for address in port.addresses if address.interface == "net0.7")
        assert (port.link, gid.type, gid.interface) == ("roce", "roce-v2", "net0.7")
        assert gid.value.ipv4_mapped == IPv4Address("127.7.0.1")
        assert {gid.type for gid in port.gids} == {"roce-v1", "roce-v2"}
        assert ("127.9.0.1", None) in [(str(own.ip), own.gid) for own in host.other_addresses]

    def test_the_port_of_an_address_is_found_in_any_notation(self):
        host = verbena.discover()
        index = host.ports[0].interfaces[0].index
        for address in (
            *("127.1.0.1", " 127.7.0.1\n", "::ffff:127.1.0.1", IPv6Address("fd00:1::1")),
            *("fe80::1", "FE80::1%net0", f"fe80::1%{index}"),
        ):
            assert names(host.ports_with(address)) == ["hca0:1"], address
        for address in "127.9.0.1", "127.1.0.2", "fe80::1%mgmt0":
            assert host.ports_with(address) == (), address
        with pytest.raises(ValueError, match="plain"):
            host.ports_with("plain")

    def test_both_ports_of_a_bond_have_its_address(self):
        code = (
            "import verbena; print(*(p.name for p in verbena.discover().ports_with('127.1.0.3')))"
        )
        found = output_of("verbena", "run", "--host", "bond", "--", sys.executable, "-c", code)
        assert found == "hca0:1 hca1:1\n"


class TestNoCard:
    def test_the_snapshot_says_why_it_is_empty(self):
        host = check_types(verbena.discover())
        assert host.devices == host.ports == host.ports_with("127.0.0.1") == ()
        assert host.problem

    def test_there_is_no_port_to_select_and_no_route(self):
        with pytest.raises(verbena.NoDeviceError, match="RDMA"):
            verbena.select_ports("mlx5_0")
        with pytest.raises(verbena.Error, match="RDMA"):
            verbena.resolve("127.1.0.1")

    def test_a_name_that_is_not_utf8_is_escaped(self):
        code = r"import socket; socket.sethostname(b'caf\xe9')"
        code += "; import verbena; print(verbena.discover().name)"
        found = output_of("unshare", "--map-root-user", "--uts", sys.executable, "-c", code)
        assert found == "caf\\xe9\n"
