"""The types of the extension. Its docstrings are in python/core/."""

from asyncio import Task
from collections.abc import Callable, Coroutine, Generator, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, final, overload

from _typeshed import ReadableBuffer, StrPath, WriteableBuffer

from verbena._info import EndpointInfo, MembershipInfo, Options, Status
from verbena._messages import Datagram, Envelope, Message
from verbena._ports import Host, Port, Route

class _Tensor(Protocol):
    def __dlpack__(self) -> Any: ...

_Data: TypeAlias = ReadableBuffer | _Tensor | Memory | DeviceMemory | DeviceView
_Room: TypeAlias = WriteableBuffer | _Tensor | Memory | DeviceMemory | DeviceView
_Numbers: TypeAlias = Sequence[int] | ReadableBuffer | _Tensor
_Reduction: TypeAlias = Literal["sum", "product", "min", "max", "and", "or", "xor"]
_Self = TypeVar("_Self")
_Result = TypeVar("_Result", covariant=True)

_overdue: dict[Task[Any], int]

def version() -> str: ...
def open(
    *,
    ports: str | None = None,
    methods: str | None = None,
    queues: str | None = None,
    transports: str | None = None,
    tcp_ports: str | None = None,
    share: Context | None = None,
    intake_bytes: int | None = None,
    timeout_ms: int | None = None,
    spin_us: int | None = None,
    zero_copy_bytes: int | None = None,
    stripe_bytes: int | None = None,
    traffic_class: int | None = None,
    service_level: int | None = None,
    pkey: int | None = None,
    ack_timeout: int | None = None,
    mtu: int | None = None,
    rails: int | None = None,
    relaxed_ordering: bool | None = None,
) -> Context: ...
def key_length(key: ReadableBuffer, /) -> int: ...
def discover() -> Host: ...
def select_ports(ports: str) -> tuple[Port, ...]: ...
def _resolve(target: str, ports: str | None, timeout: float | None, /) -> Route: ...
def _status(pid: int | None, timeout: float | None, /) -> tuple[Status, ...]: ...
def _close_all() -> None: ...
def _forget_all() -> None: ...

class Handle:
    @property
    def closed(self) -> bool: ...
    def close(self) -> None: ...
    def __enter__(self: _Self) -> _Self: ...
    def __exit__(self, *exception: object) -> None: ...

@final
class Request(Coroutine[Any, None, _Result]):
    def done(self) -> bool: ...
    def wait(self, timeout: float | None = None) -> _Result: ...
    def cancel(self) -> bool: ...
    def __await__(self) -> Generator[Any, None, _Result]: ...
    def send(self, value: None, /) -> Any: ...
    def throw(self, *exception: Any) -> Any: ...
    def close(self) -> None: ...
    @property
    def _context(self) -> Context: ...
    def _when_done(self, callback: Callable[[], object], /) -> None: ...

@final
class Context(Handle):
    @property
    def options(self) -> Options: ...
    def status(self) -> Status: ...
    def listen(
        self,
        address: str = ":7471",
        *,
        share_port: bool = False,
        ports: str | None = None,
        methods: str | None = None,
        data: ReadableBuffer | None = None,
        max_message: int | None = None,
        depth: int | None = None,
        backlog: int | None = None,
    ) -> Listener: ...
    def connect(
        self,
        target: str,
        *,
        await_server: bool = False,
        ports: str | None = None,
        methods: str | None = None,
        data: ReadableBuffer | None = None,
        max_message: int | None = None,
        depth: int | None = None,
        peer_guid: int | None = None,
        timeout: float | None = None,
    ) -> Endpoint: ...
    def connect_async(
        self,
        target: str,
        *,
        await_server: bool = False,
        ports: str | None = None,
        methods: str | None = None,
        data: ReadableBuffer | None = None,
        max_message: int | None = None,
        depth: int | None = None,
        peer_guid: int | None = None,
        timeout: float | None = None,
    ) -> Request[Endpoint]: ...
    def join(
        self,
        rendezvous: StrPath | None = None,
        *,
        rank: int | None = None,
        size: int | None = None,
        key: str | None = None,
        all_gather: Callable[[bytes], Sequence[bytes]] | None = None,
        depth: int | None = None,
        timeout: float | None = None,
    ) -> Group: ...
    def join_multicast(
        self,
        group: str,
        *,
        hear: Literal["everyone", "others", "other-hosts"] = "everyone",
        send_only: bool = False,
        no_loop: bool = False,
        ipoib: bool = False,
        ports: str | None = None,
        buffers: int | None = None,
        depth: int | None = None,
        timeout: float | None = None,
    ) -> Membership: ...
    def alloc(
        self, length: int, *, get: bool = False, put: bool = False, atomic: bool = False
    ) -> Memory: ...
    def register(
        self, buffer: _Data, *, get: bool = False, put: bool = False, atomic: bool = False
    ) -> Memory: ...
    def register_device(
        self,
        tensor: _Tensor | None = None,
        *,
        address: int | None = None,
        length: int | None = None,
        dmabuf: int | None = None,
        offset: int = 0,
        device: str | None = None,
        get: bool = False,
        put: bool = False,
        atomic: bool = False,
    ) -> DeviceMemory: ...
    def _descriptors(self) -> tuple[int, int]: ...
    def _arm(self) -> bool: ...

