"""Work and futures, the life of process groups, and failures."""

import os
import signal
import threading
import time
import weakref
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch.multiprocessing.reductions import StorageWeakRef
from torch_jobs import HANG_S, LONG, on_ranks, processes, same, start

import verbena

SHORT = timedelta(milliseconds=50)


def go(rank: int) -> None:
    dist.send(torch.zeros(1), rank, tag=99)


def await_go(rank: int) -> None:
    dist.recv(torch.zeros(1), rank, tag=99)


@on_ranks(2)
def test_work_is_open_until_the_other_rank_comes(rank: int) -> None:
    tensor = torch.full((2, 2), rank + 1.0).t()
    if rank:
        await_go(0)
    work = dist.all_reduce(tensor, ReduceOp.AVG, async_op=True)
    if not rank:
        assert not work.is_completed()
        with pytest.raises(RuntimeError, match="goes on"):
            work.wait(SHORT)
        go(1)
    while not work.is_completed():
        time.sleep(0.001)
    same(tensor, torch.full((2, 2), 1.5))
    assert work.wait() and work.is_success() and work.result()[0] is tensor


@on_ranks(2)
def test_a_barrier_completes_dropped_work_which_then_holds_no_tensor(rank: int) -> None:
    tensor = torch.full((3,), rank + 1.0)
    dist.all_reduce(tensor, ReduceOp.AVG, async_op=True)
    dist.barrier()
    same(tensor, [1.5] * 3)
    gone = weakref.ref(tensor)
    del tensor
    assert gone() is None


@on_ranks(1)
def test_unused_work_of_direct_calls_holds_no_tensor_and_does_not_pile_up(rank: int) -> None:
    works, tensors = weakref.WeakSet(), []
    for _ in range(5000):
        works.add(dist.group.WORLD.allreduce([tensor := torch.ones(1)]))
        tensors.append(weakref.ref(tensor))
    del tensor
    dist.barrier()
    assert not any(tensor() is not None for tensor in tensors)
    assert len(works) < 4500


@on_ranks(2)
def test_an_open_operation_keeps_the_storage_that_its_tensor_gives_up(rank: int) -> None:
    if rank:
        await_go(0)
    work = dist.all_reduce(tensor := torch.ones(1000), async_op=True)
    if not rank:
        storage = StorageWeakRef(getattr(tensor, "untyped_storage", tensor.storage)())
        tensor.data = torch.zeros(1)
        assert not storage.expired()
        go(1)
    work.wait()
    same(tensor, [2] * 1000 if rank else [0])


@on_ranks(2)
def test_futures_complete_by_themselves_and_callbacks_run_in_order(rank: int) -> None:
    if rank:
        await_go(0)
    order, done = [], threading.Event()
    # Nothing matches this one until the others have ended.
    late = dist.irecv(torch.zeros(1), 1 - rank, tag=5).get_future()
    for number in range(20):
        future = dist.all_reduce(torch.tensor(number), async_op=True).get_future()
        future.then(lambda ended: order.append(int(ended.value()[0])))
    future.then(lambda _: done.set())
    if not rank:
        go(1)
    assert done.wait(60)
    assert rank or order == list(range(0, 40, 2))
    dist.send(torch.tensor([7.0]), 1 - rank, tag=5)
    same(late.wait()[0], [7])


@on_ranks(2)
def test_a_callback_may_wait_for_another_collective(rank: int) -> None:
    def again(first: torch.futures.Future) -> torch.Tensor:
        second = dist.all_reduce(first.value()[0], async_op=True).get_future()
        return second.then(lambda ended: ended.value()[0] + 1).wait()

    if rank:
        await_go(0)
    future = dist.all_reduce(torch.ones(1), async_op=True).get_future().then(again)
    if not rank:
        go(1)
    same(future.wait(), [5])


@on_ranks(2)
def test_a_callback_may_start_a_receive_before_its_send(rank: int) -> None:
    def swap(_: torch.futures.Future) -> torch.Tensor:
        received = dist.irecv(torch.zeros(1), 1).get_future()
        go(1)
        return received.wait()[0]

    if rank:
        await_go(0)
        dist.barrier()
        await_go(0)
        dist.send(torch.ones(1), 0)
    else:
        future = dist.barrier(async_op=True).get_future().then(swap)
        go(1)
        same(future.wait(), [1])


