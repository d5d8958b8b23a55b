"""DistributedDataParallel and its relatives, each against the same training over Gloo."""

import copy
import os
import signal
import tempfile
from collections.abc import Callable

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.nn.parallel import DistributedDataParallel
from torch_jobs import IS_PYTORCH_2, on_ranks, same

if IS_PYTORCH_2:
    import torch._dynamo  # Each rank would import it otherwise.
    from torch.distributed import checkpoint
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 64), nn.BatchNorm1d(64), nn.Linear(64, 64))
        self.extra = nn.Linear(64, 64)

    def forward(self, x: torch.Tensor, uses_extra: bool = True) -> torch.Tensor:
        x = self.layers(x)
        return self.extra(x) if uses_extra else x


def train(
    model: nn.Module, steps: int = 4, uses_extra: Callable[[int], bool] | None = None
) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(steps):
        optimizer.zero_grad()
        model(torch.rand(4, 8), not uses_extra or uses_extra(step)).square().mean().backward()
        optimizer.step()


def compare_with_gloo(run: Callable[[DistributedDataParallel], None], **options: object) -> None:
    weights = []
    for group in dist.group.WORLD, dist.new_group(backend="gloo"):
        torch.manual_seed(dist.get_rank())
        run(model := DistributedDataParallel(Network(), process_group=group, **options))
        weights.append(model.state_dict())
    for name, expected in weights[1].items():
        same(weights[0][name], expected)


@on_ranks(2)
def test_ddp_with_many_buckets_and_its_options(rank: int) -> None:
    for options in {}, {"gradient_as_bucket_view": True}, {"static_graph": True}:
        compare_with_gloo(train, bucket_cap_mb=0.001, **options)
    compare_with_gloo(
        lambda model: train(model, uses_extra=lambda step: step % 3 == rank),
        bucket_cap_mb=0.001,
        find_unused_parameters=True,
    )


@on_ranks(2)
def test_ddp_with_uneven_inputs(rank: int) -> None:
    def run(model: DistributedDataParallel) -> None:
        with model.join():
            train(model, 2 + 2 * rank)

    compare_with_gloo(run)


@on_ranks(2)
def test_ddp_with_communication_hooks(rank: int) -> None:
    def compressed(model: DistributedDataParallel) -> None:
        model.register_comm_hook(model.process_group, default_hooks.fp16_compress_hook)
        train(model)

    def power_sgd(model: DistributedDataParallel) -> None:
        state = powerSGD_hook.PowerSGDState(model.process_group, start_powerSGD_iter=2)
        model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
        train(model)

    compare_with_gloo(compressed, bucket_cap_mb=0.001)
    compare_with_gloo(power_sgd)


@on_ranks(2)
def test_an_exception_in_a_hook_fails_the_backward_pass_only(rank: int) -> None:
    def hook(state, bucket):
        return dist.all_reduce(bucket.buffer(), async_op=True).get_future().then(lambda _: 1 / 0)

    model = DistributedDataParallel(Network())
    model.register_comm_hook(None, hook)
    with pytest.raises(RuntimeError, match="division by zero"):
        train(model, 1)
    dist.barrier()


@on_ranks(2)
def test_the_backward_pass_does_not_wait_for_a_bucket(rank: int) -> None:
    """Rank 1 begins its backward pass only once rank 0 has reached its first layer."""
    model = DistributedDataParallel(Network(), bucket_cap_mb=0.001)
    train(model, 2)  # The buckets are formed after the first step.
    loss = model(torch.rand(4, 8)).sum()
    if rank:
        dist.recv(torch.zeros(1), 0)
    else:
        model.module.layers[0].weight.register_hook(lambda _: dist.send(torch.zeros(1), 1))
    loss.backward()
    gradient = model.module.extra.weight.grad
    dist.all_gather(both := [torch.empty_like(gradient) for _ in range(2)], gradient)
    same(*both)


@on_ranks(2, killed=1)
def test_a_dead_rank_fails_the_backward_pass(rank: int) -> None:
    model = DistributedDataParallel(Network(), broadcast_buffers=False)
    train(model, 2)
    dist.barrier()
    if rank:
        dist.recv(torch.zeros(1), 0)
        os.kill(os.getpid(), signal.SIGKILL)
    dist.send(torch.zeros(1), 1)
    with pytest.raises(RuntimeError, match="rank 1 died"):
        train(model, 1)


if IS_PYTORCH_2:  # PyTorch 1 has none of these.

    @on_ranks(2)
    def test_the_coalescing_manager_and_narrow_floats(rank: int) -> None:
        pieces = [torch.tensor([rank + 1.0]), torch.tensor([rank + 3.0]).to(torch.float8_e4m3fn)]
        wholes = [torch.zeros(2, dtype=piece.dtype) for piece in pieces]
        with dist._coalescing_manager():
            for whole, piece in zip(wholes, pieces, strict=True):
                dist.all_gather_into_tensor(whole, piece)
        same(torch.cat([whole.float() for whole in wholes]), [1, 2, 3, 4])
        with pytest.raises(ValueError, match="SUM for torch.float8_e4m3fn"):
            dist.all_reduce(pieces[1])

    @on_ranks(2)
    def test_a_checkpoint_is_saved_in_the_background(rank: int) -> None:
        with tempfile.TemporaryDirectory() as own:
            dist.broadcast_object_list(folders := [own])
            checkpoint.async_save({"weights": torch.ones(3)}, checkpoint_id=folders[0]).result()
            checkpoint.load(loaded := {"weights": torch.zeros(3)}, checkpoint_id=folders[0])
            same(loaded["weights"], [1, 1, 1])
            dist.barrier()

    @on_ranks(4)
    def test_dtensor_on_a_mesh(rank: int) -> None:
        mesh = init_device_mesh("cpu", (2, 2))
        matrix = torch.arange(16.0).reshape(4, 4)
        left = distribute_tensor(matrix, mesh, [Shard(0), Shard(1)])
        right = distribute_tensor(matrix, mesh, [Replicate(), Shard(0)])
        product = left @ right
        same(product.full_tensor(), matrix @ matrix)
        same(product.redistribute(mesh, [Shard(1), Shard(0)]).full_tensor(), matrix @ matrix)

    @on_ranks(2)
    def test_fully_shard_trains_as_ddp_does(rank: int) -> None:
        torch.manual_seed(0)
        sharded = Network()
        replicated = DistributedDataParallel(copy.deepcopy(sharded), broadcast_buffers=False)
        mesh = init_device_mesh("cpu", (2,))
        fully_shard(sharded.layers, mesh=mesh)
        fully_shard(sharded, mesh=mesh)
        for model in sharded, replicated:
            torch.manual_seed(rank)
            train(model)
        for shard, whole in zip(sharded.parameters(), replicated.parameters(), strict=True):
            torch.testing.assert_close(shard.full_tensor(), whole)
