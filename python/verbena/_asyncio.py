"""Awaiting a Request. While any is awaited, the event loop watches its context's descriptors."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Generator
from typing import Any, TypeVar

from verbena import _errors
from verbena._core import Context, Request

_Result = TypeVar("_Result")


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


def _cancel_again(task: asyncio.Task[Any]) -> None:
    # A timeout that was left meanwhile has withdrawn its cancellation.
    if task.cancelling() and not task.done():
        task.uncancel()
        task.cancel()


async def _stop(request: Request[_Result], cancellation: BaseException) -> _Result:
    """End the operation of a cancelled task, so that its buffers are free and nothing is lost."""
    if not request.cancel() and not request.done():
        raise cancellation
    await _until_done(request)
    try:
        result = request.wait()
    except _errors.Error:
        raise cancellation from None
    # It was too far along. The task gets the result, and is cancelled where it next waits.
    if task := asyncio.current_task():
        task.get_loop().call_soon(_cancel_again, task)
    return result


def start_awaiting(request: Request[_Result]) -> Generator[Any, None, _Result]:
    try:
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