@on_ranks(3)
def test_subgroups_have_their_own_ranks_and_order(rank: int) -> None:
    groups = {ranks: dist.new_group(list(ranks)) for ranks in [(1, 2), (0, 2), (1,), (0, 1, 2)]}
    tensors = {ranks: torch.tensor([10**rank]) for ranks in groups if rank in ranks}
    order = list(tensors)[:: -1 if rank == 2 else 1]
    for work in [dist.all_reduce(tensors[of], group=groups[of], async_op=True) for of in order]:
        work.wait()
    for ranks, tensor in tensors.items():
        same(tensor, [sum(10**member for member in ranks)])
    if rank:
        dist.broadcast(tensor := torch.tensor([rank]), 2, groups[1, 2])
        same(tensor, [2])
        if rank == 1:
            assert dist.recv(tensor, group=groups[1, 2]) == 2
        else:
            dist.send(tensor, 1, groups[1, 2])
    dist.destroy_process_group(groups.pop((1, 2)))
    dist.barrier()


def resources() -> tuple[int, int]:
    """The sockets, and Python's threads."""
    return sum(fd.is_socket() for fd in Path("/proc/self/fd").iterdir()), threading.active_count()


def check_sum(rank: int) -> None:
    future = dist.all_reduce(torch.tensor([rank + 1]), async_op=True).get_future()
    same(future.wait()[0], [3])
    dist.destroy_process_group()


def test_every_way_to_start_and_a_new_start_on_a_used_store(tmp_path: Path) -> None:
    def run(rank: int) -> None:
        os.environ.update(MASTER_ADDR="localhost", MASTER_PORT="29400")
        for method in "env://", "tcp://127.0.0.1:29401", f"file://{tmp_path}/store":
            dist.init_process_group("verbena", method, LONG, 2, rank)
            check_sum(rank)
        store = dist.FileStore(f"{tmp_path}/kept")
        before = resources()
        for attempt in range(4):
            time.sleep(0.05 * (attempt % 2 == rank))
            # PyTorch 1 counts the ranks of all attempts in one key, so it cannot do this itself.
            group = verbena.torch.ProcessGroup(store, rank, 2, LONG)
            same(group.allreduce([torch.ones(1)]).get_future().wait()[0], [2])
            del group
            assert resources() == before == (before[0], 1)

    start(2, run)


@pytest.mark.parametrize("lone, text", [(0, "did not come: 1, 2"), (1, "rank 0 did not come")])
def test_missing_ranks_are_named_and_the_next_attempt_works(
    tmp_path: Path, lone: int, text: str
) -> None:
    has_failed = processes.Event()

    def run(rank: int) -> None:
        store = dist.FileStore(f"{tmp_path}/store")
        if rank == lone:
            with pytest.raises(RuntimeError, match=text):
                verbena.torch.ProcessGroup(store, rank, 3, SHORT)
            has_failed.set()
            time.sleep(0.05)  # The others first find what that attempt has left.
        has_failed.wait()
        group = verbena.torch.ProcessGroup(store, rank, 3, LONG)
        same(group.allreduce(torch.ones(1)).result()[0], [3])

    start(3, run)


def test_a_job_key_must_be_the_same_everywhere(tmp_path: Path) -> None:
    def run(rank: int) -> None:
        os.environ["VERBENA_JOB_KEY"] = f"secret of rank {rank}"
        with pytest.raises(RuntimeError, match="VERBENA_JOB_KEY"):
            dist.init_process_group("verbena", f"file://{tmp_path}/store", LONG, 2, rank)

    start(2, run)


