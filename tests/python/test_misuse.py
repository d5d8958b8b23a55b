"""Wrong arguments and wrong lifetimes raise, and never crash."""

import copy
import gc
import inspect
import random
import sys
import weakref

import numpy as np
import pytest

import verbena


class Tensor:
    """Offers an array by DLPack alone."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (np.arange(8)[::2], "contiguous"),
        (np.arange(8)[::-1], "contiguous"),
        (np.zeros((2, 3)).T, "contiguous"),
        (memoryview(bytearray(8))[::2], "contiguous"),
        (Tensor(np.zeros((2, 3)).T), "contiguous"),
        (np.array([1, "x"], object), "Python objects"),
        (np.zeros(2, [("a", "i4"), ("b", "O")]), "Python objects"),
        (np.zeros(2, "datetime64[s]"), "uint8"),
    ],
)
def test_an_unsuitable_array_is_refused(pair, data, text):
    for call in (pair.a.send, pair.a.send_async, pair.a.recv_into, pair.ctx_a.register):
        with pytest.raises(verbena.ArgumentError, match=text) as caught:
            call(data)
        assert caught.value.id == "buffer"


def test_nothing_read_only_is_written(pair):
    key = (memory := pair.ctx_b.alloc(8, get=True)).key
    frozen = np.zeros(1)
    frozen.flags.writeable = False
    for buffer in (bytes(8), frozen, pair.ctx_a.register(bytes(8))):
        for call in (
            pair.a.recv_into,
            lambda buffer: pair.a.get(buffer, key),
            lambda buffer: pair.a.get_list(buffer, key, [0], [0], 8),
            lambda buffer: pair.ctx_a.register(buffer, put=True),
            lambda buffer: pair.ctx_a.register(buffer, atomic=True),
        ):
            with pytest.raises(verbena.ArgumentError, match="read-only"):
                call(buffer)
    memory.close()


def test_tensors_go_by_dlpack_and_are_released(pair):
    source, room = np.arange(12.0).reshape(3, 4)[1:], np.zeros(8)
    counts = sys.getrefcount(source), sys.getrefcount(room)
    pair.a.send(Tensor(source))
    assert pair.b.recv_into_async(Tensor(room)).wait() == 64
    assert room.tolist() == list(range(4, 12))
    assert (sys.getrefcount(source), sys.getrefcount(room)) == counts

    pair.a.send(capsule := source.__dlpack__())
    with pytest.raises(verbena.ArgumentError, match="used once"):
        pair.a.send(capsule)


def test_wrong_arguments_are_named(pair):
    with pytest.raises(TypeError, match="encoded"):
        pair.a.send("text")
    with pytest.raises(TypeError, match="not list"):
        pair.a.send([1, 2])
    with pytest.raises(TypeError, match="wait"):
        pair.a.recv_async(timeout=1)
    with pytest.raises(TypeError, match="colour"):
        verbena.open(colour=1)
    with pytest.raises(ValueError, match="pigeon"):
        verbena.open(transports="pigeon")
    for wrong in ({"tag": -1}, {"tag": 2**64}, {"timeout": -1}, {"timeout": float("nan")}):
        with pytest.raises(verbena.ArgumentError):
            pair.a.send(b"", **wrong)
    with pytest.raises(verbena.ArgumentError, match="out of range"):
        verbena.open(timeout_ms=2**32)


def test_handles_cannot_be_made_or_copied(ctx):
    class Derived(verbena.Handle):
        pass

    for make in (verbena.Endpoint, verbena.Request, Derived, lambda: object.__new__(Derived)):
        with pytest.raises(TypeError):
            make()
    with pytest.raises(TypeError):
        copy.copy(ctx)


def test_a_buffer_in_flight_cannot_be_resized(pair):
    room, array = bytearray(8), np.zeros(1)
    requests = [pair.b.recv_into_async(room), pair.b.recv_into_async(array)]
    with pytest.raises(BufferError):
        room.extend(bytes(100_000))
    with pytest.raises(ValueError, match="resize"):
        array.resize(100_000)
    for request in requests:
        pair.a.send(b"8 bytes!")
        request.wait()
    room.extend(b" and more")
    assert room == b"8 bytes! and more"


def test_a_dropped_request_keeps_its_buffer_until_it_ends(pair):
    array = np.arange(1_000_000)
    is_alive = weakref.ref(array)
    pair.a.send_async(array)
    del array
    gc.collect()
    assert is_alive() is not None
    assert np.array_equal(np.frombuffer(pair.b.recv(), int), np.arange(1_000_000))
    pair.a.flush_async().wait()
    assert is_alive() is None


def test_registered_memory_cannot_be_resized_until_it_is_closed(ctx):
    buffer = bytearray(8)
    with ctx.register(buffer), pytest.raises(BufferError):
        buffer.clear()
    buffer.clear()


def test_memory_in_use_stays_open(pair):
    room = bytearray(8)
    before = pair.b.recv_into_async(room)
    memory = pair.ctx_b.register(room)
    with pytest.raises(verbena.BusyError):
        memory.close()
    assert not memory.closed
    del memory
    pair.a.send(b"8 bytes!")
    assert before.wait() == 8
    room.clear()  # The dropped region went with the operation.


@pytest.mark.parametrize("what", ["memory", "context"])
def test_views_outlive_their_memory(ctx, what):
    memory = ctx.alloc(1 << 20)
    views = np.frombuffer(memory, "uint8"), np.ndarray(1 << 20, "uint8", memory), memory[:]
    views[0][-1] = 7
    (memory if what == "memory" else ctx).close()
    with pytest.raises(verbena.ArgumentError, match="closed"):
        memory[0]
    del memory
    assert [view[-1] for view in views] == [7, 7, 7]


def test_dropped_memory_is_returned(ctx):
    def mapped():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * 4096

    before = mapped()
    for _ in range(64):
        np.frombuffer(ctx.alloc(1 << 20), "uint8")[:] = 1
    assert mapped() - before < 32 << 20


def public_methods(handle):
    names = inspect.getmembers(type(handle), inspect.ismethoddescriptor)
    return [getattr(handle, name) for name, _ in names if not name.startswith("_")]


def test_every_method_of_a_closed_handle_raises(job, pair):
    key = pair.ctx_b.alloc(8, put=True).key
    values = {"key": key, "target": "localhost", "group": "239.1.1.1", "local": [0], "remote": [0]}
    group = job(1, lambda group: group)[0]
    handles = [pair.ctx_a, pair.a, pair.ctx_a.listen(":0"), group, group.ep(0)]
    pair.ctx_a.close()
    group.close()
    for handle in handles:
        assert handle.closed
        for method in public_methods(handle):
            if method.__name__ in ("close", "close_async", "abort", "register_device"):
                continue
            if method.__name__.startswith("all_to_all_varying"):
                arguments = [[None], [None]]
            else:
                arguments = [
                    values.get(name, np.zeros(1) if name in ("data", "out", "buffer") else 1)
                    for name, parameter in inspect.signature(method).parameters.items()
                    if parameter.default is parameter.empty
                ]
            with pytest.raises(verbena.ArgumentError, match="closed"):
                method(*arguments)
        handle.close()


def test_an_argument_may_close_the_handle(pair):
    class Closing:
        def __index__(self):
            pair.ctx_a.close()
            return 0

    memory = pair.ctx_a.alloc(8)
    with pytest.raises(verbena.ArgumentError, match="closed"):
        pair.a.put_list(memory, (target := pair.ctx_b.alloc(8, put=True)).key, [Closing()], [0], 8)
    assert target[:] == bytes(8)


def test_open_requests_end_with_their_handle(pair):
    room = bytearray(8)
    on_endpoint, on_context = pair.a.recv_into_async(room), pair.b.recv_async(tag=1)
    pair.ctx_b.close()
    pair.a.close()
    room.clear()
    with pytest.raises(verbena.CancelledError, match="context was closed"):
        on_context.wait()
    with pytest.raises((verbena.CancelledError, verbena.ClosedError)):
        on_endpoint.wait()


@pytest.mark.parametrize("seed", range(3))
def test_random_arguments_only_raise(job, pair, seed):
    choose = random.Random(seed).choice
    memory, group = pair.ctx_b.alloc(64, put=True, get=True, atomic=True), job(1, lambda g: g)[0]
    values = [None, 0, 1, -1, 8, 2**70, 1.5, "sum", b"", b"bytes", bytearray(8), [], [0], [None]]
    values += [memory, memory.key, memory.key, np.zeros(1), np.zeros(1, int), pair.a, object()]
    methods = [m for h in (pair.a, group) for m in public_methods(h) if "_async" in m.__name__]
    methods = [method for method in methods if "close" not in method.__name__]
    started = 0
    for _ in range(3000):
        try:
            choose(methods)(*(choose(values) for _ in range(choose(range(6))))).cancel()
            started += 1
        except (TypeError, verbena.Error):
            pass
    assert started > 50


def test_the_endpoint_of_a_closed_group_is_closed_already(job):
    (group,) = job(1, lambda group: group)
    endpoint = group.ep(0)
    group.close()
    assert endpoint.close_async().done()


def test_flush_frees_the_buffers_of_dropped_requests(pair):
    data = bytearray(8)
    pair.a.send_async(data)
    pair.a.flush()
    data.clear()
    assert pair.b.recv() == bytes(8)


def test_errors_name_what_python_has(job, pair):
    memory, array = pair.ctx_b.alloc(8), np.ones(3)
    (group,) = job(1, lambda group: group)
    for call, text in (
        (lambda: pair.a.put(b"x", memory.key), "with put=True"),
        (lambda: pair.a.put(b"x", memory.key[:-1]), "that Memory.key gives"),
        (lambda: pair.ctx_a.join(all_gather=list), "needs `rank` and `size`"),
        (lambda: group.all_reduce(array[1:], out=array[:2]), " of all_reduce"),
        (lambda: group.all_reduce(array, "xor"), "xor"),
    ):
        with pytest.raises(verbena.Error, match=text) as caught:
            call()
        assert "vb_" not in str(caught.value).lower()


def test_handles_describe_themselves(job, pair):
    ctx = pair.ctx_a
    listener, memory, request = ctx.listen(":0"), ctx.alloc(10), pair.a.recv_async()
    assert repr(listener) == f"<verbena.Listener on port {listener.port}>"
    assert repr(memory).startswith("<verbena.Memory of 10 bytes")
    assert repr(request).startswith("<verbena.Request pending, of <verbena.Endpoint to localhost:")
    assert job(1, repr) == ["<verbena.Group rank 0 of 1>"]
    assert "shm" in repr(ctx)
    ctx.close()
    assert repr(request) == "<verbena.Request cancelled, of <verbena.Endpoint closed>>"


def test_handles_take_weak_references():
    ctx = verbena.open()
    handles = weakref.WeakSet(kept := [ctx, ctx.listen(":0"), ctx.alloc(1)])
    assert len(handles) == 3
    del ctx, kept
    assert not handles
