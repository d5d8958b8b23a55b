"""Awaiting a Request. While any is awaited, the event loop watches its context's descriptors."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
from collections.abc import Generator
from typing import Any, TypeVar

from verbena import _errors
from verbena._core import Context, Request, _overdue

_Result = TypeVar("_Result")

_AWAITS_PER_TURN = 32
_awaits = itertools.count(1)


class _Watch:
    """Takes the events of one context in one event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop, context: Context) -> None:
        self.loop = loop
        self.context = context
        self.futures: set[asyncio.Future[None]] = set()
        self.descriptors: list[int] = []

    def start(self) -> None:
        # The context may close its own descriptors while the loop still has them.
        for descriptor in self.context._descriptors():
            self.descriptors.append(os.dup(descriptor))
            self.loop.add_reader(self.descriptors[-1], self.arm)
        self.loop.call_soon(self.arm)

    def arm(self) -> None:
        try:
            if self.futures and not self.context._arm():
                self.loop.call_soon(self.arm)
        except _errors.Error as error:
            for future in self.futures:
                if not future.done():
                    future.set_exception(error)

    def stop(self) -> None:
        del _watches[self.loop, self.context]
        for descriptor in self.descriptors:
            self.loop.remove_reader(descriptor)
            os.close(descriptor)


_watches: dict[tuple[asyncio.AbstractEventLoop, Context], _Watch] = {}


async def _until_done(request: Request[object]) -> None:
    if request.done():
        return
    loop, context = asyncio.get_running_loop(), request._context
    future: asyncio.Future[None] = loop.create_future()

    def set_result() -> None:
        if not future.done():
            future.set_result(None)

    def tell_loop() -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(set_result)

    watch = _watches.setdefault((loop, context), _Watch(loop, context))
    watch.futures.add(future)
    try:
        # A context that another thread is closing ends its requests by itself.
        if not watch.descriptors and not context.closed:
            watch.start()
        request._when_done(tell_loop)
        await future
    finally:
        watch.futures.remove(future)
        if not watch.futures:
            watch.stop()


def _take_overdue(task: asyncio.Task[Any]) -> bool:
    """Whether the task has yet to hear of a cancellation that came too late for its request."""
    count = _overdue.pop(task, 0)
    # A timeout that was left meanwhile has withdrawn its cancellation.
    return 0 < count <= task.cancelling() and not task.done()


def _cancel_again(task: asyncio.Task[Any]) -> None:
    if _take_overdue(task):
        task.uncancel()
        task.cancel()


def raise_if_overdue() -> None:
    """Called before a request starts, since that one might get too far along as well."""
    with contextlib.suppress(RuntimeError):  # This thread runs no loop.
        if (task := asyncio.current_task()) and _take_overdue(task):
            raise asyncio.CancelledError


async def _stop(request: Request[_Result], cancellation: BaseException) -> _Result:
    """End the operation of a cancelled task, so that its buffers are free and nothing is lost."""
    if not request.cancel() and not request.done():
        raise cancellation
    await _until_done(request)
    try:
        result = request.wait()
    except _errors.Error:
        raise cancellation from None
    # It was too far along. The task gets the result, and is cancelled where it next waits or
    # starts a request.
    if task := asyncio.current_task():
        _overdue[task] = task.cancelling()
        task.get_loop().call_soon(_cancel_again, task)
    return result


def start_awaiting(request: Request[_Result]) -> Generator[Any, None, _Result]:
    try:
        # Requests that end at once would keep other tasks, timeouts and Ctrl-C from their turn.
        if next(_awaits) % _AWAITS_PER_TURN == 0:
            yield
        yield from _until_done(request).__await__()
    except asyncio.CancelledError as cancellation:
        return (yield from _stop(request, cancellation).__await__())
    return request.wait()


def start_task(request: Request[_Result]) -> Generator[Any, None, _Result]:
    """As start_awaiting(), but already running, so that it sees a cancellation that comes first."""

    def run() -> Generator[Any, None, _Result]:
        try:
            yield
        except asyncio.CancelledError as cancellation:
            return (yield from _stop(request, cancellation).__await__())
        return (yield from start_awaiting(request))

    task = run()
    next(task)
    return task
