"""Jobs for the tests of verbena.torch. Ranks are forked, so PyTorch is imported only once."""

import logging
import multiprocessing
import signal
import tempfile
import warnings
from collections.abc import Callable
from datetime import timedelta
from logging.handlers import BufferingHandler
from multiprocessing.connection import wait

import torch
import torch.distributed as dist

import verbena.torch

LONG = timedelta(seconds=60)
HANG_S = 120
IS_PYTORCH_2 = torch.__version__ >= (2, 0)

torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
processes = multiprocessing.get_context("fork")


def start(size: int, body: Callable[[int], None], killed: int | None = None) -> None:
    """Runs body(rank) in `size` processes. All must succeed, but for one that kills itself."""

    def run(rank: int) -> None:
        logging.getLogger("verbena").addHandler(log := BufferingHandler(100))
        body(rank)
        assert killed is not None or not log.buffer, log.buffer[0].getMessage()

    ranks = [processes.Process(target=run, args=(rank,)) for rank in range(size)]
    try:
        # Python warns of a fork beside a thread, which here is only the watchdog of conftest.py.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            for process in ranks:
                process.start()
        running = {process.sentinel: rank for rank, process in enumerate(ranks)}
        while running:
            ended = wait(list(running), HANG_S)
            assert ended, f"ranks {list(running.values())} hang"
            for rank in [running.pop(sentinel) for sentinel in list(running) if sentinel in ended]:
                ranks[rank].join()
                expected = -signal.SIGKILL if rank == killed else 0
                assert ranks[rank].exitcode == expected, f"rank {rank} failed"
    finally:
        for process in ranks:
            process.kill()
            process.join()


def on_ranks(
    size: int, killed: int | None = None
) -> Callable[[Callable[[int], None]], Callable[[], None]]:
    """Makes a test of a function that each rank runs in the default process group."""

    def decorate(body: Callable[[int], None]) -> Callable[[], None]:
        def test() -> None:
            def run(rank: int) -> None:
                dist.init_process_group("verbena", f"file://{folder}/store", LONG, size, rank)
                assert isinstance(dist.group.WORLD, verbena.torch.ProcessGroup)
                body(rank)
                dist.destroy_process_group()

            with tempfile.TemporaryDirectory() as folder:
                start(size, run, killed)

        return test

    return decorate


def same(actual: torch.Tensor, expected: object) -> None:
    expected = torch.as_tensor(expected, dtype=actual.dtype)
    assert actual.shape == expected.shape and torch.equal(actual, expected), (actual, expected)
