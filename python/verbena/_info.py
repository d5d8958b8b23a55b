"""Descriptions of contexts and endpoints at one moment."""

from dataclasses import dataclass
from ipaddress import IPv6Address
from typing import Literal


@dataclass(frozen=True)
class Options:
    """The arguments of `open()` that are in force, with the variables and the defaults filled in.

    One that is None is chosen automatically, and each `Rail` shows the choice. On a host with no
    card, `transports` lacks rdma.
    """

    ports: str | None
    methods: str | None
    queues: str | None
    transports: str | None
    tcp_ports: str | None
    intake_bytes: int | None
    timeout_ms: int | None
    spin_us: int | None
    zero_copy_bytes: int | None
    stripe_bytes: int | None
    traffic_class: int | None
    service_level: int | None
    pkey: int | None
    ack_timeout: int | None
    mtu: int | None
    rails: int | None
    relaxed_ordering: bool | None


@dataclass(frozen=True)
class Rail:
    """One pair of ports, local and remote, that an endpoint uses, and what this end sends with.

    `bytes` counts what this end has sent, put or fetched on it since it came up.
    """

    device: str
    port: int
    guid: int
    peer_guid: int
    gid: IPv6Address
    peer_gid: IPv6Address
    gid_index: int
    mtu: int
    peer_mtu: int
    service_level: int
    traffic_class: int
    pkey: int
    ack_timeout: int
    bytes: int


@dataclass(frozen=True)
class EndpointInfo:
    """What an endpoint is connected to, and how.

    `transport` and `method` are None until it has connected. `notes` say why it has that transport,
    and `failure` why it has failed. `data` is the peer's private data. Over shm and tcp it has no
    rails, or one that carries nothing. vb_ep_query(3) defines the counters.
    """

    id: int
    peer: str
    rank: int | None
    state: Literal[
        "unused",
        "connecting",
        "unaccepted",
        "connected",
        "recovering",
        "closing",
        "closed",
        "failed",
    ]
    failure: str | None
    transport: Literal["shm", "rdma", "tcp"] | None
    method: str | None
    queues: str | None
    notes: tuple[str, ...]
    data: bytes
    peer_guids: tuple[int, ...]
    rails: tuple[Rail, ...]
    bytes_sent: int
    bytes_received: int
    collective_bytes_sent: int
    collective_bytes_received: int
    bytes_carried: int
    credits: int
    credits_max: int
    window_bytes: int
    window_bytes_max: int
    open_operations: int
    open_receives: int
    waiting_messages: int
    recoveries: int
    retries: int
    connect_retries: int


@dataclass(frozen=True)
class MembershipInfo:
    """A multicast membership. `mtu` is its longest message.

    Others see this member's datagrams come from `gid.packed` and `qpn`. `withheld` counts those
    that `hear` kept from it, and `overflowed` those dropped because too many were unread.
    """

    device: str
    port: int
    mtu: int
    mgid: IPv6Address
    mlid: int
    gid: IPv6Address
    qpn: int
    service_level: int
    buffers: int
    sent: int
    received: int
    withheld: int
    overflowed: int
    rejoins: int


@dataclass(frozen=True)
class BlockedCall:
    """A call of the C library that is waiting, such as "vb_recv()".

    `reason` is one stable word, such as "no-credits", and `text` is the same for people. `endpoint`
    is None if it waits for no single peer. `thread_id` is a thread's `native_id`.
    """

    name: str
    reason: str
    text: str
    waited_ns: int
    thread_id: int
    endpoint: EndpointInfo | None


@dataclass(frozen=True)
class Status:
    """One context at one moment. Its endpoints have no notes, private data or peer GUIDs.

    `context` counts the contexts that the process has opened, from 1. `settings` names the VERBENA_
    variables that were set then. If the rest is incomplete, as for a stopped process, `problem`
    says why, and `code` is that of the matching `Error` instead of 0.
    """

    pid: int
    uid: int
    program: str
    context: int
    code: int
    problem: str | None
    unix_ns: int
    settings: tuple[str, ...]
    endpoints: tuple[EndpointInfo, ...]
    calls: tuple[BlockedCall, ...]
