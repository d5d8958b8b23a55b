"""The calls that describe this host, a route or a running program. They need no context."""

import contextlib
import threading
from collections.abc import Callable
from ipaddress import ip_address
from queue import SimpleQueue
from typing import Any, TypeVar

from verbena import _core, _errors, _info, _ports

_Result = TypeVar("_Result")
_CONSTRUCTORS = {**vars(_ports), **vars(_info), "ip_address": ip_address}


def build(plain: object) -> Any:
    """Turn what python/core/describe.c has copied from the library's structs into dataclasses."""
    if isinstance(plain, list):
        return tuple(map(build, plain))
    if isinstance(plain, tuple):
        name, fields = plain
        return _CONSTRUCTORS[name](**{field: build(value) for field, value in fields.items()})
    return plain


def _summarize(handle: _core.Handle) -> str:
    if isinstance(handle, _core.Context):
        return f"with {handle.options.transports}"
    if isinstance(handle, _core.Listener):
        return f"on port {handle.port}"
    if isinstance(handle, _core.Endpoint):
        info = handle.info()
        by = f" by {info.transport}" if info.transport else ""
        return f"to {info.peer}{by}, {info.state}"
    if isinstance(handle, _core.Group):
        return f"rank {handle.rank} of {handle.size}"
    if isinstance(handle, _core.Membership):
        return f"of {handle.info().mgid}"
    assert isinstance(handle, _core.Memory | _core.DeviceMemory)
    return f"of {len(handle)} bytes at {handle.address:#x}"


def represent(handle: _core.Handle) -> str:
    summary = "closed"
    with contextlib.suppress(_errors.Error):  # Another thread may close it meanwhile.
        summary = summary if handle.closed else _summarize(handle)
    return f"<verbena.{type(handle).__name__} {summary}>"


def _interruptibly(call: Callable[[], _Result]) -> _Result:
    """Wait for a call that nothing can interrupt. After Ctrl-C it runs on to its own deadline."""
    outcome: SimpleQueue[_Result | BaseException] = SimpleQueue()

    def run() -> None:
        try:
            outcome.put(call())
        except BaseException as error:
            outcome.put(error)

    threading.Thread(target=run, name="verbena", daemon=True).start()
    result = outcome.get()
    if isinstance(result, BaseException):
        raise result
    return result


def resolve(target: str, *, ports: str | None = None, timeout: float | None = None) -> _ports.Route:
    """Find the RDMA route to a host, an address or a port GUID, written as for `connect()`.

    No program need be running there. `ports` are those to start from, and `timeout` is in seconds;
    by default they follow VERBENA_PORTS and VERBENA_TIMEOUT_MS. If there is no route, the error
    gives the reason for each address.
    """
    return _interruptibly(lambda: _core._resolve(target, ports, timeout))


def status(pid: int | None = None, *, timeout: float | None = None) -> tuple[_info.Status, ...]:
    """Ask a process of this host, or by default all of this user's, for `Context.status()`.

    The result has an entry for each context. One that does not answer within `timeout` seconds, by
    default 3, has a `problem`. It is an error if the process `pid` has no context.
    """
    return _interruptibly(lambda: _core._status(pid, timeout))
