"""Contexts, connected pairs and jobs, all within the test's own process."""

import concurrent.futures
import contextlib
import faulthandler
import subprocess
import sys
import textwrap
import threading
import time
from typing import NamedTuple

import pytest

import verbena


class Pair(NamedTuple):
    """Endpoint `a` of `ctx_a` is connected to `b` of `ctx_b`."""

    a: verbena.Endpoint
    b: verbena.Endpoint
    ctx_a: verbena.Context
    ctx_b: verbena.Context


@pytest.fixture(autouse=True)
def show_a_hang():
    faulthandler.dump_traceback_later(150, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture
def open_context():
    """Opens contexts, which are closed after the test even if they leave something undelivered."""
    contexts = []

    def open_one(**options):
        contexts.append(verbena.open(**options))
        return contexts[-1]

    yield open_one
    for context in contexts:
        with contextlib.suppress(verbena.Error):
            context.close()


@pytest.fixture
def ctx(open_context):
    return open_context()


@pytest.fixture
def connect():
    def connect_contexts(ctx_a, ctx_b, **options):
        with ctx_b.listen(":0") as listener:
            a = ctx_a.connect(f"localhost:{listener.port}", **options)
            return Pair(a, listener.accept(), ctx_a, ctx_b)

    return connect_contexts


@pytest.fixture
def pair(open_context, connect):
    return connect(open_context(), open_context())


@pytest.fixture
def in_thread():
    """Starts a function in another thread, and gives its future."""
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        yield pool.submit


@pytest.fixture
def job(open_context, in_thread):
    """Runs a function of the group on each of some ranks, and gives the results."""

    def run(size, function):
        barrier, pieces = threading.Barrier(size), [b""] * size

        def rank_main(rank):
            def all_gather(own):
                pieces[rank] = own
                barrier.wait()
                result = list(pieces)
                barrier.wait()
                return result

            group = open_context().join(rank=rank, size=size, key="key", all_gather=all_gather)
            try:
                return function(group)
            except BaseException:
                group.close()
                raise
            finally:
                groups.append(group)

        groups = []
        futures = [in_thread(rank_main, rank) for rank in range(size)]
        return [future.result() for future in futures]

    return run


@pytest.fixture
def until_blocked():
    """Waits until so many calls are blocked in a context."""

    def wait(context, count=1):
        while len(context.status().calls) < count:
            time.sleep(0.002)

    return wait


@pytest.fixture
def run_script():
    """Runs Python code in a process of its own, which must succeed in silence. Gives its output."""

    def run(code):
        command = [sys.executable, "-S", "-c", textwrap.dedent(code)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
