"""Round trips and lists of pages from Python, beside the same loops in C and with mpi4py.

usage: python binding.py TIME_MS round-trip|pages SIZE LIBRARY    (as two ranks)
       mpirun -n 2 python binding.py TIME_MS mpi|mpi-persistent SIZE

The speed of memory drifts by far more than Python and C differ. So binding.c is loaded as LIBRARY,
and both take turns of milliseconds in the same processes. It prints lines of "FIGURE VALUE
CANDIDATE", as bench/trial does.
"""

import atexit
import ctypes
import statistics
import sys
import time
from collections.abc import Callable
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

PAGES = 100_000
REGION_BYTES = 2 << 20
STEP_HERE, STEP_THERE = 4099, 2731
BURST_NS = 2_000_000
ARRAYS_FROM = 4096  # Both libraries take a shorter message fastest from a bytearray.


class Loop(NamedTuple):
    label: str
    run: Callable[[int], None]
    is_right: Callable[[], bool]


class Job(NamedTuple):
    rank: int
    max_over_ranks: Callable[[int], int]
    loops: list[Loop]


def burst(job: Job, loop: Loop, iters: int) -> int:
    job.max_over_ranks(0)
    started = time.perf_counter_ns()
    loop.run(iters)
    return job.max_over_ranks(time.perf_counter_ns() - started)


def warm_up(job: Job, loop: Loop) -> int:
    """Returns the iterations of a burst."""
    iters = 1
    while min(burst(job, loop, iters) for _ in range(2)) < BURST_NS:
        iters *= 2
    return iters


def measure(job: Job, time_ns: int) -> dict[str, float]:
    """Returns the nanoseconds of an iteration in each loop's median burst."""
    order = [(loop, warm_up(job, loop)) for loop in job.loops]
    times: dict[str, list[float]] = {loop.label: [] for loop in job.loops}
    left_ns = time_ns * len(order)
    while left_ns > 0:
        for loop, iters in order + order[::-1]:
            ns = burst(job, loop, iters)
            times[loop.label].append(ns / iters)
            left_ns -= ns
    return {label: statistics.median(each) for label, each in times.items()}


def message_buffers(size: int) -> tuple[Any, Any]:
    out = np.arange(1, size // 8 + 1, dtype=np.uint64)
    return (out, np.zeros_like(out)) if size >= ARRAYS_FROM else (bytearray(out), bytearray(size))


def round_trip_loop(label: str, run: Callable[[int], None], out: Any, back: Any) -> Loop:
    def is_right() -> bool:
        np.frombuffer(back, np.uint8)[:] = 0
        run(1)
        return bytes(back) == bytes(out)

    return Loop(label, run, is_right)


def round_trip_loops(ep: Any, rank: int, size: int, in_c: ctypes.CDLL) -> list[Loop]:
    send, recv, recv_into = ep.send, ep.recv, ep.recv_into
    out, back = message_buffers(size)
    addresses = [ctypes.c_void_p(np.frombuffer(each, np.uint8).ctypes.data) for each in (out, back)]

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

    def run_in_c(iters: int) -> None:
        in_c.round_trips(*addresses, ctypes.c_size_t(size), ctypes.c_uint64(iters))

    runs = {"Verbena": answer if rank else ask, "C": run_in_c}
    if size < ARRAYS_FROM:
        runs["Verbena with bytes"] = answer_with_bytes if rank else ask_for_bytes
    return [round_trip_loop(label, run, out, back) for label, run in runs.items()]


def page_loops(ctx: Any, ep: Any, rank: int, size: int, in_c: ctypes.CDLL) -> list[Loop]:
    memory, places = ctx.alloc(REGION_BYTES, put=True), REGION_BYTES // size
    region = np.frombuffer(memory[:], np.uint64).reshape(places, -1)
    source = np.arange(1, region.size + 1, dtype=np.uint64).reshape(region.shape)
    here, there = (np.arange(PAGES) * step % places for step in (STEP_HERE, STEP_THERE))
    local, remote = here * size, there * size
    if rank == 0:
        key, region[:] = ep.recv(), source
    else:
        ep.send(memory.key)

    def put_pages(iters: int) -> None:
        for _ in range(iters if rank == 0 else 0):
            ep.put_list(memory, key, local, remote, size)
            ep.flush()

    def have_arrived() -> bool:
        return rank == 0 or np.array_equal(region[there[:places]], source[here[:places]])

    def put_pages_in_c(iters: int) -> None:
        in_c.put_pages(ctypes.c_uint64(iters))

    def have_arrived_in_c() -> bool:
        return bool(in_c.have_pages_arrived(ctypes.c_size_t(size)))

    in_c.prepare_pages(ctypes.c_size_t(size))
    in_c.have_pages_arrived.restype = ctypes.c_bool
    return [Loop("Verbena", put_pages, have_arrived), Loop("C", put_pages_in_c, have_arrived_in_c)]


def verbena_job(way: str, size: int) -> Job:
    import verbena

    ctx = verbena.open()
    group = ctx.join()
    rank, ep = group.rank, group.ep(1 - group.rank)
    in_c = ctypes.CDLL(sys.argv[4])
    in_c.join()
    atexit.register(in_c.leave)

    def max_over_ranks(ns: int) -> int:
        value = np.array([ns], np.uint64)
        group.all_reduce(value, "max")
        return int(value[0])

    if way == "pages":
        return Job(rank, max_over_ranks, page_loops(ctx, ep, rank, size, in_c))
    return Job(rank, max_over_ranks, round_trip_loops(ep, rank, size, in_c))


def mpi_job(way: str, size: int) -> Job:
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

    run = persist if way == "mpi-persistent" else answer if rank else ask
    return Job(rank, max_over_ranks, [round_trip_loop("", run, out, back)])


def main() -> None:
    time_ms, way, size = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    job = (mpi_job if way.startswith("mpi") else verbena_job)(way, size)
    times = measure(job, time_ms * 1_000_000)
    figure = "pages" if way == "pages" else "round-trip"
    for loop in job.loops:
        if not loop.is_right():
            sys.exit(f"{way}: the data is wrong")
        if job.rank == 0:
            print(f"{figure}_us:{size} {times[loop.label] / 1000:.4f} {loop.label}".rstrip())


if __name__ == "__main__":
    main()
