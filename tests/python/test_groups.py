"""Jobs, collectives and reductions."""

import ctypes
import mmap

import numpy as np
import pytest

import verbena

LIBC = ctypes.CDLL(None)


def each_way(group, name):
    """The blocking method, and its twin with a wait."""
    yield getattr(group, name)
    yield lambda *args, **keywords: getattr(group, name + "_async")(*args, **keywords).wait()


def read_only(array):
    """A copy in pages that cannot be written, so that writing the same bytes is noticed too."""
    pages = mmap.mmap(-1, array.nbytes)
    pages.write(array.tobytes())
    copy = np.frombuffer(pages, array.dtype)
    assert LIBC.mprotect(ctypes.c_void_p(copy.ctypes.data), array.nbytes, mmap.PROT_READ) == 0
    copy.flags.writeable = False
    return copy


@pytest.mark.parametrize("count", [1, 100_001])
def test_collectives_move_each_ranks_piece(job, count):
    whole = np.arange(3 * count, dtype="int32")
    pieces = whole.reshape(3, count)

    def main(group):
        rank, mine = group.rank, read_only(pieces[group.rank])
        for barrier in each_way(group, "barrier"):
            barrier()
        for broadcast in each_way(group, "broadcast"):
            buffer = read_only(whole) if rank == 1 else np.zeros_like(whole)
            broadcast(buffer, root=1)
            assert np.array_equal(buffer, whole)
        for scatter in each_way(group, "scatter"):
            scatter(read_only(whole) if rank == 2 else None, out := np.zeros_like(mine), 2)
            assert np.array_equal(out, mine)
        for gather in each_way(group, "gather"):
            gather(mine, out := np.zeros_like(whole) if rank == 0 else None)
            assert rank or np.array_equal(out, whole)
        for all_gather in each_way(group, "all_gather"):
            all_gather(mine, out := np.zeros_like(whole))
            assert np.array_equal(out, whole)
        for all_to_all in each_way(group, "all_to_all"):
            all_to_all(read_only(whole + rank), out := np.zeros_like(pieces))
            assert np.array_equal(out, [mine + sender for sender in range(3)])
        for all_reduce in each_way(group, "all_reduce"):
            all_reduce(mine, out=(out := np.zeros_like(mine)))
            assert np.array_equal(out, pieces.sum(0))
        for reduce in each_way(group, "reduce"):
            reduce(data := mine.copy() if rank == 1 else mine, "max", 1)
            assert np.array_equal(data, pieces[2] if rank == 1 else mine)
        for reduce_scatter in each_way(group, "reduce_scatter"):
            reduce_scatter(read_only(whole), out := np.zeros_like(mine))
            assert np.array_equal(out, 3 * mine)
        return group.size

    assert job(3, main) == [3, 3, 3]


def test_each_pair_may_exchange_its_own_length(job):
    def main(group):
        data = [bytes([group.rank + 1]) * peer or None for peer in range(3)]
        for exchange in each_way(group, "all_to_all_varying"):
            exchange(data, out := [bytearray(group.rank) for _ in range(3)])
            assert out == [bytes([peer + 1]) * group.rank for peer in range(3)]

    job(3, main)


def test_reductions_take_their_type_from_the_array(job):
    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    ordered = {"sum": np.add, "product": np.multiply, "min": np.minimum, "MAX": np.maximum}
    bitwise = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    cases = [(dtype, op) for dtype in integers for op in ordered | bitwise]
    cases += [(dtype, op) for dtype in ("float16", "float32", "float64") for op in ordered]
    cases += [("complex64", "sum"), ("complex128", "sum")]
    cases += [("bool", op) for op in ordered | bitwise if op != "sum"]
    values = np.array([[-3, 0, 100, 5, 0], [7, 2, 100, 0, 0]])

    def main(group):
        for dtype, op in cases:
            both = (values * (1 + 2j) if "complex" in dtype else values).astype(dtype)
            group.all_reduce(data := both[group.rank].copy(), op)
            assert np.array_equal(data, (ordered | bitwise)[op](*both)), (dtype, op)

    job(2, main)


