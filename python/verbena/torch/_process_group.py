"""The operations of torch.distributed, on a Verbena group.

PyTorch calls these methods from Python and from C++, by names that differ between its releases.
Each checks all its arguments before it starts anything, so a refused call has no effect.
"""

import weakref
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

import verbena
from verbena.torch import _lifecycle, _tensors
from verbena.torch._errors import BackendError
from verbena.torch._tensors import Steps, apart, buffer, readable, span, writable
from verbena.torch._work import Transfer, Work, WorkQueue, seconds

NAME = "verbena"

_Item = TypeVar("_Item")
_Tensors = Sequence[Tensor]
_Call = tuple[Any, ...]  # a method of the group that starts a request, and its arguments


def _only(items: Sequence[_Item]) -> _Item:
    """PyTorch passes a list with an item for each of a process's devices."""
    if isinstance(items, Tensor):
        return items  # type: ignore[no-any-return]
    if len(items) != 1:
        raise ValueError(f"the verbena backend takes one tensor for each rank, not {len(items)}")
    return items[0]


def _op(opts: Any) -> dist.ReduceOp:
    return dist.ReduceOp.SUM if opts is None else getattr(opts, "reduceOp", opts)


def _root(opts: Any) -> int:
    return int(getattr(opts, "rootRank", opts or 0))


