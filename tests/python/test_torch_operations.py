"""Each operation of torch.distributed, against known values."""

import functools

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch_jobs import on_ranks, same

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")

INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
COMPLEX = [torch.complex64, torch.complex128]


def values(rank: int, *shape: int) -> torch.Tensor:
    count = torch.Size(shape).numel()
    return torch.arange(count, dtype=torch.float32).reshape(shape) + 1000 * rank


def strided(tensor: torch.Tensor) -> torch.Tensor:
    """The same values, in every second place of their memory."""
    return torch.stack([tensor, tensor], dim=-1)[..., 0]


@on_ranks(3)
def test_every_reduction_of_every_dtype(rank: int) -> None:
    inputs = torch.tensor([[1, 0, 5, 3, 0], [2, 0, 3, 3, 1], [6, 0, 4, 7, 0]])
    real = [*INTEGERS, *FLOATS, torch.bool]
    for op, combine, dtypes in [
        (ReduceOp.SUM, torch.add, real + COMPLEX),
        (ReduceOp.PRODUCT, torch.mul, real),
        (ReduceOp.MIN, torch.minimum, real),
        (ReduceOp.MAX, torch.maximum, real),
        (ReduceOp.BAND, torch.bitwise_and, [*INTEGERS, torch.bool]),
        (ReduceOp.BOR, torch.bitwise_or, [*INTEGERS, torch.bool]),
        (ReduceOp.BXOR, torch.bitwise_xor, [*INTEGERS, torch.bool]),
    ]:
        for dtype in dtypes:
            typed = (inputs * (1 + 2j) if dtype in COMPLEX else inputs).to(dtype)
            expected = functools.reduce(combine, typed)
            everywhere, at_root = typed[rank].clone(), typed[rank].clone()
            dist.all_reduce(everywhere, op)
            same(everywhere, expected)
            dist.reduce(at_root, 1, op)
            same(at_root, expected if rank == 1 else typed[rank])


@on_ranks(3)
def test_an_average_does_not_overflow_a_narrow_type(rank: int) -> None:
    for dtype, inputs, expected in [
        (torch.float32, [1, 2, 4.5], 2.5),
        (torch.bfloat16, [1, 2, 6], 3),
        (torch.float16, [49152, 49152, 24576], 40960),
        (torch.int8, [-100, -100, -102], -100),
        (torch.complex64, [1j, 2j, 3], 1 + 1j),
    ]:
        tensor = torch.tensor(inputs[rank], dtype=dtype)
        piece, at_root = torch.empty(1, dtype=dtype), tensor.clone()
        dist.reduce_scatter_tensor(piece, tensor.repeat(3), ReduceOp.AVG)
        same(piece, [expected])
        dist.reduce(at_root, 2, ReduceOp.AVG)
        same(at_root, expected if rank == 2 else inputs[rank])
        dist.all_reduce(tensor, ReduceOp.AVG)
        same(tensor, expected)


@on_ranks(3)
def test_collectives_of_any_size_and_layout(rank: int) -> None:
    for shape in [(), (0,), (1, 1), (5, 3), (100_003,)]:
        for view in torch.clone, strided:
            check_collectives(rank, shape, view)


def check_collectives(rank, shape, view) -> None:
    every = torch.stack([values(source, *shape) for source in range(3)])
    own = view(every[rank])

    def room(*count: int) -> torch.Tensor:
        return view(torch.full((*count, *shape), -1.0))

    def rooms() -> list[torch.Tensor]:
        return [room() for _ in range(3)]

    dist.broadcast(out := view(own), 2)
    same(out, every[2])
    dist.all_reduce(out := view(own))
    same(out, every.sum(0))
    dist.all_gather(outs := rooms(), own)
    same(torch.stack(outs), every)
    dist.all_gather_into_tensor(out := room(3), own)
    same(out, every)
    dist.gather(own, outs := rooms() if rank == 1 else None, 1)
    if outs:
        same(torch.stack(outs), every)
    dist.scatter(out := room(), list(map(view, every)) if rank == 2 else None, 2)
    same(out, every[rank])
    dist.reduce_scatter(out := room(), list(map(view, every + rank)))
    same(out, 3 * every[rank] + 3)
    dist.reduce_scatter_tensor(out := room(), view(every + rank), ReduceOp.MAX)
    same(out, every[rank] + 2)
    transposed = torch.stack([every[rank] + source for source in range(3)])
    dist.all_to_all(outs := rooms(), list(map(view, every + rank)))
    same(torch.stack(outs), transposed)
    dist.all_to_all_single(out := room(3), view(every + rank))
    same(out, transposed)
    sent = dist.isend(own, (rank + 1) % 3)
    dist.recv(out := room(), (rank - 1) % 3)
    sent.wait()
    same(out, every[rank - 1])
    same(own, every[rank])


