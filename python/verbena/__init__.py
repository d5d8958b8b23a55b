"""Verbena: move data by shared memory, RDMA or TCP.

    with verbena.open() as ctx:
        ep = ctx.connect("node-b:7471")  # or ctx.listen(":7471").accept()
        ep.send(b"hello")
        reply = ep.recv()

Data is any C-contiguous buffer, array or tensor. A call blocks with the GIL released, and its twin
whose name ends in _async returns a Request. Failures raise Error or one of its subclasses.
"""

import atexit
import os

from verbena import _core
from verbena._core import (
    Context,
    DeviceMemory,
    DeviceView,
    Endpoint,
    Group,
    Handle,
    Listener,
    Membership,
    Memory,
    Request,
    discover,
    key_length,
    open,
    select_ports,
)
from verbena._describe import resolve, status
from verbena._errors import (
    AccessError,
    ArgumentError,
    BusyError,
    CancelledError,
    ClosedError,
    Error,
    InDoubtError,
    LimitError,
    NoDeviceError,
    PeerError,
    QueueFullError,
    RangeError,
    RefusedError,
    SystemFailureError,
    TimedOutError,
    UnreachableError,
    UnsupportedError,
)
from verbena._info import BlockedCall, EndpointInfo, MembershipInfo, Options, Rail, Status
from verbena._messages import Datagram, Envelope, Message
from verbena._ports import Address, Device, Gid, Host, Interface, Pkey, Port, Route, Step

__version__ = _core.version()

__all__ = [
    "AccessError",
    "Address",
    "ArgumentError",
    "BlockedCall",
    "BusyError",
    "CancelledError",
    "ClosedError",
    "Context",
    "Datagram",
    "Device",
    "DeviceMemory",
    "DeviceView",
    "Endpoint",
    "EndpointInfo",
    "Envelope",
    "Error",
    "Gid",
    "Group",
    "Handle",
    "Host",
    "InDoubtError",
    "Interface",
    "LimitError",
    "Listener",
    "Membership",
    "MembershipInfo",
    "Memory",
    "Message",
    "NoDeviceError",
    "Options",
    "PeerError",
    "Pkey",
    "Port",
    "QueueFullError",
    "Rail",
    "RangeError",
    "RefusedError",
    "Request",
    "Route",
    "Status",
    "Step",
    "SystemFailureError",
    "TimedOutError",
    "UnreachableError",
    "UnsupportedError",
    "discover",
    "key_length",
    "open",
    "resolve",
    "select_ports",
    "status",
]

# Tracebacks and help() then show the names that programs use.
for _name in __all__:
    if globals()[_name].__module__ != __name__:
        globals()[_name].__module__ = __name__

atexit.register(_core._close_all)
os.register_at_fork(after_in_child=_core._forget_all)
