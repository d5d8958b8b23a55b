"""Round trips and lists of pages from Python, as binding.c does them from C.

usage: python binding.py TIME_MS round-trip|round-trip-bytes|pages SIZE    (as two ranks)
       mpirun -n 2 python binding.py TIME_MS mpi|mpi-persistent SIZE

It prints the JSON of harness.c, and times its loops in the same way.
"""

import json
import sys
import time
from collections.abc import Callable
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

PAGES = 100_000
REGION_BYTES = 8 << 20
STEP_HERE, STEP_THERE = 4099, 2731
GROWTH, WARM_UP_SHARE = 8, 8
ARRAYS_FROM = 4096  # Both libraries take a shorter message fastest from a bytearray.


class Work(NamedTuple):
    pattern: str
    rank: int
    max_over_ranks: Callable[[int], int]
    loop: Callable[[int], None]
    is_right: Callable[[], bool]


def burst(work: Work, iters: int) -> int:
    work.max_over_ranks(0)
    started = time.perf_counter_ns()
    work.loop(iters)
    work.max_over_ranks(0)
    return work.max_over_ranks(time.perf_counter_ns() - started + 1)


def measure(work: Work, time_ns: int) -> tuple[int, int]:
    """Returns the iterations and the nanoseconds, after a warm-up."""
    burst(work, 1)
    iters, ns = 1, 2**64
    for wanted_ns in time_ns // WARM_UP_SHARE, time_ns:
        all_iters = all_ns = 0
        while all_ns <= wanted_ns * 0.9:
            iters = min(iters * (wanted_ns - all_ns) // ns + 1, iters * GROWTH)
            ns = burst(work, iters)
            all_iters, all_ns = all_iters + iters, all_ns + ns
    return all_iters, all_ns


def message_buffers(size: int) -> tuple[Any, Any]:
    out = np.arange(1, size // 8 + 1, dtype=np.uint64)
    return (out, np.zeros_like(out)) if size >= ARRAYS_FROM else (bytearray(out), bytearray(size))


def verbena_work(way: str, size: int) -> Work:
    import verbena

    ctx = verbena.open()
    group = ctx.join()
    ep = group.ep(1 - group.rank)
    send, recv, recv_into = ep.send, ep.recv, ep.recv_into
    out, back = message_buffers(size)

    def max_over_ranks(ns: int) -> int:
        value = np.array([ns], np.uint64)
        group.all_reduce(value, "max")
        return int(value[0])

    def ask(iters: int) -> None:
        for _ in repeat(None, iters):
            send(out)
            recv_into(back)

    def answer(iters: int) -> None:
        for _ in repeat(None, iters):
            recv_into(back)
            send(back)

    def ask_for_bytes(iters: int) -> None:
        for _ in repeat(None, iters):
            send(out)
            message = recv()
        back[:] = message

    def answer_with_bytes(iters: int) -> None:
        for _ in repeat(None, iters):
            message = recv()
            send(message)
        back[:] = message

    if way != "pages":
        loop = ((ask, answer) if way == "round-trip" else (ask_for_bytes, answer_with_bytes))[
            group.rank
        ]
        return Work(
            "round-trip", group.rank, max_over_ranks, loop, lambda: bytes(back) == bytes(out)
        )

    memory, places = ctx.alloc(REGION_BYTES, put=True), REGION_BYTES // size
    region = np.frombuffer(memory[:], np.uint64).reshape(places, -1)
    source = np.arange(1, region.size + 1, dtype=np.uint64).reshape(region.shape)
    here, there = (np.arange(PAGES) * step % places for step in (STEP_HERE, STEP_THERE))
    local, remote = here * size, there * size
    if group.rank == 0:
        key, region[:] = recv(), source
    else:
        send(memory.key)

    def put_pages(iters: int) -> None:
        for _ in range(iters if group.rank == 0 else 0):
            ep.put_list(memory, key, local, remote, size)
            ep.flush()

    def have_arrived() -> bool:
        return group.rank == 0 or np.array_equal(region[there[:places]], source[here[:places]])

    return Work("pages", group.rank, max_over_ranks, put_pages, have_arrived)


def mpi_work(way: str, size: int) -> Work:
    import mpi4py

    mpi4py.rc.thread_level = "single"  # It would ask for MPI_THREAD_MULTIPLE, which is slower.
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    rank, other, send, recv = world.rank, 1 - world.rank, world.Send, world.Recv
    out, back = message_buffers(size)
    outgoing, incoming = [back if rank else out, MPI.BYTE], [back, MPI.BYTE]
    steps = [world.Send_init(outgoing, other), world.Recv_init(incoming, other, 0)]
    first, second = reversed(steps) if rank else steps

    def ask(iters: int) -> None:
        for _ in repeat(None, iters):
            send(outgoing, other)
            recv(incoming, other, 0)

    def answer(iters: int) -> None:
        for _ in repeat(None, iters):
            recv(incoming, other, 0)
            send(outgoing, other)

    def persist(iters: int) -> None:
        for _ in repeat(None, iters):
            first.Start()
            first.Wait()
            second.Start()
            second.Wait()

    def max_over_ranks(ns: int) -> int:
        return int(world.allreduce(ns, MPI.MAX))

    loop = persist if way == "mpi-persistent" else answer if rank else ask
    return Work("round-trip", rank, max_over_ranks, loop, lambda: bytes(back) == bytes(out))


def main() -> None:
    time_ms, way, size = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    work = (mpi_work if way.startswith("mpi") else verbena_work)(way, size)
    iters, ns = measure(work, time_ms * 1_000_000)
    if not work.is_right():
        sys.exit(f"{way}: the data is wrong")
    if work.rank == 0:
        result = {"size": size, "iters": iters, "seconds": ns / 1e9}
        print(json.dumps({"pattern": work.pattern, "results": [result]}))


if __name__ == "__main__":
    main()