def _split(tensor: Tensor, sizes: Sequence[int], count: int, name: str) -> _Tensors:
    rows = tensor.shape[0] if tensor.dim() else 0
    parts = list(sizes) or [rows // count] * count
    if not tensor.dim() or len(parts) != count or sum(parts) != rows or min(parts) < 0:
        raise ValueError(
            f"{name} has shape {tuple(tensor.shape)}, whose first dimension does not split into "
            f"{list(sizes) or 'equal parts'} for {count} ranks"
        )
    return tensor.split(parts)  # type: ignore[no-any-return]


class ProcessGroup(dist.ProcessGroup):
    """What init_process_group("verbena") and new_group() make. It waits for all its ranks."""

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)
        self._rank = rank
        self._size = size
        self._timeout = seconds(timeout)
        self._name = self._description = ""
        self._works = WorkQueue()
        self._group = _lifecycle.join(self._works, store, rank, size, self._timeout)
        # PyTorch 1's destroy_process_group() only drops its references.
        weakref.finalize(self, _lifecycle.leave, self._works, _lifecycle.DRAIN_S).atexit = False

    def __repr__(self) -> str:
        return f"<verbena.torch.ProcessGroup, rank {self._rank} of {self._size}>"

    def shutdown(self) -> None:
        _lifecycle.leave(self._works, _lifecycle.DRAIN_S)

    def abort(self) -> None:
        _lifecycle.leave(self._works, 0)

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = seconds(timeout)

    def getBackendName(self) -> str:
        return NAME

    # The base class keeps these in its C++ backends, of which this group has none.

    supports_coalescing = supports_splitting = False

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def _get_backend(self, device: torch.device) -> Any:
        return self if device.type == "cpu" else super()._get_backend(device)

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    group_name, _set_group_name = property(getGroupName), setGroupName
    group_desc, _set_group_desc = property(getGroupDesc), setGroupDesc

    def _start(self, calls: Sequence[_Call], outputs: _Tensors, steps: Steps, opts: Any) -> Work:
        timeout = seconds(getattr(opts, "timeout", None)) or self._timeout
        try:
            requests = [start(*arguments, timeout=timeout) for start, *arguments in calls]
        except verbena.Error as error:
            raise BackendError(str(error)) from error
        return self._works.add(requests, outputs, steps)

    # Point to point

    def _transfer(
        self,
        start: Callable[..., "verbena.Request[Any]"],
        data: Tensor,
        rank: int | None,
        tag: int,
    ) -> "verbena.Request[Any]":
        try:
            return start(buffer(data), rank, tag=tag)
        except verbena.Error as error:
            raise BackendError(str(error)) from error

    def send(self, tensors: _Tensors, dstRank: int, tag: int = 0) -> Work:
        tensor = _only(tensors)
        request = self._transfer(self._group.send_async, readable(tensor), dstRank, tag)
        description = f"a send to rank {dstRank} with tag {tag}"
        return Transfer(self._works, request, tensor, [], self._timeout, description)

    def recv(self, tensors: _Tensors, srcRank: int | None, tag: int = 0) -> Work:
        def check_length() -> None:
            envelope = request.wait()
            if envelope.length != room:
                raise ValueError(
                    f"rank {envelope.rank} sent {envelope.length} bytes with tag {tag}, and the "
                    f"receiving tensor has {room}; give both ranks the same shape and dtype"
                )

        tensor = _only(tensors)
        room = tensor.numel() * tensor.element_size()
        steps: Steps = [check_length]
        request = self._transfer(self._group.recv_into_async, writable(tensor, steps), srcRank, tag)
        source = "any rank" if srcRank is None else f"rank {srcRank}"
        description = f"a receive from {source} with tag {tag}"
        return Transfer(self._works, request, tensor, steps, self._timeout, description)

    def recv_anysource(self, tensors: _Tensors, tag: int = 0) -> Work:
        return self.recv(tensors, None, tag)

    # Collectives that move data

    def barrier(self, opts: Any = None) -> Work:
        return self._start([(self._group.barrier_async,)], [], [], opts)

    def monitored_barrier(self, timeout: timedelta, wait_all_ranks: bool = False) -> None:
        """Any barrier that times out names a late rank."""
        opts = dist.BarrierOptions()
        opts.timeout = timeout
        self.barrier(opts).wait()

    def broadcast(self, tensors: _Tensors, opts: Any = None) -> Work:
        tensor, root = _only(tensors), _root(opts)
        steps: Steps = []
        data = readable(tensor) if root == self._rank else writable(tensor, steps)
        call = self._group.broadcast_async, buffer(data), root
        return self._start([call], [tensor], steps, opts)

    def gather(self, outputs: Sequence[_Tensors], inputs: _Tensors, opts: Any = None) -> Work:
        data, root = readable(_only(inputs)), _root(opts)
        steps: Steps = []
        pieces: _Tensors = []
        room = None
        if root == self._rank:
            pieces = _only(outputs)
            room = buffer(_tensors.unstack(pieces, self._size, data, "gather_list", steps))
        call = self._group.gather_async, buffer(data), room, root
        return self._start([call], pieces, steps, opts)

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        root = _root(opts)
        steps: Steps = []
        if root == self._rank:
            data, room = self._piece_and_whole(input, output, steps)
        else:
            data, room = buffer(readable(input)), None
        return self._start([(self._group.gather_async, data, room, root)], [output], steps, opts)

    def _piece_and_whole(self, piece: Tensor, whole: Tensor, steps: Steps) -> tuple[Any, Any]:
        """The buffers of a gather. The library lets a piece lie in its own place of the whole."""
        _tensors.check_whole(whole, self._size, piece, "the output")
        data, room = readable(piece), writable(whole, steps)
        start, end = span(data)
        if start != room.data_ptr() + self._rank * (end - start):
            [data] = apart([data], [room])
        return buffer(data), buffer(room)

    def scatter(self, outputs: _Tensors, inputs: Sequence[_Tensors], opts: Any = None) -> Work:
        tensor, root = _only(outputs), _root(opts)
        steps: Steps = []
        data = None
        if root == self._rank:
            data = buffer(_tensors.stack(_only(inputs), self._size, tensor, "scatter_list"))
        call = self._group.scatter_async, data, buffer(writable(tensor, steps)), root
        return self._start([call], [tensor], steps, opts)

    def _all_gather_list(self, pieces: _Tensors, tensor: Tensor, steps: Steps) -> _Call:
        data, name = readable(tensor), "the output list"
        _tensors.check_pieces(pieces, self._size, data, name)
        if all(piece.numel() == data.numel() for piece in pieces):
            room = _tensors.unstack(pieces, self._size, data, name, steps)
            return self._group.all_gather_async, buffer(data), buffer(room)
        _tensors.check_shape(pieces[self._rank], data, name)
        rooms = [writable(piece, steps) for piece in pieces]
        return self._exchange(apart([data], rooms) * self._size, rooms)

    def _exchange(self, pieces: _Tensors, rooms: _Tensors) -> _Call:
        start = self._group.all_to_all_varying_async
        return start, list(map(buffer, pieces)), list(map(buffer, rooms))

    def allgather(self, outputs: Sequence[_Tensors], inputs: _Tensors, opts: Any = None) -> Work:
        pieces = _only(outputs)
        steps: Steps = []
        call = self._all_gather_list(pieces, _only(inputs), steps)
        return self._start([call], pieces, steps, opts)

    def allgather_coalesced(
        self, outputs: Sequence[_Tensors], inputs: _Tensors, opts: Any = None
    ) -> Work:
        if any(len(of_rank) != len(inputs) for of_rank in outputs):
            raise ValueError(f"each rank's output list needs {len(inputs)} tensors, as the input")
        steps: Steps = []
        calls = [
            self._all_gather_list([of_rank[i] for of_rank in outputs], tensor, steps)
            for i, tensor in enumerate(inputs)
        ]
        return self._start(calls, [piece for of_rank in outputs for piece in of_rank], steps, opts)

    def all_gather_single_coalesced(
        self, outputs: _Tensors, inputs: _Tensors, opts: Any = None
    ) -> Work:
        steps: Steps = []
        calls = [
            (self._group.all_gather_async, *self._piece_and_whole(piece, whole, steps))
            for whole, piece in zip(outputs, inputs, strict=True)
        ]
        return self._start(calls, outputs, steps, opts)

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [input], opts)

    def alltoall(self, outputs: _Tensors, inputs: _Tensors, opts: Any = None) -> Work:
        if not inputs:
            raise ValueError(f"the input list is empty, and needs {self._size} tensors")
        _tensors.check_pieces(inputs, self._size, inputs[0], "the input list")
        _tensors.check_pieces(outputs, self._size, inputs[0], "the output list")
        steps: Steps = []
        rooms = [writable(piece, steps) for piece in outputs]
        call = self._exchange(apart(list(map(readable, inputs)), rooms), rooms)
        return self._start([call], outputs, steps, opts)

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_split_sizes: Sequence[int],
        input_split_sizes: Sequence[int],
        opts: Any = None,
    ) -> Work:
        steps: Steps = []
        room = writable(output, steps)
        [data] = apart([readable(input)], [room])
        _tensors.check_dtype(room, data, "the output")
        pieces = _split(data, input_split_sizes, self._size, "the input")
        rooms = _split(room, output_split_sizes, self._size, "the output")
        if input_split_sizes or output_split_sizes:
            call = self._exchange(pieces, rooms)
        else:
            _tensors.check_whole(room, self._size, pieces[0], "the output")
            call = self._group.all_to_all_async, buffer(data), buffer(room)
        return self._start([call], [output], steps, opts)

    # Reductions

    def allreduce(self, tensors: _Tensors, opts: Any = None) -> Work:
        return self.allreduce_coalesced([_only(tensors)], opts)

    def allreduce_coalesced(self, tensors: _Tensors, opts: Any = None) -> Work:
        op = _op(opts)
        steps: Steps = []
        calls = []
        for tensor in tensors:
            reduction = _tensors.reduction(op, tensor)
            data = reduction.output(tensor, self._size, steps)
            calls.append((self._group.all_reduce_async, buffer(data), reduction.name))
        return self._start(calls, tensors, steps, opts)

    def reduce(self, tensors: _Tensors, opts: Any = None) -> Work:
        tensor, root = _only(tensors), _root(opts)
        reduction = _tensors.reduction(_op(opts), tensor)
        steps: Steps = []
        if root == self._rank:
            data = reduction.output(tensor, self._size, steps)
        else:
            data = readable(tensor, reduction.dtype)
        call = self._group.reduce_async, buffer(data), reduction.name, root
        return self._start([call], [tensor], steps, opts)

    def reduce_scatter(
        self, outputs: _Tensors, inputs: Sequence[_Tensors], opts: Any = None
    ) -> Work:
        output = _only(outputs)
        whole = _tensors.stack(_only(inputs), self._size, output, "input_list")
        return self.reduce_scatter_single_coalesced([output], [whole], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: _Tensors, inputs: _Tensors, opts: Any = None
    ) -> Work:
        steps: Steps = []
        calls = []
        for piece, whole in zip(outputs, inputs, strict=True):
            _tensors.check_whole(whole, self._size, piece, "the input")
            reduction = _tensors.reduction(_op(opts), whole)
            data = buffer(readable(whole, reduction.dtype))
            room = buffer(reduction.output(piece, self._size, steps))
            calls.append((self._group.reduce_scatter_async, data, room, reduction.name))
        return self._start(calls, outputs, steps, opts)

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    # The names in earlier releases of PyTorch
    _allgather_base = all_gather_single
    _reduce_scatter_base = reduce_scatter_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    alltoall_base = all_to_all_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