@pytest.mark.parametrize(
    ("name", "args", "text"),
    [
        ("all_reduce", (bytearray(8),), "plain bytes"),
        ("all_reduce", (memoryview(bytearray(8)),), "plain bytes"),
        ("all_reduce", (np.zeros(2, ">f4"),), "byte order"),
        ("all_reduce", (np.zeros(2, "longdouble"),), "cannot combine"),
        ("all_reduce", (np.zeros(2, "U3"),), "cannot combine"),
        ("all_reduce", (np.zeros(2, bool),), "cannot combine bool"),
        ("all_reduce", (np.zeros(2, complex), "product"), "cannot combine complex128"),
        ("all_reduce", (np.zeros(2), "xor"), "integer type"),
        ("all_reduce", (np.zeros(2), "mean"), "no reduction"),
        ("all_reduce", (np.zeros(4)[::2],), "contiguous"),
        ("all_reduce", (np.broadcast_to(1.0, 1),), "read-only"),
        ("reduce_scatter", (np.zeros(4), np.zeros(2, "int64")), "float64 .* int64"),
        ("reduce_scatter", (np.zeros(3), bytearray(12)), "cannot be divided"),
        ("all_gather", (np.zeros(2, "float32"), np.zeros(2)), "float32 .* float64"),
        ("all_gather", (np.zeros(2), np.zeros(3)), "16 bytes .* 24"),
        ("all_to_all", (np.zeros(3), np.zeros(3)), "cannot be divided"),
        ("all_to_all_varying", ([b""], [None, None]), "each of the 2 ranks"),
        ("broadcast", (bytearray(1), 2), "2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_collective_is_refused_and_the_group_goes_on(job, name, args, text):
    def main(group):
        with pytest.raises(verbena.ArgumentError, match=text):
            getattr(group, name)(*args)
        group.barrier()

    job(2, main)


def test_ranks_that_disagree_on_the_type_fail(job):
    def main(group):
        with pytest.raises(verbena.Error, match="rank") as caught:
            group.all_reduce_async(np.zeros(4, ["int32", "float32"][group.rank])).wait()
        assert caught.value.id

    job(2, main)


def test_an_async_collective_can_time_out(job):
    def main(group):
        if group.rank == 0:
            request = group.barrier_async(timeout=0.01)
            assert not request.cancel()
            with pytest.raises(verbena.TimedOutError, match="rank 1"):
                request.wait()

    job(2, main)


def test_ranks_send_to_each_other(job):
    def main(group):
        if group.rank:
            group.send(b"from %d" % group.rank, 0, tag=group.rank + 10)
            group.send_async(b"again", 0).wait()
            group.flush()
            return group.ep(0).recv()
        never = group.recv_async(tag=99)
        assert group.recv(tag=12) == verbena.Message(b"from 2", 12, 2)
        assert group.recv_async(1).wait() == (b"from 1", 11, 1)
        assert group.recv_into(room := bytearray(5), 2) == (5, 0, 2) and room == b"again"
        assert group.recv_into_async(room).wait() == (5, 0, 1)
        never.cancel()
        with pytest.raises(verbena.CancelledError):
            never.wait()
        with pytest.raises(verbena.ArgumentError, match="belongs to its group"):
            group.ep(1).close()
        for rank in (1, 2):
            group.ep(rank).send(b"untagged")
        return None

    assert job(3, main) == [None, b"untagged", b"untagged"]


def test_a_part_outlasts_its_group(job):
    def main(group):
        ep = group.ep(0)
        part = group.split(None if group.rank == 1 else 5, order=-group.rank)
        group.close()
        with pytest.raises(verbena.ArgumentError, match="closed with its group"):
            ep.send(b"")
        if part is None:
            return None
        part.all_reduce(data := np.array([group.rank + 1]))
        return part.rank, part.size, data[0]

    assert job(3, main) == [(1, 2, 4), None, (0, 2, 4)]


def test_ranks_meet_in_a_shared_folder(open_context, in_thread, tmp_path):
    def join(rank):
        return open_context().join(str(tmp_path), rank=rank, size=2, key="secret")

    futures = [in_thread(join, rank) for rank in (0, 1)]
    assert [future.result().rank for future in futures] == [0, 1]


def test_a_failing_all_gather_fails_the_join(ctx):
    with pytest.raises(ZeroDivisionError):
        ctx.join(rank=0, size=2, key="key", all_gather=lambda own: 1 / 0)
    with pytest.raises(verbena.ArgumentError, match="each of the 2 ranks"):
        ctx.join(rank=0, size=2, key="key", all_gather=lambda own: [own, b""])
    with pytest.raises(verbena.ArgumentError, match="together"):
        ctx.join(rank=0)


def test_buffers_may_share_only_the_own_piece(job):
    def main(group):
        whole = np.full(4, group.rank)
        halves = [whole[:2], whole[2:]]
        own, other = halves[group.rank], halves[1 - group.rank]
        for call in (
            lambda: group.all_gather(other, whole),
            lambda: group.all_gather(whole[1:3], whole),
            lambda: group.gather(other, whole, group.rank),
            lambda: group.scatter(whole, other, group.rank),
            lambda: group.all_to_all(whole[:2], whole[1:3]),
            lambda: group.all_to_all_varying(halves, halves),
            lambda: group.all_to_all_varying([bytes(16)] * 2, [own, own]),
        ):
            with pytest.raises(verbena.ArgumentError, match="overlaps"):
                call()
        group.all_gather(own, whole)
        own += 2
        group.all_to_all_varying([own, own], halves)
        return whole.tolist()

    assert job(2, main) == [[2, 2, 3, 3]] * 2
