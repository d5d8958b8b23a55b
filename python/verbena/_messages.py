"""What receives return besides plain bytes."""

from typing import NamedTuple


class Message(NamedTuple):
    """A tagged message. `rank` is its sender's, or None outside a group."""

    data: bytes
    tag: int
    rank: int | None


class Envelope(NamedTuple):
    """Describes the tagged message that has filled the first `length` bytes of a buffer."""

    length: int
    tag: int
    rank: int | None


class Datagram(NamedTuple):
    """A multicast message. `gid` and `qpn` together identify its sender.

    `sequence` counts that sender's messages from 0, modulo 2**24. It is None if the sender does not
    use Verbena.
    """

    data: bytes
    gid: bytes
    qpn: int
    sequence: int | None
    is_own_host: bool
    is_self: bool
