"""Awaiting requests."""

import asyncio
import os
import time

import numpy as np
import pytest

import verbena


def test_one_loop_serves_many_clients(ctx):
    async def echo(ep):
        with pytest.raises(verbena.ClosedError):
            while True:
                await ep.send_async(await ep.recv_async())

    async def client(port, number):
        ep = await ctx.connect_async(f"localhost:{port}")
        for size in (1, 300_000, 0):
            await ep.send_async(message := bytes([number]) * size)
            assert await ep.recv_async() == message
        await ep.close_async()

    async def main():
        with ctx.listen(":0") as listener:
            async with asyncio.TaskGroup() as tasks:
                for number in range(4):
                    tasks.create_task(client(listener.port, number))
                for _ in range(4):
                    tasks.create_task(echo(await listener.accept_async()))

    asyncio.run(main())


def test_the_loop_sleeps_while_nothing_happens(pair):
    class Loop(asyncio.SelectorEventLoop):
        rounds = 0

        def _run_once(self):
            self.rounds += 1
            super()._run_once()

    async def main():
        pair.a.send(b"unread")
        asyncio.get_running_loop().call_later(0.05, lambda: pair.a.send(b"wanted", tag=1))
        assert await pair.b.recv_async(tag=1) == b"wanted"

    with asyncio.Runner(loop_factory=Loop) as runner:
        runner.run(main())
        assert runner.get_loop().rounds < 40


def test_a_blocking_call_in_the_loop_hides_no_event(pair):
    async def main():
        task = asyncio.create_task(pair.b.recv_async(tag=1))
        for _ in range(5):
            await asyncio.sleep(0)
        pair.a.send(b"awaited", tag=1)
        pair.a.send(b"blocking")
        assert pair.b.recv() == b"blocking"
        assert await task == b"awaited"

    asyncio.run(main())


def test_a_thread_may_wait_beside_the_loop(pair, in_thread):
    def wait_in_thread():
        for _ in range(50):
            pair.b.send(pair.b.recv_async(tag=1).wait(), tag=1)

    async def main():
        thread = in_thread(wait_in_thread)
        for _ in range(50):
            awaited = asyncio.create_task(pair.b.recv_async(tag=2))
            pair.a.send(b"thread", tag=1)
            assert await pair.a.recv_async(tag=1) == b"thread"
            pair.a.send(b"loop", tag=2)
            assert await awaited == b"loop"
        thread.result()

    asyncio.run(main())


@pytest.mark.parametrize("seconds", [0, 0.002])
def test_a_timeout_cancels_the_receive(pair, seconds):
    async def main():
        room = bytearray(4)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(pair.b.recv_into_async(room), seconds)
        room.clear()  # The buffer is free again.
        pair.a.send(b"next")
        assert await pair.b.recv_async() == b"next"

    asyncio.run(main())


def test_timeouts_that_race_with_messages_lose_none(pair, in_thread):
    def send():
        for i in range(300):
            pair.a.send(b"%d" % i)
            pair.a.flush()

    async def main():
        received, sender = [], in_thread(send)
        while len(received) < 300:
            try:
                async with asyncio.timeout(0):
                    received.append(int(await pair.b.recv_async()))
            except TimeoutError:
                pass
        await asyncio.sleep(0)
        sender.result()
        return received

    assert asyncio.run(main()) == list(range(300))


def test_a_task_that_is_cancelled_too_late_gets_its_message_first(pair):
    received = []

    async def receive():
        received.append(await pair.b.recv_async(tag=1))
        await asyncio.Event().wait()

    async def main():
        task = asyncio.create_task(receive())
        await asyncio.sleep(0)
        pair.a.send(b"in time", tag=1)
        pair.a.send(b"")
        pair.b.recv()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert received == [b"in time"]


def test_closing_the_context_ends_what_is_awaited(pair):
    async def main():
        before = len(os.listdir("/proc/self/fd"))
        task = asyncio.create_task(pair.b.recv_async())
        await asyncio.sleep(0.001)
        pair.ctx_b.close()
        with pytest.raises(verbena.CancelledError):
            await task
        assert len(os.listdir("/proc/self/fd")) < before

    asyncio.run(main())


def test_collectives_can_be_awaited(job):
    async def main(group):
        arrays = [np.full(1000, i) for i in range(3)]
        await asyncio.gather(*(group.all_reduce_async(array) for array in arrays))
        return [array[-1] for array in arrays]

    assert job(2, lambda group: asyncio.run(main(group))) == [[0, 2, 4]] * 2


@pytest.mark.parametrize("kind", ["too far along", "done at once"])
def test_a_timeout_ends_a_task_whose_requests_all_succeed(pair, kind):
    memory, count = pair.ctx_b.alloc(8, atomic=True), 0

    async def main():
        nonlocal count
        async with asyncio.timeout(0.005):
            while kind == "done at once":
                await pair.a.flush_async()
            while True:
                assert await pair.a.fetch_add_async(memory.key, 0, 1) == count
                count += 1

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert pair.a.fetch_add(memory.key, 0, 0) == count  # The task saw each one that was made.


def test_ctrl_c_is_not_lost_while_the_loop_is_told(pair):
    calls = []

    def tell():
        calls.append("told")
        if len(calls) == 1:
            raise KeyboardInterrupt

    request = pair.b.recv_async()
    request._when_done(tell)
    pair.a.send(b"")
    with pytest.raises(KeyboardInterrupt):
        request.wait()
        time.sleep(0)
    assert len(calls) == 2
