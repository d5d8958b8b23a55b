"""The server is `python hello.py`, and its client is `python hello.py HOST:7471`."""

import sys

import verbena

with verbena.open() as ctx:  # Closing delivers what was sent, and frees everything.
    ep = ctx.connect(sys.argv[1], await_server=True) if sys.argv[1:] else ctx.listen().accept()
    ep.send(b"hello")
    print(ep.recv().decode())
