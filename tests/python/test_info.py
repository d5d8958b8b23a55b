"""What contexts, endpoints and memberships tell about themselves."""

import dataclasses
import os
import signal
import subprocess
import sys
import threading

import pytest
from annotated import check_types

import verbena

TRANSPORT = os.environ.get("TEST_TRANSPORT", "shm")


@pytest.fixture
def ends(open_context, connect):
    pair = connect(open_context(), open_context(), data=b"\0\xffme")
    return pair.ctx_a, pair.a, pair.b


def test_options_show_arguments_variables_and_defaults(monkeypatch):
    monkeypatch.setenv("VERBENA_TIMEOUT_MS", "54321")
    with verbena.open(traffic_class=0, relaxed_ordering=False, mtu=1024, intake_bytes=2**31) as ctx:
        options = check_types(ctx.options)
    assert (options.timeout_ms, options.mtu, options.intake_bytes) == (54321, 1024, 2**31)
    assert (options.traffic_class, options.relaxed_ordering, options.pkey) == (0, False, None)
    assert TRANSPORT in options.transports
    with verbena.open(**dataclasses.asdict(options)) as again:
        assert again.options == options


def test_an_endpoint_describes_its_peer_and_counts_its_traffic(ends):
    _, near, far = ends
    before = check_types(near.info())
    near.send(b"12345")
    far.recv()
    near.flush()
    sent, received = check_types(near.info()), check_types(far.info())
    assert (before.bytes_sent, sent.bytes_sent, received.bytes_received) == (0, 5, 5)
    assert (sent.transport, sent.state, sent.rank, sent.failure) == (
        TRANSPORT,
        "connected",
        None,
        None,
    )
    assert (sent.data, received.data) == (b"", b"\0\xffme")
    assert sent.peer.startswith("localhost:")
    assert bool(sent.rails) == (TRANSPORT == "rdma")
    # Further rails may be coming up, and one end lists each before the other does.
    for ours, theirs in zip(sent.rails[:1], received.rails[:1], strict=True):
        assert (ours.gid, ours.guid) == (theirs.peer_gid, theirs.peer_guid)
        assert ours.peer_guid in sent.peer_guids


def test_a_failed_endpoint_says_why(ends):
    _, near, far = ends
    far.abort()
    with pytest.raises(verbena.PeerError):
        near.recv()
    info = check_types(near.info())
    assert info.state == "failed"
    assert info.failure


def test_an_endpoint_of_a_group_has_its_rank(job):
    assert job(2, lambda group: check_types(group.ep(1 - group.rank).info()).rank) == [1, 0]


def test_what_is_closed_raises(ends):
    ctx, near, _ = ends
    ctx.close()
    for describe in near.info, ctx.status, lambda: ctx.options:
        with pytest.raises(verbena.ArgumentError, match="closed"):
            describe()


def test_closing_while_another_thread_asks_is_safe(ends):
    ctx, near, _ = ends
    asked, errors = threading.Event(), []

    def ask():
        try:
            while near.info().peer and ctx.options.timeout_ms and ctx.status().pid:
                asked.set()
        except verbena.Error as error:
            errors.append(error.id)
        finally:
            asked.set()

    thread = threading.Thread(target=ask)
    thread.start()
    asked.wait()
    ctx.close()
    thread.join()
    assert errors == ["closed"]


def test_status_shows_a_blocked_call(ends, until_blocked):
    ctx, near, far = ends
    thread = threading.Thread(target=near.recv)
    thread.start()
    until_blocked(ctx)
    status = check_types(ctx.status())
    far.send(b"")
    thread.join()
    (call,) = status.calls
    assert (call.reason, call.thread_id) == ("no-message", thread.native_id)
    assert status.endpoints == (call.endpoint,)
    assert (status.pid, status.code, status.problem) == (os.getpid(), 0, None)
    assert "VERBENA_TRANSPORTS" in status.settings


def test_status_asks_another_process_and_says_if_it_is_stopped():
    code = "import verbena; a, b = verbena.open(), verbena.open(); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as child:
        try:
            child.stdout.readline()
            found = [check_types(each) for each in verbena.status(child.pid, timeout=100)]
            assert [(each.pid, each.context) for each in found] == [(child.pid, 1), (child.pid, 2)]
            assert child.pid in {each.pid for each in verbena.status(timeout=100)}

            child.send_signal(signal.SIGSTOP)
            os.waitpid(child.pid, os.WUNTRACED)
            stopped = check_types(verbena.status(child.pid, timeout=0.01)[0])
            assert stopped.code == verbena.TimedOutError.code
            assert stopped.problem
        finally:
            child.kill()
    with pytest.raises(verbena.UnreachableError):
        verbena.status(child.pid)


@pytest.mark.parametrize("pid", [0, -1, 2**31, 2**32 + 1])
def test_a_number_that_is_no_pid_is_refused(pid):
    with pytest.raises(verbena.ArgumentError):
        verbena.status(pid)


def test_a_membership_describes_itself_as_others_see_it():
    with verbena.open() as ctx:
        member = ctx.join_multicast("239.1.2.3")
        member.send(b"x")
        datagram = member.recv()
        info = check_types(member.info())
    assert (info.gid.packed, info.qpn) == (datagram.gid, datagram.qpn)
    assert (info.sent, info.received, info.overflowed) == (1, 1, 0)
    assert info.mgid.is_multicast
    assert verbena.select_ports(f"{info.device}:{info.port}")[0].mtu == info.mtu
