"""Threads, signals, fork() and exit."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest

import verbena

PAIR = """
        import os, signal, sys, threading, time, verbena
        ctx, other = verbena.open(), verbena.open()
        listener = other.listen(":0")
        a = ctx.connect(f"localhost:{listener.port}")
        b = listener.accept()
"""


@pytest.fixture
def signal_when_blocked(in_thread, until_blocked):
    """Has a handler run once the main thread is blocked in a context."""
    before = signal.getsignal(signal.SIGINT)

    def arrange(context, handler=signal.default_int_handler):
        signal.signal(signal.SIGINT, handler)
        in_thread(lambda: (until_blocked(context), os.kill(os.getpid(), signal.SIGINT)))

    yield arrange
    signal.signal(signal.SIGINT, before)


def test_threads_share_an_endpoint(pair, in_thread):
    def client(tag):
        for i in range(100):
            pair.a.send(b"%d" % i, tag=tag)
            assert pair.a.recv_async(tag=tag).wait() == b"%d" % i

    clients = [in_thread(client, tag) for tag in range(4)]
    for _ in range(400):
        message = pair.b.recv_tagged()
        pair.b.send(message.data, tag=message.tag)
    for future in clients:
        future.result()


def test_several_threads_may_wait_for_one_request(pair, in_thread, until_blocked):
    request = pair.b.recv_async()
    futures = [in_thread(request.wait) for _ in range(3)]
    until_blocked(pair.ctx_b)
    pair.a.send(b"for all")
    assert [future.result() for future in futures] == [b"for all"] * 3


@pytest.mark.parametrize("what", ["endpoint", "context"])
def test_closing_ends_the_calls_of_other_threads(pair, in_thread, until_blocked, what):
    futures = [in_thread(pair.b.recv), in_thread(pair.b.recv_async(tag=1).wait)]
    until_blocked(pair.ctx_b, 2)
    (pair.b if what == "endpoint" else pair.ctx_b).close()
    for future in futures:
        with pytest.raises(verbena.CancelledError):
            future.result()


def test_closing_may_race_with_any_call(open_context, connect, in_thread):
    def use(pair, started):
        with pytest.raises(verbena.Error):
            while True:
                with pair.ctx_a.alloc(64) as memory:
                    pair.a.send_async(memory).wait()
                pair.b.recv()
                started.set()

    for _ in range(3):
        pair, started = connect(*[open_context()] * 2), threading.Event()
        futures = [in_thread(use, pair, started) for _ in range(3)]
        started.wait()
        futures += [in_thread(handle.abort) for handle in (pair.a, pair.b)]
        with contextlib.suppress(verbena.PeerError):  # The aborts may leave a message undelivered.
            pair.ctx_a.close()
        for future in futures:
            future.result()


@pytest.mark.parametrize("call", ["recv", "send", "wait", "accept", "connect", "join"])
def test_ctrl_c_ends_a_blocked_call(pair, signal_when_blocked, call):
    ctx, request = pair.ctx_a, pair.a.recv_async(tag=1)
    calls = {
        "recv": pair.a.recv,
        "send": lambda: pair.a.send(bytes(80 << 20)),
        "wait": request.wait,
        "accept": lambda: ctx.listen(":0").accept(),
        "connect": lambda: ctx.connect("localhost:9", await_server=True, timeout=1000),
        "join": lambda: ctx.join("localhost:9", rank=1, size=2, key="key"),
    }
    with pytest.raises(KeyboardInterrupt):
        if call == "join":  # It waits outside the data path, where no status shows it.
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        else:
            signal_when_blocked(ctx)
        calls[call]()
    pair.a.send(b"nothing is lost")
    assert pair.b.recv() == b"nothing is lost"


def test_ctrl_c_spares_other_threads(pair, in_thread, until_blocked):
    other = in_thread(pair.b.recv, tag=1)
    in_thread(lambda: (until_blocked(pair.ctx_b, 2), os.kill(os.getpid(), signal.SIGINT)))
    with pytest.raises(KeyboardInterrupt):
        pair.b.recv()
    pair.a.send(b"still waiting", tag=1)
    assert other.result() == b"still waiting"


def test_an_interrupted_collective_can_be_repeated(
    open_context, in_thread, signal_when_blocked, tmp_path
):
    contexts = open_context(), open_context()
    joins = [in_thread(c.join, tmp_path, rank=r, size=2, key="k") for r, c in enumerate(contexts)]
    first, second = (future.result() for future in joins)
    data = np.ones(100_000)
    signal_when_blocked(contexts[0])
    with pytest.raises(KeyboardInterrupt):
        first.all_reduce(data)
    late = second.all_reduce_async(np.ones(100_000))
    first.all_reduce(data)
    late.wait()
    assert (data == 2).all()


@pytest.mark.parametrize("is_async", [False, True])
def test_a_handler_may_use_the_context_and_the_call_goes_on(pair, signal_when_blocked, is_async):
    def handler(*_):
        pair.b.send_async(b"from the handler").wait()
        pair.a.send(pair.a.recv())

    signal_when_blocked(pair.ctx_b, handler)
    assert (pair.b.recv_async().wait() if is_async else pair.b.recv()) == b"from the handler"


@pytest.mark.parametrize("what", ["endpoint", "context"])
def test_a_handler_may_close_what_the_call_uses(pair, signal_when_blocked, what):
    signal_when_blocked(
        pair.ctx_b, lambda *_: (pair.b if what == "endpoint" else pair.ctx_b).close()
    )
    with pytest.raises(verbena.CancelledError):
        pair.b.recv()
    with pytest.raises(verbena.ClosedError):
        pair.a.recv()


def test_exit_delivers_what_was_sent(ctx, in_thread, run_script):
    listener = ctx.listen(":0")
    child = in_thread(
        run_script,
        f"""
        import verbena
        ep = verbena.open().connect("localhost:{listener.port}")
        ep.recv_async(tag=1)
        ep.send_async(b"x" * 3_000_000)
        """,
    )
    assert listener.accept().recv() == b"x" * 3_000_000
    child.result()


def test_exit_ends_daemon_threads_in_silence(run_script):
    script = """
        for call in (b.recv, listener.accept, a.recv_async().wait):
            threading.Thread(target=call, daemon=True).start()
        while len(ctx.status().calls) + len(other.status().calls) < 3:
            time.sleep(0.002)
        print("exiting")
    """
    assert run_script(PAIR + script) == "exiting\n"


def test_a_forked_child_disturbs_nothing(run_script):
    script = """
        import warnings; warnings.simplefilter("ignore")
        memory = ctx.alloc(4096)
        view = memory[:]
        view[0] = 7
        request = b.recv_async()
        if os.fork() == 0:
            for call in (a.recv, request.wait, lambda: memory.key):
                try:
                    call()
                except verbena.Error as error:
                    print(error.id)
            print(view[0], verbena.open().closed)
            del memory, view, a
            sys.exit()
        assert os.wait()[1] == 0
        a.send(view[:1])
        print(request.wait())
    """
    assert run_script(PAIR + script).split() == ["fork"] * 3 + ["0", "False", r"b'\x07'"]


@pytest.mark.parametrize("start", ["send()", "threading.Thread(target=send_later).start()"])
def test_a_worker_of_multiprocessing_delivers_what_it_sent(ctx, in_thread, run_script, start):
    listener = ctx.listen(":0")
    child = in_thread(
        run_script,
        f"""
        import multiprocessing, threading, verbena
        def send():
            ep.send_async(b"x" * 3_000_000)
        def send_later():
            threading.main_thread().join()
            send()
        def work():
            global ep
            ep = verbena.open().connect("localhost:{listener.port}")
            {start}
        multiprocessing.get_context("fork").Process(target=work).start()
        """,
    )
    endpoint = listener.accept()
    assert endpoint.recv() == b"x" * 3_000_000
    with pytest.raises(verbena.ClosedError):
        endpoint.recv()
    child.result()


@pytest.fixture
def connect_to_stopped():
    """Gives a context's endpoint with a message that its peer, being stopped, never confirms."""
    peers = []

    def connect(ctx):
        with ctx.listen(":0") as listener:
            code = f"""
                import verbena
                endpoint = verbena.open(transports="tcp").connect("localhost:{listener.port}")
                endpoint.send(b"connected")
                endpoint.recv()
            """
            peers.append(subprocess.Popen([sys.executable, "-S", "-c", textwrap.dedent(code)]))
            endpoint = listener.accept()
        endpoint.recv()
        peers[-1].send_signal(signal.SIGSTOP)
        os.waitpid(peers[-1].pid, os.WUNTRACED)
        endpoint.send(b"lost")
        return endpoint, peers[-1]

    yield connect
    for peer in peers:
        peer.kill()
        peer.wait()


@pytest.mark.parametrize("close", [id, verbena.Endpoint.close_async])
def test_a_context_reports_what_a_dropped_endpoint_lost(open_context, connect_to_stopped, close):
    ctx = open_context(transports="tcp")
    request = ctx.listen(":0").accept_async()
    endpoint, peer = connect_to_stopped(ctx)
    close(endpoint)
    del endpoint
    peer.kill()
    while any(info.state not in ("closed", "failed") for info in ctx.status().endpoints):
        with contextlib.suppress(TimeoutError):
            request.wait(0.01)
    assert not request.done()  # This takes the event of the failed close.
    with pytest.raises(verbena.Error, match="may not have been delivered"):
        ctx.close()


def test_ctrl_c_is_not_lost_while_a_dropped_context_closes(connect_to_stopped, in_thread):
    def interrupt():
        while not any(status.calls for status in verbena.status(os.getpid())):
            pass
        os.kill(os.getpid(), signal.SIGINT)

    kept = [connect_to_stopped(verbena.open(transports="tcp", timeout_ms=600_000))[0]]
    interrupter = in_thread(interrupt)
    with pytest.raises(KeyboardInterrupt):
        kept.clear()
        interrupter.result()
