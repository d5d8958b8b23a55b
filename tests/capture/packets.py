#!/usr/bin/python3
"""List a capture's packets, and fail if its structure, a length or a checksum is wrong.

usage: packets.py [--addresses | --numbers] FILE

It shares no code with the fabric, and needs neither tshark nor scapy. A packet from the source of
the file's first packet is marked ">", and any other "<". --numbers gives only opcodes and PSNs.
"""

import ipaddress
import struct
import sys
import zlib
from collections.abc import Iterator
from typing import NamedTuple

PATTERN = bytes(range(251)) * 18
SERVICES = {0x00: "RC", 0x20: "UC", 0x60: "UD", 0xA0: "XRC"}
OPERATIONS = """
    SEND_FIRST SEND_MIDDLE SEND_LAST SEND_LAST_IMM SEND_ONLY SEND_ONLY_IMM
    WRITE_FIRST WRITE_MIDDLE WRITE_LAST WRITE_LAST_IMM WRITE_ONLY WRITE_ONLY_IMM
    READ READ_FIRST READ_MIDDLE READ_LAST READ_ONLY ACK ATOMIC_ACK COMPARE_SWAP FETCH_ADD
    - SEND_LAST_INV SEND_ONLY_INV""".split()

MADS = dict(enumerate("REQ MRA REJ REP RTU DREQ DREP SIDR_REQ SIDR_REP".split(), 0x10))

# A read request from a real InfiniBand card, to check the CRCs below.
KNOWN_FRAME = (
    "0002000b000a0005 0c40ffff00000240809e782d 9a195f87d879e0007001037a00000faf d492a3e1 8736"
)


class Frame(NamedTuple):
    link: str
    source: str
    destination: str
    packet: bytes


def number(field: bytes) -> int:
    return int.from_bytes(field, "big")


def with_ones(header: bytes, masks: dict[int, int]) -> bytes:
    return bytes(byte | masks.get(at, 0) for at, byte in enumerate(header))


def without_icrc(masked_headers: bytes, rest: bytes) -> bytes:
    covered = masked_headers + with_ones(rest[:12], {4: 0xFF}) + rest[12:-4]
    assert zlib.crc32(covered) == int.from_bytes(rest[-4:], "little"), "ICRC"
    return rest[:-4]


def masked_grh(header: bytes, size_after: int) -> bytes:
    assert header[0] >> 4 == 6 and number(header[4:6]) == size_after, "GRH or IPv6"
    return b"\xff" * 8 + with_ones(header, {0: 0x0F, 1: 0xFF, 2: 0xFF, 3: 0xFF, 7: 0xFF})


def addresses(pair: bytes) -> tuple[str, str]:
    half = len(pair) // 2
    return str(ipaddress.ip_address(pair[:half])), str(ipaddress.ip_address(pair[half:]))


def vcrc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0xD008 if crc & 1 else 0)
    return crc


VCRC_TABLE = [vcrc_of_byte(byte) for byte in range(256)]


def infiniband(frame: bytes) -> Frame:
    crc = 0xFFFF
    for byte in frame[:-2]:
        crc = crc >> 8 ^ VCRC_TABLE[(crc ^ byte) & 0xFF]
    assert crc ^ 0xFFFF == int.from_bytes(frame[-2:], "little"), "VCRC"
    assert number(frame[4:6]) * 4 == len(frame) - 2, "LRH"
    if frame[1] & 3 == 2:
        packet = without_icrc(with_ones(frame[:8], {0: 0xF0}), frame[8:-2])
        return Frame("ib", str(number(frame[6:8])), str(number(frame[2:4])), packet)
    packet = without_icrc(masked_grh(frame[8:48], len(frame) - 50), frame[48:-2])
    return Frame("ib-global", *addresses(frame[16:48]), packet)


