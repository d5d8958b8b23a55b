"""Device memory, on node-a of the topology `gpus`. Any touch of it by the processor would crash."""

import asyncio
import ctypes
import gc
import mmap
import os
import pathlib
import re
import weakref

import numpy as np
import pytest

import verbena

PAGE = pathlib.Path(__file__).parents[2] / "docs" / "device-memory.md"
GPU = "fab0:94:00.0"
DL_CUDA = 2

libc = ctypes.CDLL(None)  # Not every Python has os.memfd_create().
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor:
    """Claims to be on a GPU. `seen` is the same bytes where the test can use them."""

    def __init__(self, hidden, seen, dmabuf):
        self.hidden, self.seen, self.dmabuf = hidden, seen, dmabuf
        self.address = hidden.ctypes.data

    def __getitem__(self, index):
        return Tensor(self.hidden[index], self.seen[index], self.dmabuf)

    def __dlpack__(self, **options):
        capsule = self.hidden.__dlpack__()
        device_type = capsule_pointer(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
        ctypes.c_int32.from_address(device_type).value = DL_CUDA
        return capsule


@pytest.fixture
def gpu():
    """Makes tensors of so many random bytes."""
    descriptors = []

    def allocate(length):
        descriptors.append(fd := libc.memfd_create(b"gpu", 0))
        os.ftruncate(fd, length)
        hidden, seen = (np.frombuffer(mmap.mmap(fd, length), np.uint8) for _ in range(2))
        seen[:] = np.random.default_rng(len(descriptors)).integers(256, size=length)
        address = ctypes.c_void_p(hidden.ctypes.data)
        assert libc.mprotect(address, ctypes.c_size_t(length), 0) == 0
        return Tensor(hidden, seen, fd)

    yield allocate
    for fd in descriptors:
        os.close(fd)


@pytest.fixture
def pair(open_context):
    ctx_a, ctx_b = open_context(), open_context()
    with ctx_b.listen(":0") as listener:
        yield ctx_a.connect(f"node-a:{listener.port}"), listener.accept(), ctx_a, ctx_b


def test_tensors_and_their_slices_travel_at_every_size(pair, gpu):
    a, b, ctx_a, ctx_b = pair
    source, sink = gpu(300_001), gpu(300_001)
    with (
        ctx_a.register_device(source, dmabuf=source.dmabuf, device=GPU) as by_dmabuf,
        ctx_b.register_device(sink) as by_pointer,
    ):
        assert (by_dmabuf.address, len(by_dmabuf)) == (source.address, 300_001)
        assert (by_dmabuf.cards, by_pointer.cards) == ("mlx5_2", None)
        for length in (0, 1, 65, 40_000, 300_000):
            sent = a.send_async(source[1 : 1 + length])
            assert b.recv_into(sink) == length
            sent.wait()
            assert np.array_equal(sink.seen[:length], source.seen[1 : 1 + length])
        a.send(by_dmabuf[-5:], tag=7)
        assert b.recv(tag=7) == source.seen[-5:].tobytes()
        a.send(b"hello")
        assert b.recv_into(by_pointer[10:20]) == 5
        assert sink.seen[10:15].tobytes() == b"hello"


def test_puts_gets_and_lists_on_a_dmabuf_that_has_no_address(pair, gpu):
    a, _, ctx_a, ctx_b = pair
    own, theirs = gpu(8192), gpu(16384)
    local = ctx_a.register_device(dmabuf=own.dmabuf, length=8192)
    remote = ctx_b.register_device(
        dmabuf=theirs.dmabuf, offset=100, length=16000, get=True, put=True
    )
    a.put(local[:8], remote.key, 3)
    room = bytearray(8)
    a.get(room, remote.key, 3)
    assert room == own.seen[:8].tobytes() == theirs.seen[103:111].tobytes()

    pages = np.arange(64) * 128
    a.get_list(local, remote.key, pages, pages[::-1].copy(), 128)
    assert np.array_equal(own.seen.reshape(64, 128), theirs.seen[100:8292].reshape(64, 128)[::-1])


def test_asyncio_receives_into_a_device(pair, gpu):
    a, b, _, ctx_b = pair
    sink = gpu(8)
    memory = ctx_b.register_device(address=sink.address, length=8)

    async def main():
        return await asyncio.gather(b.recv_into_async(memory), a.send_async(b"12345678"))

    assert asyncio.run(main()) == [8, None]
    assert sink.seen.tobytes() == b"12345678"


def test_a_tensor_lives_while_it_is_registered(ctx, gpu):
    tensor = gpu(8)
    memory, array = ctx.register_device(tensor), weakref.ref(tensor.hidden)
    del tensor
    gc.collect()
    assert array() is not None
    memory.close()
    assert array() is None


def test_misuse_raises(pair, gpu):
    a, b, ctx_a, _ = pair
    tensor = gpu(4096)
    for call in (a.send, a.recv_into, ctx_a.register):
        with pytest.raises(verbena.ArgumentError, match="register_device"):
            call(tensor)
    for arguments, text in [
        ({"tensor": np.zeros(8)}, "host's memory"),
        ({"length": 8}, "takes either"),
        ({"tensor": tensor, "offset": 8}, "takes either"),
        ({"tensor": tensor[::2]}, "contiguous"),
        ({"tensor": tensor, "device": "cuda:0"}, "not a PCI address"),
        ({"tensor": tensor[8:], "dmabuf": tensor.dmabuf}, "into a page"),
    ]:
        with pytest.raises(verbena.ArgumentError, match=text):
            ctx_a.register_device(**arguments)

    memory = ctx_a.register_device(tensor[:2048], put=True)
    view = memory[:16]
    for touch in (memoryview, lambda m: m[0]):
        with pytest.raises(TypeError):
            touch(memory)
    with pytest.raises(verbena.ArgumentError, match="register_device"):
        a.send(tensor)
    with pytest.raises((TypeError, verbena.ArgumentError)):
        a.put(b"x", view)
    with pytest.raises((TypeError, verbena.ArgumentError)):
        a.put_list(bytes(8), memory.key, view, [0, 0], 1)
    request = a.recv_into_async(view)
    with pytest.raises(verbena.BusyError):
        memory.close()
    b.send(b"x")
    assert request.wait() == 1
    memory.close()
    for data in (memory, view, tensor[:16]):
        with pytest.raises(verbena.Error):
            a.send(data)


def test_a_collective_call_is_refused_and_the_group_goes_on(open_context, gpu):
    ctx, tensor = open_context(), gpu(8)
    group = ctx.join(rank=0, size=1, key="key", all_gather=lambda own: [own])
    with ctx.register_device(tensor):
        for call in (group.broadcast, group.all_reduce):
            with pytest.raises(verbena.UnsupportedError, match="host memory") as caught:
                call(tensor)
            assert caught.value.id == "device-memory"
    group.barrier()


def test_the_manual_s_example_runs(pair, gpu):
    a, b, ctx_a, _ = pair
    cache = gpu(8192)
    (code,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    exec(code, {"ctx": ctx_a, "ep": a, "cache": cache, "fd": cache.dmabuf, "pci_address": GPU})
    assert b.recv() == cache.seen[:1024].tobytes()
    assert b.recv() == cache.seen[4096:].tobytes()