@on_ranks(3)
def test_pieces_of_uneven_sizes(rank: int) -> None:
    outs = [torch.zeros(source, 2) for source in range(3)]
    outs[rank] += values(rank, rank, 2)
    dist.all_gather(outs, outs[rank])
    for source, out in enumerate(outs):
        same(out, values(source, source, 2))

    rows = [[0, 2, 1], [3, 0, 0], [1, 1, 4]]  # by sender, then by receiver
    arriving = [of_sender[rank] for of_sender in rows]
    out = strided(torch.zeros(sum(arriving), 2))
    dist.all_to_all_single(out, values(rank, sum(rows[rank]), 2), arriving, rows[rank])
    same(out, torch.cat([values(i, sum(row), 2).split(row)[rank] for i, row in enumerate(rows)]))


@on_ranks(2)
def test_a_piece_may_lie_in_its_whole(rank: int) -> None:
    whole = values(rank, 2, 3)
    dist.all_gather_into_tensor(whole, whole[rank])
    same(whole, [[0, 1, 2], [1003, 1004, 1005]])
    dist.reduce_scatter_tensor(whole[rank], whole)
    same(whole[rank], [[0, 2, 4], [2006, 2008, 2010]][rank])


@on_ranks(3)
def test_an_output_may_overwrite_the_input(rank: int) -> None:
    count = 100_000
    every = torch.stack([values(0, 3, count) + 1e6 * source for source in range(3)])
    for exchange in [
        lambda both: dist.all_to_all_single(both, both),
        lambda both: dist.all_to_all_single(both, both, [1] * 3, [1] * 3),
        lambda both: dist.all_to_all(list(both), list(both)),
    ]:
        exchange(both := every[rank].clone())
        same(both, every[:, rank])
    both = every[rank].clone()
    dist.all_gather_into_tensor(both, both.view(-1)[7 : 7 + count])
    same(both, every.view(3, -1)[:, 7 : 7 + count])
    opts = dist.GatherOptions()
    opts.rootRank = 1
    dist.group.WORLD.gather_single(both := every[rank].clone(), both[0], opts).wait()
    same(both, every[:, 0] if rank == 1 else every[rank])


@on_ranks(2)
def test_views_that_hide_their_values_from_memory(rank: int) -> None:
    number = torch.tensor([1 + 2j]) * (rank + 1)
    dist.reduce(conjugate := number.clone().conj(), 0)
    same(conjugate.resolve_conj(), [[3 - 6j, 2 - 4j][rank]])
    negated = number.clone().conj().imag
    assert negated.is_neg() and negated.is_contiguous()
    dist.all_reduce(tensor := negated if rank else torch.tensor([10.0]))
    same(tensor.resolve_neg(), [6])

    image = values(rank, 2, 3, 4, 5)
    dist.broadcast(tensor := image.to(memory_format=torch.channels_last) if rank else image, 0)
    same(tensor, values(0, 2, 3, 4, 5))
    dist.all_gather_into_tensor(out := torch.zeros(4), torch.tensor(rank + 1.0).expand(2))
    same(out, [1, 1, 2, 2])


@on_ranks(2)
def test_autograd_and_inference_tensors(rank: int) -> None:
    with torch.inference_mode():
        inferred = strided(torch.ones(2, 2))
    for tensor in torch.nn.Parameter(torch.ones(2, 2)), torch.ones(2, 2).t().requires_grad_():
        dist.all_reduce(tensor)
        dist.all_reduce(tensor, ReduceOp.AVG)
        same(tensor.detach(), [[2, 2], [2, 2]])
        assert tensor.is_leaf
    dist.all_reduce(inferred)
    same(inferred, [[2, 2], [2, 2]])


@on_ranks(2)
def test_any_dtype_moves_and_the_tensor_stays_resizable(rank: int) -> None:
    for dtype in *INTEGERS, *FLOATS, *COMPLEX, torch.bool:
        expected = torch.tensor([3, 0, 1]).to(dtype)
        dist.scatter(tensor := torch.zeros_like(expected), None if rank else [expected] * 2)
        same(tensor, expected)
        tensor.resize_(1000)


@on_ranks(2)
def test_coalesced_and_object_collectives(rank: int) -> None:
    tensors = [values(rank, 2), strided(values(rank, 3))]
    outs = [[torch.zeros(2), torch.zeros(3)] for _ in range(2)]
    dist.all_gather_coalesced(outs, tensors)
    same(torch.cat(outs[0] + outs[1]), [0, 1, 0, 1, 2, 1000, 1001, 1000, 1001, 1002])
    dist.all_reduce_coalesced(tensors, ReduceOp.AVG, async_op=True).wait()
    same(torch.cat(tensors), [500, 501, 500, 501, 502])

    objects = [{"rank": 0}, "x" * 70_000]
    dist.all_gather_object(found := [None, None], objects[rank])
    assert found == objects
    dist.gather_object(objects[rank], found := [None, None] if rank else None, 1)
    assert found == (objects if rank else None)
    dist.broadcast_object_list(found := objects if rank else [None, None], 1)
    assert found == objects
    dist.scatter_object_list(found := [None], objects, 0)
    assert found == [objects[rank]]