@on_ranks(2)
def test_the_groups_timeout_cancels_transfers_and_names_a_late_rank(rank: int) -> None:
    group = dist.new_group(timeout=2 * LONG)
    assert group._timeout == 2 * LONG.total_seconds()
    group.set_timeout(SHORT)  # Forming the group may take longer than that.
    if rank:
        await_go(0)
        dist.isend(torch.ones(1), 0, group).wait(LONG)
        await_go(0)
        return
    with pytest.raises(RuntimeError, match="receive from rank 1 .* timeout of 0.05 s"):
        dist.recv(cancelled := torch.zeros(1), 1, group)
    with pytest.raises(RuntimeError, match="send to rank 1 .* timeout of 0.05 s"):
        dist.send(torch.zeros(4_000_000), 1, group)
    go(1)
    dist.irecv(tensor := torch.zeros(1), 1, group).wait(LONG)
    same(torch.cat([cancelled, tensor]), [0, 1])
    with pytest.raises(RuntimeError, match="rank 1") as failure:
        dist.barrier(group)
    assert failure.value.__cause__.id == "rank-absent"
    go(1)


@on_ranks(2)
def test_long_sends_that_cross_time_out_and_the_group_goes_on(rank: int) -> None:
    group = dist.new_group()
    group.set_timeout(SHORT)
    with pytest.raises(RuntimeError, match="was not matched"):
        dist.send(torch.zeros(1_000_000), 1 - rank, group)
    group.set_timeout(LONG)
    dist.barrier(group)
    dist.send(torch.ones(1), 1 - rank, group)
    dist.recv(tensor := torch.zeros(1), 1 - rank, group)
    same(tensor, [1])


@on_ranks(2)
def test_a_monitored_barrier_names_the_late_rank(rank: int) -> None:
    group = dist.new_group()
    group.monitored_barrier(LONG)
    if rank:
        await_go(0)
        return
    with pytest.raises(RuntimeError, match="rank 1"):
        group.monitored_barrier(SHORT)
    go(1)


@on_ranks(3, killed=2)
def test_a_dead_rank_fails_work_and_futures(rank: int) -> None:
    if rank == 2:
        await_go(0)
        await_go(1)
        os.kill(os.getpid(), signal.SIGKILL)
    work = dist.all_reduce(torch.ones(100_000), async_op=True)
    future = work.get_future()
    receive = dist.irecv(torch.ones(1), 2)
    go(2)
    for wait in future.wait, work.wait, receive.wait, dist.barrier:
        with pytest.raises(RuntimeError, match="rank 2") as failure:
            wait()
        assert "timeout" not in str(failure.value)
    assert work.is_completed() and isinstance(work.exception(), verbena.Error)


@on_ranks(2)
def test_ctrl_c_ends_a_wait_and_the_operation_goes_on(rank: int) -> None:
    if rank:
        await_go(0)
    work = dist.all_reduce(tensor := torch.ones(1), async_op=True)
    if not rank:
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            work.wait()
        go(1)
    work.wait()
    same(tensor, [2])


@on_ranks(2)
def test_leaving_does_not_wait_for_what_the_program_gave_up(rank: int) -> None:
    verbena.torch._lifecycle.DRAIN_S = 2 * HANG_S
    group = dist.new_group(timeout=10 * LONG)
    if rank:
        await_go(0)
        return
    with pytest.raises(RuntimeError, match="goes on"):
        dist.barrier(group, async_op=True).wait(SHORT)
    group.shutdown()
    go(1)


@on_ranks(2)
def test_a_forked_data_loader_leaves_the_group_alone(rank: int) -> None:
    for batch in torch.utils.data.DataLoader([1.0, 1.0], num_workers=1):
        dist.all_reduce(batch)
        same(batch, [2])
    dist.barrier()


@pytest.mark.parametrize("destroys", [True, False])
def test_leaving_finishes_what_the_other_rank_needs(tmp_path: Path, destroys: bool) -> None:
    def run(rank: int) -> None:
        dist.init_process_group("verbena", f"file://{tmp_path}/store", LONG, 2, rank)
        tensor = torch.full((1_000_000,), float(rank))
        if rank:
            dist.broadcast(tensor, 1, async_op=True)
        else:
            time.sleep(0.05)
            dist.broadcast(tensor, 1)
            same(tensor, torch.ones(1_000_000))
        if destroys:
            dist.destroy_process_group()

    start(2, run)