@final
class Listener(Handle):
    @property
    def port(self) -> int: ...
    def accept(self, *, timeout: float | None = None) -> Endpoint: ...
    def accept_async(self) -> Request[Endpoint]: ...

@final
class Endpoint(Handle):
    def info(self) -> EndpointInfo: ...
    def send(
        self, data: _Data, *, tag: int | None = None, timeout: float | None = None
    ) -> None: ...
    def send_async(self, data: _Data, *, tag: int | None = None) -> Request[None]: ...
    def recv(self, *, tag: int | None = None, timeout: float | None = None) -> bytes: ...
    def recv_async(self, *, tag: int | None = None) -> Request[bytes]: ...
    def recv_into(
        self, buffer: _Room, *, tag: int | None = None, timeout: float | None = None
    ) -> int: ...
    def recv_into_async(self, buffer: _Room, *, tag: int | None = None) -> Request[int]: ...
    def recv_tagged(
        self, *, tag: int | None = None, ignore: int = 0, timeout: float | None = None
    ) -> Message: ...
    def recv_tagged_async(self, *, tag: int | None = None, ignore: int = 0) -> Request[Message]: ...
    def recv_tagged_into(
        self,
        buffer: _Room,
        *,
        tag: int | None = None,
        ignore: int = 0,
        timeout: float | None = None,
    ) -> Envelope: ...
    def recv_tagged_into_async(
        self, buffer: _Room, *, tag: int | None = None, ignore: int = 0
    ) -> Request[Envelope]: ...
    def put(
        self,
        data: _Data,
        key: ReadableBuffer,
        offset: int = 0,
        *,
        notify: int | None = None,
        timeout: float | None = None,
    ) -> None: ...
    def put_async(
        self, data: _Data, key: ReadableBuffer, offset: int = 0, *, notify: int | None = None
    ) -> Request[None]: ...
    def get(
        self, buffer: _Room, key: ReadableBuffer, offset: int = 0, *, timeout: float | None = None
    ) -> None: ...
    def get_async(self, buffer: _Room, key: ReadableBuffer, offset: int = 0) -> Request[None]: ...
    def put_list(
        self,
        data: _Data,
        key: ReadableBuffer,
        local: _Numbers,
        remote: _Numbers,
        lengths: _Numbers | int,
        *,
        notify: int | None = None,
        timeout: float | None = None,
    ) -> None: ...
    def put_list_async(
        self,
        data: _Data,
        key: ReadableBuffer,
        local: _Numbers,
        remote: _Numbers,
        lengths: _Numbers | int,
        *,
        notify: int | None = None,
    ) -> Request[None]: ...
    def get_list(
        self,
        buffer: _Room,
        key: ReadableBuffer,
        local: _Numbers,
        remote: _Numbers,
        lengths: _Numbers | int,
        *,
        timeout: float | None = None,
    ) -> None: ...
    def get_list_async(
        self,
        buffer: _Room,
        key: ReadableBuffer,
        local: _Numbers,
        remote: _Numbers,
        lengths: _Numbers | int,
    ) -> Request[None]: ...
    def fetch_add(
        self, key: ReadableBuffer, offset: int, addend: int, *, timeout: float | None = None
    ) -> int: ...
    def fetch_add_async(self, key: ReadableBuffer, offset: int, addend: int) -> Request[int]: ...
    def compare_swap(
        self,
        key: ReadableBuffer,
        offset: int,
        expected: int,
        desired: int,
        *,
        timeout: float | None = None,
    ) -> int: ...
    def compare_swap_async(
        self, key: ReadableBuffer, offset: int, expected: int, desired: int
    ) -> Request[int]: ...
    def recv_notification(self, *, timeout: float | None = None) -> int: ...
    def recv_notification_async(self) -> Request[int]: ...
    def flush(self, *, timeout: float | None = None) -> None: ...
    def flush_async(self) -> Request[None]: ...
    def close_async(self) -> Request[None]: ...
    def abort(self) -> None: ...

@final
class Membership(Handle):
    def info(self) -> MembershipInfo: ...
    def send(self, data: _Data, *, timeout: float | None = None) -> None: ...
    def send_async(self, data: _Data) -> Request[None]: ...
    def recv(self, *, timeout: float | None = None) -> Datagram: ...
    def recv_async(self) -> Request[Datagram]: ...

