"""Registered memory, puts, gets, lists and atomics."""

import numpy as np
import pytest

import verbena


def test_puts_and_gets_reach_allocated_memory(pair):
    with pair.ctx_b.alloc(4096, put=True, get=True) as memory:
        assert verbena.key_length(memory.key) == len(memory) == 4096
        pair.a.put(b"hello", memory.key, 100, notify=2**64 - 1)
        assert pair.b.recv_notification() == 2**64 - 1
        assert memory[100:105] == b"hello" and memory[99] == 0

        memory[0:3] = b"abc"
        room = bytearray(3)
        pair.a.get_async(room, memory.key).wait()
        assert room == b"abc"


def test_a_registered_array_is_written_in_place(pair):
    target = np.zeros(100_000)
    memory = pair.ctx_b.register(target, put=True)
    assert memory.address == target.ctypes.data
    notified = pair.b.recv_notification_async()
    pair.a.put_async(np.arange(100_000.0), memory.key, notify=7)
    assert notified.wait() == 7
    assert np.array_equal(target, np.arange(100_000.0))


def test_bounds_and_rights_are_checked(pair):
    memory = pair.ctx_b.alloc(16, put=True)
    with pytest.raises(verbena.RangeError):
        pair.a.put(b"xy", memory.key, 15)
    with pytest.raises(PermissionError):
        pair.a.get(bytearray(1), memory.key)
    for key in (b"", memory.key[:-1], memory.key + b"x", bytes(1000)):
        with pytest.raises(verbena.ArgumentError, match="key"):
            pair.a.put(b"x", key)
    pair.a.put(b"xy", bytearray(memory.key), offset=14)
    pair.a.flush()
    assert memory[14:] == b"xy"


def test_atomics_return_the_old_value(pair):
    memory = pair.ctx_b.alloc(16, atomic=True)
    assert pair.a.fetch_add(memory.key, 8, 5) == 0
    assert pair.a.fetch_add_async(memory.key, 8, -6).wait() == 5
    assert pair.a.compare_swap(memory.key, 8, 0, 1) == 2**64 - 1
    assert pair.a.compare_swap_async(memory.key, 8, -1, 42).wait() == 2**64 - 1
    assert np.frombuffer(memory, "uint64").tolist() == [0, 42]


@pytest.mark.parametrize("registered", [False, True])
def test_a_list_moves_scattered_pages(pair, registered):
    random = np.random.default_rng(1)
    pages = random.integers(0, 256, (5000, 64), dtype="uint8")
    source = pair.ctx_a.register(pages) if registered else pages
    memory = pair.ctx_b.alloc(pages.nbytes, put=True, get=True)
    local, remote = random.permutation(5000), random.permutation(5000)

    pair.a.put_list(source, memory.key, local * 64, remote * 64, 64, notify=1)
    assert pair.b.recv_notification() == 1
    assert np.array_equal(np.frombuffer(memory, "uint8").reshape(-1, 64)[remote], pages[local])

    back = np.zeros_like(pages)
    pair.a.get_list_async(back, memory.key, local * 64, remote * 64, np.int64(64)).wait()
    assert np.array_equal(back, pages)


@pytest.mark.parametrize("kind", [list, tuple, "int16", "uint16", "int32", "uint32", "uint64"])
def test_pieces_may_be_any_integers(pair, kind):
    def numbers(*values):
        return np.array(values, kind) if isinstance(kind, str) else kind(values)

    memory = pair.ctx_b.alloc(8, put=True)
    pair.a.put_list(b"abcdef", memory.key, numbers(4, 0, 6), numbers(0, 5, 8), numbers(2, 3, 0))
    pair.a.put_list(b"", memory.key, numbers(), numbers(), 1)
    pair.a.flush_async().wait()
    assert memory[:] == b"ef\0\0\0abc"


@pytest.mark.parametrize(
    ("local", "remote", "lengths", "text"),
    [
        ([0, 7], [0, 2], 2, "piece 1 .* local buffer is 8"),
        ([0, 2], [0, 7], 2, "piece 1 .* region is 8"),
        (np.array([0, -1], "int32"), [0, 2], 1, "offset -1"),
        ([0, 1], np.array([0, -1]), 1, "piece 1"),
        ([0, 1], [0, 1], np.array([1, -1]), "-1 bytes"),
        ([0, -1], [0, 1], 1, "-1 is out of range"),
        ([0, 1], [0], 1, "they have 2, 1"),
        ([0, 1], [0, 1], [1], "they have 2, 2 and 1"),
        (0, 0, 1, "an entry for each piece"),
        (np.zeros(2), [0, 1], 1, "not float64"),
        (np.zeros(2, bool), [0, 1], 1, "not bool"),
        (np.zeros(2, ">i8"), [0, 1], 1, "native integers"),
        (np.zeros((2, 1), int), [0, 1], 1, "one dimension"),
        (np.arange(4)[::2], [0, 1], 1, "contiguous"),
        (range(2**24 + 1), [0], 1, "at most"),
    ],
)
def test_a_wrong_list_moves_nothing(pair, local, remote, lengths, text):
    memory = pair.ctx_b.alloc(8, put=True)
    with pytest.raises(verbena.Error, match=text):
        pair.a.put_list(b"abcdefgh", memory.key, local, remote, lengths)
    pair.a.flush()
    assert memory[:] == bytes(8)


def test_the_key_of_dropped_memory_stops_working(pair):
    target = bytearray(8)
    key = pair.ctx_b.register(target, put=True).key
    with pytest.raises(verbena.Error):
        pair.a.put(b"x", key)
        pair.a.flush()
    assert target == bytes(8)


def test_shared_contexts_use_the_same_memory(open_context, connect):
    first = open_context()
    memory = first.alloc(8, put=True)
    pair = connect(open_context(), open_context(share=first))
    first.close()
    pair.a.put(b"shared", memory.key)
    pair.a.flush()
    assert memory[:6] == b"shared"
    pair.ctx_b.close()
    assert memory.closed
