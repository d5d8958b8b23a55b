"""An exception for each of the library's error codes."""

import re


class Error(Exception):
    """A failure. Its text gives the cause and, where there is one, the cure.

    `code` is the C library's VB_E value, and `id` is one stable word, such as "memlock", that the
    manual's page on errors explains.
    """

    code = 0
    id = ""


class ArgumentError(Error, ValueError):
    """A wrong argument or setting, an unsuitable buffer, or a handle that has been closed."""

    code = -1


class QueueFullError(Error):
    """As many requests are open as `depth` allows."""

    code = -2


class TimedOutError(Error, TimeoutError):
    """A deadline passed."""

    code = -3


class ClosedError(Error, EOFError):
    """The peer closed gracefully, and its last message has been received."""

    code = -4


class PeerError(Error, ConnectionError):
    """The peer died, aborted, stopped responding or broke the protocol."""

    code = -5


class UnreachableError(Error, ConnectionError):
    """No such name, or no path or connection method to the peer."""

    code = -6


class RefusedError(Error, ConnectionRefusedError):
    """Nothing listens there, or the listener rejected the request."""

    code = -7


class NoDeviceError(Error):
    """This host has no usable RDMA port."""

    code = -8


class LimitError(Error):
    """Memory, memlock, descriptors or a stated limit ran out."""

    code = -9


class RangeError(Error, ValueError):
    """A buffer is too small, or an access lies outside a region."""

    code = -10


class UnsupportedError(Error):
    """The card, the transport or this kind of memory cannot do it."""

    code = -11


class AccessError(Error, PermissionError):
    """A key or a permission does not allow it."""

    code = -12


class BusyError(Error):
    """The address or the memory is in use."""

    code = -13


class CancelledError(Error):
    """This process cancelled the operation, or closed its handle first."""

    code = -14


class InDoubtError(Error):
    """A path failed during an atomic or a put, whose outcome is unknown."""

    code = -15


class SystemFailureError(Error, OSError):
    """The system or the card failed in some other way."""

    code = -16


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}


# The library's texts name its calls, flags and fields. These follow no rule in Python.
_NAMES = {
    "vb_close()": "Context.close()",
    "vb_ep_close()": "Endpoint.close()",
    "vb_ep_error()": "Endpoint.info().failure",
    "vb_group_free()": "Group.close()",
    "vb_group_join_with()": "join(all_gather=...)",
    "vb_group_options": "join()",
    "vb_mem_free()": "Memory.close()",
    "vb_mem_key()": "Memory.key",
    "vb_mem_register_dmabuf()": "register_device()",
    "vb_multicast_join()": "join_multicast()",
    "vb_options": "open()",
    "VB_ASYNC": "an _async call",
    "VB_MEM_ATOMIC": "atomic=True",
    "VB_MEM_DEVICE": "register_device()",
    "VB_MEM_GET": "get=True",
    "VB_MEM_PUT": "put=True",
    ".rank": "`rank`",
    ".ranks": "`size`",
    ".rendezvous": "`rendezvous`",
}
_C_NAME = re.compile(
    r"(?<![^\s(])(?:vb_(?:group_|mem_|multicast_)?(\w+\(\))|vb_\w*options|VB_MEM_\w+|VB_ASYNC"
    r"|\.(?:ranks?|rendezvous)\b)"
    r"|\bVB_(?:BIT_)?(SUM|PRODUCT|MIN|MAX|AND|OR|XOR|U?INT\d+|B?FLOAT\d+)\b"
)


def _in_python(name: re.Match[str]) -> str:
    return _NAMES.get(name[0]) or name[1] or (name[2].lower() if name[2] else name[0])


def make(code: int, word: str, text: str) -> Error:
    error = _BY_CODE.get(code, Error)(_C_NAME.sub(_in_python, text))
    error.code = code
    error.id = word
    return error