@final
class Group(Handle):
    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    def ep(self, rank: int) -> Endpoint: ...
    def split(
        self, color: int | None, order: int = 0, *, timeout: float | None = None
    ) -> Group | None: ...
    def flush(self, *, timeout: float | None = None) -> None: ...
    def send(
        self, data: _Data, rank: int, *, tag: int = 0, timeout: float | None = None
    ) -> None: ...
    def send_async(self, data: _Data, rank: int, *, tag: int = 0) -> Request[None]: ...
    def recv(
        self,
        rank: int | None = None,
        *,
        tag: int | None = None,
        ignore: int = 0,
        timeout: float | None = None,
    ) -> Message: ...
    def recv_async(
        self, rank: int | None = None, *, tag: int | None = None, ignore: int = 0
    ) -> Request[Message]: ...
    def recv_into(
        self,
        buffer: _Room,
        rank: int | None = None,
        *,
        tag: int | None = None,
        ignore: int = 0,
        timeout: float | None = None,
    ) -> Envelope: ...
    def recv_into_async(
        self, buffer: _Room, rank: int | None = None, *, tag: int | None = None, ignore: int = 0
    ) -> Request[Envelope]: ...
    def barrier(self, *, timeout: float | None = None) -> None: ...
    def barrier_async(self, *, timeout: float | None = None) -> Request[None]: ...
    def broadcast(self, buffer: _Data, root: int = 0, *, timeout: float | None = None) -> None: ...
    def broadcast_async(
        self, buffer: _Data, root: int = 0, *, timeout: float | None = None
    ) -> Request[None]: ...
    def scatter(
        self, data: _Data | None, out: _Room, root: int = 0, *, timeout: float | None = None
    ) -> None: ...
    def scatter_async(
        self, data: _Data | None, out: _Room, root: int = 0, *, timeout: float | None = None
    ) -> Request[None]: ...
    def gather(
        self, data: _Data, out: _Room | None, root: int = 0, *, timeout: float | None = None
    ) -> None: ...
    def gather_async(
        self, data: _Data, out: _Room | None, root: int = 0, *, timeout: float | None = None
    ) -> Request[None]: ...
    def all_gather(self, data: _Data, out: _Room, *, timeout: float | None = None) -> None: ...
    def all_gather_async(
        self, data: _Data, out: _Room, *, timeout: float | None = None
    ) -> Request[None]: ...
    def all_to_all(self, data: _Data, out: _Room, *, timeout: float | None = None) -> None: ...
    def all_to_all_async(
        self, data: _Data, out: _Room, *, timeout: float | None = None
    ) -> Request[None]: ...
    def all_to_all_varying(
        self,
        data: Sequence[_Data | None],
        out: Sequence[_Room | None],
        *,
        timeout: float | None = None,
    ) -> None: ...
    def all_to_all_varying_async(
        self,
        data: Sequence[_Data | None],
        out: Sequence[_Room | None],
        *,
        timeout: float | None = None,
    ) -> Request[None]: ...
    def all_reduce(
        self,
        data: _Data,
        op: _Reduction = "sum",
        *,
        out: _Room | None = None,
        timeout: float | None = None,
    ) -> None: ...
    def all_reduce_async(
        self,
        data: _Data,
        op: _Reduction = "sum",
        *,
        out: _Room | None = None,
        timeout: float | None = None,
    ) -> Request[None]: ...
    def reduce(
        self,
        data: _Data,
        op: _Reduction = "sum",
        root: int = 0,
        *,
        out: _Room | None = None,
        timeout: float | None = None,
    ) -> None: ...
    def reduce_async(
        self,
        data: _Data,
        op: _Reduction = "sum",
        root: int = 0,
        *,
        out: _Room | None = None,
        timeout: float | None = None,
    ) -> Request[None]: ...
    def reduce_scatter(
        self, data: _Data, out: _Room, op: _Reduction = "sum", *, timeout: float | None = None
    ) -> None: ...
    def reduce_scatter_async(
        self, data: _Data, out: _Room, op: _Reduction = "sum", *, timeout: float | None = None
    ) -> Request[None]: ...

@final
class Memory(Handle):
    @property
    def key(self) -> bytes: ...
    @property
    def address(self) -> int: ...
    def __len__(self) -> int: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    @overload
    def __getitem__(self, index: int, /) -> int: ...
    @overload
    def __getitem__(self, index: slice, /) -> memoryview: ...
    @overload
    def __setitem__(self, index: int, value: int, /) -> None: ...
    @overload
    def __setitem__(self, index: slice, value: ReadableBuffer, /) -> None: ...

@final
class DeviceMemory(Handle):
    @property
    def cards(self) -> str | None: ...
    @property
    def key(self) -> bytes: ...
    @property
    def address(self) -> int: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: slice, /) -> DeviceView: ...

@final
class DeviceView:
    def __len__(self) -> int: ...
