"""Joining and leaving. The process groups of a process share one context, while there is any."""

import atexit
import logging
import multiprocessing.util
import os
import threading

from torch.distributed import Store

import verbena
from verbena.torch._errors import BackendError
from verbena.torch._store import Meeting
from verbena.torch._work import WorkQueue

# How long leaving waits for collectives that nobody has waited for. Other ranks may need them.
DRAIN_S = 10.0

_lock = threading.RLock()
_context: verbena.Context | None = None
_members: dict[WorkQueue, verbena.Group | None] = {}  # None while it joins


def join(
    works: WorkQueue, store: Store, rank: int, size: int, timeout: float | None
) -> verbena.Group:
    global _context
    meeting = Meeting(store, rank, size, timeout)
    # Whoever can read the store learns the token, but not the variable.
    key = meeting.token + os.environ.get("VERBENA_JOB_KEY", "").strip()
    try:
        with _lock:
            _members[works] = None
            context = _context = _context or _open_context()
        group = context.join(all_gather=meeting.all_gather, rank=rank, size=size, key=key)
        _members[works] = group
        # The store may live in rank 0, which must stay until the others have read it.
        group.barrier(timeout=timeout)
    except BaseException as error:
        leave(works, 0)
        if isinstance(error, verbena.Error):
            raise BackendError(str(error)) from error
        raise
    return group


def _open_context() -> verbena.Context:
    if multiprocessing.parent_process():  # A forked one exits without the handlers of atexit.
        multiprocessing.util.Finalize(None, _leave_all, exitpriority=0)
    return verbena.open()


def leave(works: WorkQueue, drain_s: float) -> None:
    """Does nothing the second time."""
    global _context
    if works not in _members:
        return
    _close_group(works, drain_s)
    works.stop()
    with _lock:
        _members.pop(works, None)
        if _context and not _members:
            context, _context = _context, None
            context.close()


def _close_group(works: WorkQueue, drain_s: float) -> None:
    if group := _members.get(works):
        works.drain(drain_s)
        try:
            group.close()
        except verbena.Error as error:  # Raising it would hide why the program is leaving.
            logging.getLogger("verbena.torch").warning("on leaving a process group: %s", error)


@atexit.register
def _leave_all() -> None:
    # A callback of one group may be waiting in another.
    for works in list(_members):
        _close_group(works, DRAIN_S)
    for works in list(_members):
        leave(works, 0)


def _forget_all() -> None:
    global _lock, _context
    _lock, _context = threading.RLock(), None
    _members.clear()


os.register_at_fork(after_in_child=_forget_all)
