"""Cards, ports, addresses and routes, as `discover()` and `resolve()` describe them.

A GUID is an int. A GID is an IPv6Address, and an IPv4 address appears in it as ::ffff:a.b.c.d.
"""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Literal


@dataclass(frozen=True)
class Gid:
    """An entry of a port's GID table. Only on RoCE does it have an `interface`.

    An iWARP port has one of the type "ib", which holds its MAC address.
    """

    value: IPv6Address
    index: int
    type: Literal["ib", "roce-v1", "roce-v2"]
    interface: str | None


@dataclass(frozen=True)
class Pkey:
    """A partition of an InfiniBand port. The top bit of `value` is set for a full member."""

    value: int
    index: int


@dataclass(frozen=True)
class Interface:
    """A network interface that belongs to a port, whether or not it has an address."""

    name: str
    index: int
    is_up: bool


@dataclass(frozen=True)
class Address:
    """An IP address of this host. The scope of a link-local one is its `interface`.

    `gid` is the one to use with it, and is None if it belongs to no port. `is_standby` marks a
    bond's address that rdma_cm binds to another of the bond's ports.
    """

    ip: IPv4Address | IPv6Address
    prefix_len: int
    interface: str
    gid: Gid | None
    pkey: int
    pkey_index: int
    is_standby: bool

    @property
    def network(self) -> IPv4Network | IPv6Network:
        """The subnet that it lies in."""
        return ip_network((self.ip, self.prefix_len), strict=False)


@dataclass(frozen=True)
class Port:
    """A port of a card. Sizes are in bytes, and `speed_mbps` is None if the card does not say.

    `problem` says why it cannot be used, with the cure, and `problem_id` is the same as one stable
    word. Both are None if it can. `foreign_gids` have their interface in another network namespace.
    """

    device: str
    number: int
    link: Literal["ib", "roce", "iwarp"]
    state: Literal["down", "init", "armed", "active"]
    is_active: bool
    problem: str | None
    problem_id: str | None
    guid: int
    lid: int
    sm_lid: int
    pkey: int
    needs_grh: bool
    mtu: int
    max_mtu: int
    max_message: int
    speed_mbps: int | None
    capabilities: frozenset[Literal["ud", "srq", "xrc", "atomics", "multicast"]]
    methods: tuple[str, ...]
    addresses: tuple[Address, ...]
    interfaces: tuple[Interface, ...]
    gids: tuple[Gid, ...]
    foreign_gids: tuple[Gid, ...]
    pkeys: tuple[Pkey, ...]

    @property
    def name(self) -> str:
        """Such as "mlx5_0:1", which selects this port in any `ports` argument."""
        return f"{self.device}:{self.number}"


@dataclass(frozen=True)
class Device:
    """A card and its limits. `problem` says why it cannot be opened, and is None if it can."""

    name: str
    problem: str | None
    problem_id: str | None
    guid: int
    firmware: str | None
    vendor_id: int
    part_id: int
    numa_node: int | None
    max_region_bytes: int
    max_queue_pairs: int
    max_queue_depth: int
    max_completions: int
    max_scatter: int
    max_reads_out: int
    max_reads_in: int
    ports: tuple[Port, ...]


@dataclass(frozen=True)
class Host:
    """A snapshot of this host's cards, in order of name.

    `problem` says why there is no card, and `cm_problem` why the cards cannot use rdma_cm.
    `other_addresses` belong to no port. `has_ipc_lock` tells whether CAP_IPC_LOCK lifts this
    process's memlock limit.
    """

    name: str
    problem: str | None
    cm_problem: str | None
    has_ipc_lock: bool
    devices: tuple[Device, ...]
    other_addresses: tuple[Address, ...]

    @property
    def ports(self) -> tuple[Port, ...]:
        """The ports of all the cards."""
        return tuple(port for device in self.devices for port in device.ports)

    def ports_with(self, address: str | IPv4Address | IPv6Address) -> tuple[Port, ...]:
        """Find the ports that have an IP address. Several may, as under a bond.

        A link-local address may name its interface, as in "fe80::1%eth0". Raises ValueError for
        anything but an IP address: `resolve()` takes host names.
        """
        ip = ip_address(address.strip() if isinstance(address, str) else address)
        scope = None
        if isinstance(ip, IPv6Address):
            scope = ip.scope_id if ip.is_link_local else None
            ip = ip.ipv4_mapped or IPv6Address(ip.packed)

        def has_it(port: Port) -> bool:
            names = {scope} | {each.name for each in port.interfaces if str(each.index) == scope}
            return any(
                own.ip == ip and (not scope or own.interface in names) for own in port.addresses
            )

        return tuple(filter(has_it, self.ports))


@dataclass(frozen=True)
class Step:
    """One step from a name to a route: what was chosen or passed over, and why."""

    subject: Literal["name", "address", "port", "gid", "path"]
    text: str
    passed_over: bool


@dataclass(frozen=True)
class Route:
    """The path from a port of this host to a port of a peer.

    `address` and `peer_address` are None if the route needs no IP address. `peer_lid` is 0 except
    on InfiniBand. On RoCE and iWARP `mtu` is this end's, and the peer's may be smaller.
    """

    port: Port
    gid: Gid
    address: Address | None
    peer_address: IPv4Address | IPv6Address | None
    peer_gid: IPv6Address
    peer_lid: int
    mtu: int
    service_level: int
    traffic_class: int
    pkey: int
    pkey_index: int
    steps: tuple[Step, ...]
