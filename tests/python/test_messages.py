"""Connecting, sending and receiving."""

import array
import ctypes
import mmap
import pickle
import random

import numpy as np
import pytest

import verbena


def test_messages_of_every_size_arrive_as_bytes(pair):
    for size in (0, 1, 8, 4096, 8191, 8192, 8193, 100_000, 3_000_001):
        message = random.Random(size).randbytes(size)
        sent = pair.a.send_async(message)
        assert pair.b.recv() == message
        assert sent.wait() is None


def test_any_contiguous_buffer_goes(pair):
    mapped = mmap.mmap(-1, 5)
    mapped.write(b"hello")
    sources = [
        bytearray(b"abc"),
        memoryview(b"abcdef")[1:4],
        array.array("d", [1.5, 2.5]),
        mapped,
        (ctypes.c_int16 * 3)(1, 2, 3),
        np.arange(24, dtype=">i4").reshape(2, 3, 4),
        np.float32(2.5),
        np.zeros((0, 3)),
        np.array([(1, 2.0)], dtype=[("One", "i1"), ("Other", "f8")]),
    ]
    for source in sources:
        pair.a.send(source)
        assert pair.b.recv() == memoryview(source).tobytes()


def test_a_receive_fills_the_start_of_an_array(pair):
    room = np.full(4, -1, dtype="int32")
    pair.a.send(np.array([7, 8], dtype="int32"))
    assert pair.b.recv_into(room) == 8
    assert room.tolist() == [7, 8, -1, -1]


def test_a_message_that_does_not_fit_stays_queued(pair):
    pair.a.send(b"0123456789")
    with pytest.raises(verbena.RangeError, match="10 bytes") as caught:
        pair.b.recv_into(bytearray(4))
    assert (caught.value.code, caught.value.id) == (-10, "buffer-size")
    with pytest.raises(verbena.RangeError, match="10 bytes"):
        pair.b.recv_into_async(bytearray(4)).wait()
    assert pair.b.recv() == b"0123456789"


def test_open_receives_keep_the_order_of_messages_of_any_length(pair):
    messages = [bytes([i]) * size for i, size in enumerate((200_000, 3, 20_000, 0, 1_000_000, 1))]
    receives = [pair.b.recv_async() for _ in messages[:-1]]
    sends = [pair.a.send_async(message) for message in messages]
    last = pair.b.recv()
    assert [receive.wait() for receive in reversed(receives)][::-1] + [last] == messages
    for send in sends:
        send.wait()


def test_waiting_for_a_request_takes_no_message(pair):
    pair.a.send(b"for recv")
    pair.a.send(b"for the request", tag=1)
    assert pair.b.recv_async(tag=1).wait() == b"for the request"
    assert pair.b.recv() == b"for recv"


def test_both_ends_may_send_first(pair, in_thread):
    message = bytes(2_000_000)
    other = in_thread(lambda: (pair.b.send(message), pair.b.recv())[1])
    pair.a.send(message)
    assert pair.a.recv() == other.result() == message


def test_tags_select_messages(pair):
    for tag in (0x10, 0x21, 2**64 - 1, 0, 5, 6):
        pair.a.send(str(tag).encode(), tag=tag)
    assert pair.b.recv(tag=0) == b"0"
    assert pair.b.recv_tagged(tag=0x20, ignore=0xF) == (b"33", 0x21, None)
    room = bytearray(32)
    assert pair.b.recv_tagged_into(room) == verbena.Envelope(2, 0x10, None)
    assert pair.b.recv_tagged_async().wait().tag == 2**64 - 1
    assert pair.b.recv_tagged_into_async(room, tag=6).wait() == (1, 6, None)
    assert pair.b.recv_into(room, tag=5) == 1 and room.startswith(b"5")


def test_a_timeout_leaves_the_endpoint_working(pair):
    with pytest.raises(TimeoutError):
        pair.b.recv(timeout=0)
    request = pair.b.recv_async()
    with pytest.raises(verbena.TimedOutError, match="goes on"):
        request.wait(0.001)
    assert not request.done()
    pair.a.send(b"late", timeout=float("inf"))
    assert request.wait() == request.wait() == b"late"
    assert request.done() and not request.cancel()


def test_a_cancelled_receive_takes_no_message(pair):
    request = pair.b.recv_async()
    assert request.cancel()
    with pytest.raises(verbena.CancelledError):
        request.wait()
    pair.a.send(b"next")
    assert pair.b.recv() == b"next"


def test_thousands_of_requests_may_be_open(pair):
    receives = [pair.b.recv_async() for _ in range(3000)]
    for i in range(3000):
        pair.a.send_async(b"%d" % i)
    assert [int(receive.wait()) for receive in receives] == list(range(3000))


def test_a_given_depth_is_a_limit(open_context, connect):
    pair = connect(open_context(), open_context(), depth=1)
    pair.a.recv_async()
    with pytest.raises(verbena.QueueFullError):
        pair.a.recv_async()


def test_closing_delivers_and_then_ends_the_stream(pair):
    pair.a.send(b"last")
    assert pair.a.close_async().wait() is None
    assert pair.a.closed and pair.a.close_async().done()
    assert pair.b.recv() == b"last"
    with pytest.raises(EOFError):
        pair.b.recv()


def test_a_dropped_endpoint_closes_gracefully(open_context, connect):
    a, b, *contexts = connect(open_context(), open_context())
    a.send(b"last")
    del a
    assert b.recv() == b"last"
    with pytest.raises(verbena.ClosedError):
        b.recv()


def test_an_abort_fails_the_peers_calls(pair):
    request = pair.b.recv_async()
    pair.a.abort()
    with pytest.raises(verbena.PeerError, match="abort") as caught:
        request.wait()
    assert caught.value.id
    with pytest.raises(ConnectionError):
        pair.b.recv()


def test_connecting_and_accepting_need_not_block(ctx):
    listener = ctx.listen(":0")
    first, cancelled, second = (listener.accept_async() for _ in range(3))
    assert cancelled.cancel()
    for accept, text in ((first, b"one"), (second, b"two")):
        client = ctx.connect_async(f"localhost:{listener.port}").wait()
        client.send(text)
        assert accept.wait().recv() == text
    left = listener.accept_async()
    listener.close()
    for request in (cancelled, left):
        with pytest.raises(verbena.CancelledError):
            request.wait()


def test_a_failed_connect_says_why(ctx):
    with ctx.listen(":0") as listener:
        target = f"localhost:{listener.port}"
    with pytest.raises(ConnectionRefusedError, match=target):
        ctx.connect(target)
    with pytest.raises(verbena.RefusedError, match=target):
        ctx.connect_async(target).wait()
    waiting = ctx.connect_async(target, await_server=True, timeout=100)
    waiting.cancel()
    with pytest.raises(verbena.CancelledError):
        waiting.wait()


def test_errors_can_be_pickled(pair):
    with pytest.raises(verbena.Error) as caught:
        pair.b.recv(timeout=0)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.id) == (caught.type, str(caught.value), caught.value.id)