def ethernet(frame: bytes) -> Frame:
    kind, ip = number(frame[12:14]), frame[14:]
    if kind == 0x8915:
        packet = without_icrc(masked_grh(ip[:40], len(ip) - 40), ip[40:])
        return Frame("roce-v1", *addresses(ip[8:40]), packet)
    if kind == 0x0800:
        link, pair, udp = "ipv4", ip[12:20], ip[20:]
        assert number(ip[2:4]) == len(ip) and number(ip[:20]) % 0xFFFF == 0, "IPv4"
        masked = b"\xff" * 8 + with_ones(ip[:20], {1: 0xFF, 8: 0xFF, 10: 0xFF, 11: 0xFF})
    else:
        assert kind == 0x86DD, "Ethernet"
        link, pair, udp = "ipv6", ip[8:40], ip[40:]
        masked = masked_grh(ip[:40], len(udp))
    assert (number(udp[2:4]), number(udp[4:6])) == (4791, len(udp)), "UDP"
    assert (number(pair + udp) + 17 + len(udp)) % 0xFFFF == 0, "UDP's checksum"
    return Frame(link, *addresses(pair), without_icrc(masked + udp[:6] + b"\xff\xff", udp[8:]))


def blocks(file: bytes) -> Iterator[tuple[int, bytes]]:
    assert file[:4] == b"\n\r\r\n", "not pcapng"
    at = 0
    while at < len(file):
        kind, size = struct.unpack_from("II", file, at)
        assert struct.unpack_from("I", file, at + size - 4) == (size,), "a block's length"
        yield kind, file[at + 8 : at + size - 4]
        at += size


def frames(file: bytes) -> Iterator[tuple[Frame, str]]:
    """Each with its comment."""
    link_types, latest = [], (0, 0)
    for kind, body in blocks(file):
        if kind == 1:
            link_types.append(struct.unpack_from("H", body)[0])
        elif kind == 6:
            interface, high, low, size = struct.unpack_from("4I", body)
            assert (high, low) >= latest, "time goes back"
            latest, data, options = (high, low), body[20 : 20 + size], body[20 + size + -size % 4 :]
            frame = ethernet(data) if link_types[interface] == 1 else infiniband(data[16:])
            yield frame, options[4:].rstrip(b"\0").decode()


def describe_payload(payload: bytes) -> str:
    is_pattern = payload == PATTERN[payload[0] : payload[0] + len(payload)]
    return f"{len(payload)} bytes" + (f" from {payload[0]}" if is_pattern else "")


def describe(packet: bytes) -> Iterator[str]:
    service, name = SERVICES[packet[0] & 0xE0], OPERATIONS[packet[0] & 0x1F]
    is_answer = name.startswith("READ_") or name.endswith("ACK")
    yield f"{service} {name} psn {packet[9:12].hex()}" + ("!" if packet[8] & 0x80 else "")
    rest = packet[12 : len(packet) - (packet[1] >> 4 & 3)]
    if service == "UD":
        yield f"qkey {number(rest[:4]):x}"
        rest = rest[8:]
    elif service == "XRC" and not is_answer:
        assert number(rest[:4]), "XRCETH"
        rest = rest[4:]
    if name in ("READ", "WRITE_FIRST", "WRITE_ONLY", "WRITE_ONLY_IMM"):
        yield f"length {number(rest[12:16])}"
        rest = rest[16:]
    elif name in ("COMPARE_SWAP", "FETCH_ADD"):
        yield f"operands {number(rest[12:20])} {number(rest[20:28])}"
        rest = rest[28:]
    elif is_answer and name != "READ_MIDDLE":
        yield f"syndrome {rest[0]:x} msn {number(rest[1:4])}"
        rest = rest[4:]
    if number(packet[5:8]) == 1:
        kind = MADS[number(rest[16:18])]
        yield f"REQ for port {number(rest[38:40])}" if kind == "REQ" else kind
        return
    if name == "ATOMIC_ACK":
        yield f"original {number(rest)}"
    elif name.endswith(("IMM", "INV")):
        yield f"immediate {rest[:4].hex()}" if name.endswith("IMM") else "rkey"
        rest = rest[4:]
    if rest and name != "ATOMIC_ACK":
        yield describe_payload(rest)


def main() -> None:
    infiniband(bytes.fromhex(KNOWN_FRAME))
    with open(sys.argv[-1], "rb") as file:
        found = list(frames(file.read()))
    for frame, comment in found:
        if "--numbers" in sys.argv:
            print(frame.packet[0], number(frame.packet[9:12]), sep="\t")
            continue
        if "--addresses" in sys.argv:
            start = f"{frame.link} {frame.source} > {frame.destination}"
        else:
            start = ">" if frame.source == found[0][0].source else "<"
        print(start, ", ".join(describe(frame.packet)) + (f" # {comment}" if comment else ""))


if __name__ == "__main__":
    main()
