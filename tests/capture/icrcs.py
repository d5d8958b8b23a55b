#!/usr/bin/python3
"""Print how many ICRCs of each capture scapy has checked, or fail if it disagrees with one.

usage: icrcs.py FILE...

scapy computes them for RoCE v2 over IPv4. packets.py checks those of every link.
"""

import sys

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP
from scapy.utils import rdpcap


def main() -> None:
    for name in sys.argv[1:]:
        packets = [packet for packet in rdpcap(name) if IP in packet]
        for packet in packets:
            assert packet[BTH].compute_icrc(b"") == packet.original[-4:], packet.summary()
        print(name, len(packets))


if __name__ == "__main__":
    main()
