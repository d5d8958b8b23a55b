"""Closing the contexts of a process that multiprocessing has forked, which skips atexit."""

import os
import sys
import threading

from verbena import _core

_prepared_pid = 0


def _other_threads() -> list[threading.Thread]:
    own = threading.current_thread()
    return [t for t in threading.enumerate() if t is not own and not t.daemon and t.is_alive()]


def _close_after_threads() -> None:
    while threads := _other_threads():
        threads[0].join()
    _core._close_all()


def _close() -> None:
    # The process waits for its threads only after this has returned, and they may need a context.
    if _other_threads():
        threading.Thread(target=_close_after_threads, name="verbena").start()
    else:
        _core._close_all()


def prepare() -> None:
    """Called by open(). A child of multiprocessing drops the finalizers that it has inherited."""
    global _prepared_pid
    if "multiprocessing" not in sys.modules or _prepared_pid == os.getpid():
        return
    import multiprocessing.util

    if multiprocessing.parent_process() and multiprocessing.get_start_method(True) != "spawn":
        multiprocessing.util.Finalize(None, _close, exitpriority=-1000)  # After the program's own.
        _prepared_pid = os.getpid()
