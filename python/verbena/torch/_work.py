"""Operations that are under way, as PyTorch's Work objects and futures."""

import queue
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch._C import _distributed_c10d as c10d
from torch.futures import Future

import verbena
from verbena.torch._errors import BackendError
from verbena.torch._tensors import Steps

_LONGEST_TIMEOUT_S = 2_000_000  # The library counts milliseconds in 32 bits.

# Before this release, C++ code that holds a Work does not keep its Python half alive, and Python
# cannot see whether any does. So the latest that were dropped unused are kept, but no outputs.
_MUST_KEEP_WORK = torch.__version__ < (2, 8)
_MOST_KEPT = 4096

_thread = threading.local()


def seconds(timeout: timedelta | None) -> float | None:
    """PyTorch has both 0 and -1 ms for a timeout that is not set."""
    if timeout is None:
        return None
    total = timeout.total_seconds()
    return min(total, _LONGEST_TIMEOUT_S) if total > 0 else None


class Work(c10d.Work):
    """Requests that end in order, and the steps that then complete their `outputs`.

    A work is *settled* once those steps have run or it has failed.
    """

    def __init__(
        self,
        owner: "WorkQueue",
        requests: Sequence["verbena.Request[Any]"],
        outputs: Sequence[Tensor],
        steps: Steps,
    ) -> None:
        c10d.Work.__init__(self)
        self._owner = owner
        self._requests = requests
        self._outputs = outputs
        self._steps = steps
        self._is_settled = False
        self._error: Exception | None = None
        self._future: Future | None = None
        self._is_used = False
        self._is_given_up = False

    if _MUST_KEEP_WORK:

        def __del__(self) -> None:
            if not self._is_used:
                self._outputs = ()
                self._owner.kept.append(self)

    def wait(self, timeout: timedelta | None = None) -> bool:
        """If `timeout` expires, this raises and the operation goes on."""
        self._is_used = True
        try:
            self._await(seconds(timeout))
        except BaseException:
            self._is_given_up = True
            raise
        if self._error:
            raise BackendError(self._explain(self._error)) from self._error
        return True

    def is_completed(self) -> bool:
        return self._poll()

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        return self._error if self.is_completed() else None

    def result(self) -> list[Tensor]:
        self.wait()
        return list(self._outputs)

    def get_future(self) -> Future:
        self._is_used = True
        if self._future is None:
            # Only a callback that raises gives a future an error that C++ code sees too.
            trigger = Future()
            self._future = trigger.then(lambda _: self.result())
            if self._poll():
                self._complete(trigger)
            else:
                self._complete_later(lambda: self._complete(trigger))
        return self._future

    def _complete(self, trigger: Future) -> None:
        self._await(None)
        trigger.set_result(None)

    def _complete_later(self, task: Callable[[], None]) -> None:
        # A callback may wait for this future, as in PowerSGD, and so hold up its own thread.
        if getattr(_thread, "runs_callbacks", False):
            task()
        else:
            self._owner.run_in_order(task)

    def _poll(self) -> bool:
        if not self._is_settled and all(request.done() for request in self._requests):
            self._settle()
        return self._is_settled

    def _await(self, timeout: float | None) -> None:
        if self._is_settled:
            return
        if self._requests and not self._ends_within(timeout):
            raise BackendError(f"the operation did not end within {timeout:g} s, and goes on")
        self._settle()

    def _ends_within(self, timeout: float | None) -> bool:
        try:
            self._requests[-1].wait(timeout)
        except verbena.Error:
            return timeout is None or self._requests[-1].done()
        return True

    def _settle(self) -> None:
        self._owner.settle_through(self)

    def _finish(self) -> None:
        """Runs once, under the owner's lock, when the requests have ended."""
        try:
            for request in self._requests:
                request.wait()
            for step in self._steps:
                step()
        except Exception as error:
            self._error = error
        except BaseException:
            self._error = BackendError("an interrupt left the operation's output incomplete")
            raise
        finally:
            self._steps = []
            self._is_settled = True

    def _explain(self, error: Exception) -> str:
        return str(error)


class Transfer(Work):
    """A send or a receive. These end in any order, and their timeout counts from the wait."""

    def __init__(
        self,
        owner: "WorkQueue",
        request: "verbena.Request[Any]",
        tensor: Tensor,
        steps: Steps,
        timeout: float | None,
        description: str,
    ) -> None:
        super().__init__(owner, [request], [tensor], steps)
        self._timeout = timeout
        self._description = description
        self._has_timed_out = False

    def _source_rank(self) -> int:
        self.wait()
        rank: int = self._requests[0].wait().rank
        return rank

    source_rank = _source_rank

    def _await(self, timeout: float | None) -> None:
        if timeout is None and not self._is_settled and not self._ends_within(self._timeout):
            self._has_timed_out = True
            self._requests[0].cancel()  # One that is too far along ends as usual.
        super()._await(timeout)

    def _explain(self, error: Exception) -> str:
        if not (self._has_timed_out and isinstance(error, verbena.CancelledError)):
            return str(error)
        return (
            f"{self._description} was not matched within the process group's timeout of "
            f"{self._timeout:g} s; see that the ranks agree on peers and tags"
        )

    def _complete_later(self, task: Callable[[], None]) -> None:
        self._owner.run_apart(task)

    def _settle(self) -> None:
        with self._owner.lock:
            if not self._is_settled:
                self._finish()


class WorkQueue:
    """The open collectives of one group, and the threads that complete futures.

    Collectives settle in order, so waiting for one, such as a barrier, completes all before it.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.kept: deque[Work] = deque(maxlen=_MOST_KEPT)
        self._open: deque[Work] = deque()
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] | None = None
        self._threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()

    def add(
        self, requests: Sequence["verbena.Request[Any]"], outputs: Sequence[Tensor], steps: Steps
    ) -> Work:
        work = Work(self, requests, outputs, steps)
        with self.lock:
            while self._open and self._open[0]._poll():  # Nobody may ever wait for these.
                pass
            self._open.append(work)
        return work

    def settle_through(self, work: Work) -> None:
        with self.lock:
            while not work._is_settled:
                self._open.popleft()._finish()

    def drain(self, timeout: float) -> None:
        """Waits for the open collectives, unless Ctrl-C or a timeout has ended a wait for them."""
        with self.lock:
            last = self._open[-1] if self._open else None
        if last is not None and not last._is_given_up:
            with suppress(BackendError):
                last._await(timeout)

    def run_in_order(self, task: Callable[[], None]) -> None:
        """Callbacks may start collectives, so they run in the same order at every rank."""
        with self.lock:
            if self._tasks is None:
                tasks = self._tasks = queue.SimpleQueue()
                self.run_apart(lambda: _serve(tasks))
            self._tasks.put(task)

    def run_apart(self, task: Callable[[], None]) -> None:
        def run() -> None:
            _thread.runs_callbacks = True
            task()

        thread = threading.Thread(target=run, name="verbena-torch", daemon=True)
        with self.lock:
            self._threads.add(thread)
            thread.start()

    def stop(self) -> None:
        """Call this once the group is closed. A thread in PyTorch's code would abort the exit."""
        with self.lock:
            if self._tasks is not None:
                self._tasks.put(None)
            self._tasks = None
            threads = set(self._threads) - {threading.current_thread()}
            self.kept.clear()
        for thread in threads:
            thread.join()


def _serve(tasks: "queue.SimpleQueue[Callable[[], None] | None]") -> None:
    while task := tasks.get():
        task()
        del task  # It holds tensors.