@on_ranks(3)
def test_messages_match_by_source_and_tag(rank: int) -> None:
    if rank:
        for work in [dist.isend(torch.tensor([rank, tag]), 0, tag=tag) for tag in (7, 8, 9)]:
            work.wait()
    else:
        out = torch.zeros(2, dtype=torch.int64)
        for source, tag in (2, 9), (1, 8), (1, 9), (2, 8):
            assert dist.recv(out, source, tag=tag) == source
            same(out, [source, tag])
        sources = {dist.recv(out, tag=7): int(out[0]) for _ in range(2)}
        assert sources == {1: 1, 2: 2}

    out = torch.zeros(300_000)
    send = dist.P2POp(dist.isend, values(rank, 300_000), (rank + 1) % 3)
    for work in dist.batch_isend_irecv([send, dist.P2POp(dist.irecv, out, (rank - 1) % 3)]):
        work.wait()
    same(out, values((rank - 1) % 3, 300_000))


@on_ranks(2)
def test_many_operations_may_be_open(rank: int) -> None:
    tensors, outs = torch.ones(1500, 1), torch.zeros(1500, 1)
    if rank:
        dist.recv(torch.zeros(1), 0, tag=1)
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    if not rank:
        dist.send(torch.zeros(1), 1, tag=1)
    works[-1].wait()
    works = [dist.isend(tensor, 1 - rank) for tensor in tensors]
    for work in works + [dist.irecv(out, 1 - rank) for out in outs]:
        work.wait()
    same(outs, torch.full((1500, 1), 2))


@on_ranks(2)
def test_bad_arguments_are_refused_and_the_group_goes_on(rank: int) -> None:
    two, six = torch.ones(2), torch.ones(6)
    quantized = torch.quantize_per_tensor(two, 1.0, 0, torch.qint8)
    for text, call in [
        ("sparse", lambda: dist.all_reduce(two.to_sparse())),
        ("quantized", lambda: dist.broadcast(quantized, 0)),
        ("on meta", lambda: dist.send(two.to("meta"), 1 - rank)),
        ("on meta", lambda: dist.all_gather([two, two.to("meta")], two)),
        ("BAND for torch.float32; .* SUM", lambda: dist.all_reduce(two, ReduceOp.BAND)),
        ("AVG for torch.bool", lambda: dist.all_reduce(two.bool(), ReduceOp.AVG)),
        ("PRODUCT for torch.complex64", lambda: dist.reduce(two * 1j, 0, ReduceOp.PRODUCT)),
        ("expanded", lambda: dist.all_reduce(torch.ones(1).expand(2))),
        ("each of 2 ranks", lambda: dist.all_gather([two], two)),
        (r"needs \(2, 3\)", lambda: dist.all_gather([six.view(3, 2)] * 2, six.view(2, 3))),
        (r"needs \(2,\)", lambda: dist.all_gather([six, six], two)),
        (r"needs \(2,\)", lambda: dist.reduce_scatter(two, [two, six])),
        ("hold 2 tensors", lambda: dist.all_gather_into_tensor(six, two)),
        ("hold 2 tensors", lambda: dist.reduce_scatter_tensor(two, six)),
        ("hold 2 tensors", lambda: dist.all_to_all_single(six, two)),
        ("torch.int32", lambda: dist.all_gather_into_tensor(torch.ones(4).int(), two)),
        ("equal parts", lambda: dist.all_to_all_single(torch.ones(3, 2), torch.ones(3, 2))),
        (r"split into \[1, 2\]", lambda: dist.all_to_all_single(two, six, [1, 1], [1, 2])),
        ("sparse", lambda: dist.all_reduce_coalesced([two, two.to_sparse()])),
    ]:
        with pytest.raises(ValueError, match=text):
            call()
    dist.all_reduce(two)
    same(two, [2, 2])


@on_ranks(2)
def test_ranks_that_disagree_get_an_error(rank: int) -> None:
    for tag, count in enumerate([2, 4]):
        if rank:
            dist.send(torch.ones(3), 0, tag=tag)
        else:
            with pytest.raises(RuntimeError, match="12 bytes"):
                dist.recv(torch.ones(count), 1, tag=tag)
    for tensor in torch.ones(2 + rank), torch.ones(2, dtype=[torch.int32, torch.float32][rank]):
        group = dist.new_group()
        with pytest.raises(RuntimeError, match="same collective calls"):
            dist.all_reduce(tensor, group=group)
        dist.barrier()
