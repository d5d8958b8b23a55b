"""All-reduce of two ranks in PyTorch, with Verbena and with Gloo.

usage: python torch_all_reduce.py CPU,CPU MILLISECONDS SIZE...

Importing PyTorch takes longer than measuring, so one process imports it and forks the ranks of
each candidate in turn. They print lines of "FIGURE VALUE CANDIDATE", as bench/trial does.
"""

import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from datetime import timedelta
from typing import NamedTuple

import torch
import torch.distributed as dist

import verbena.torch  # noqa: F401

# A sum in place doubles its input, which stays exact and finite for so many calls.
CALLS_MAX = 100


class Candidate(NamedTuple):
    label: str
    backend: str
    settings: dict[str, str]
    # Which of the two CPUs each rank may use. torchrun leaves each rank all of them.
    cpus: tuple[tuple[int, ...], ...] = ((0, 1), (0, 1))
    policy: int = os.SCHED_OTHER


LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}

# Gloo's thread for sockets spins while another of its threads is not ready for a message. With two
# CPUs it often displaces that very thread for a time slice. That is rare when the ranks share a
# CPU, above all under SCHED_BATCH, where a thread that wakes displaces none.
CANDIDATES = [
    Candidate("Verbena", "verbena", {"VERBENA_TRANSPORTS": "shm"}),
    Candidate("Verbena over TCP", "verbena", {"VERBENA_TRANSPORTS": "tcp"}),
    Candidate("Gloo (both CPUs)", "gloo", LOOPBACK),
    Candidate("Gloo (a CPU each)", "gloo", LOOPBACK, ((0,), (1,))),
    Candidate("Gloo (one CPU)", "gloo", LOOPBACK, ((0,), (0,)), os.SCHED_BATCH),
]


def slowest(seconds: float) -> float:
    dist.all_reduce(tensor := torch.tensor(float(seconds)), dist.ReduceOp.MAX)
    return float(tensor)


def time_calls(tensor: torch.Tensor, pattern: torch.Tensor, calls: int) -> list[float]:
    torch.mul(pattern, 1 + 2 * dist.get_rank(), out=tensor)
    dist.barrier()
    times = []
    for _ in range(calls):
        started = time.perf_counter()
        dist.all_reduce(tensor)
        times.append(time.perf_counter() - started)
    if not torch.equal(tensor, pattern * 2.0 ** (calls + 1)):
        sys.exit(f"{dist.get_backend()} gave a wrong sum")
    return times


def measure(size: int, wanted_s: float) -> float:
    """Returns the median call. With few CPUs, some of Gloo's wait milliseconds to be scheduled."""
    pattern = (torch.arange(size // 4) % 1021).float()
    tensor = torch.empty_like(pattern)
    batch = min(CALLS_MAX, 1 + int(wanted_s / slowest(min(time_calls(tensor, pattern, 3)))))
    times: list[float] = []
    while slowest(sum(times)) < wanted_s:
        times += time_calls(tensor, pattern, batch)
    return slowest(statistics.median(times))


def run_rank(candidate: Candidate, rank: int, folder: str) -> None:
    cpus = [int(cpu) for cpu in sys.argv[1].split(",")]
    os.sched_setaffinity(0, [cpus[which] for which in candidate.cpus[rank]])
    os.sched_setscheduler(0, candidate.policy, os.sched_param(0))
    os.environ.update(candidate.settings)
    dist.init_process_group(
        candidate.backend, f"file://{folder}/store", timedelta(seconds=20), 2, rank
    )
    for size in map(int, sys.argv[3:]):
        seconds = measure(size, int(sys.argv[2]) / 1000)
        if rank == 0:
            print(f"all-reduce_us:{size} {seconds * 1e6:.2f} {candidate.label}")
    dist.barrier()
    dist.destroy_process_group()


def main() -> None:
    torch.set_num_threads(1)  # as torchrun does
    fork = multiprocessing.get_context("fork")
    for candidate in random.sample(CANDIDATES, len(CANDIDATES)):
        with tempfile.TemporaryDirectory() as folder:
            ranks = [fork.Process(target=run_rank, args=(candidate, r, folder)) for r in (0, 1)]
            for process in ranks:
                process.start()
            for process in ranks:
                process.join()
        if any(process.exitcode for process in ranks):
            sys.exit(f"{candidate.label} failed")


if __name__ == "__main__":
    main()
