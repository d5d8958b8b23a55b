"""Tensors as the buffers of an operation.

A contiguous tensor is used where it is. Any other is staged through a contiguous copy.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.distributed import ReduceOp
from torch.utils.dlpack import to_dlpack

# What remains to be done to an operation's output once its data has arrived.
Steps = list[Callable[[], object]]


def _dtypes(names: str) -> list[torch.dtype]:
    return [getattr(torch, name) for name in names.split() if hasattr(torch, name)]


_INTEGERS = _dtypes("int8 int16 int32 int64 uint8 uint16 uint32 uint64")
_FLOATS = _dtypes("float16 bfloat16 float32 float64")
_COMPLEX = _dtypes("complex32 complex64 complex128")
_REAL = frozenset(_INTEGERS + _FLOATS)


def check(tensor: Tensor) -> None:
    if not tensor.is_cpu:
        raise ValueError(
            f"the verbena backend takes CPU tensors, and this one is on {tensor.device}; "
            "move it with .cpu(), or use a process group of another backend for it"
        )
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        raise ValueError(
            "the verbena backend takes no sparse, nested, quantized or MKL-DNN tensor; convert it "
            "with .to_dense(), .unbind() or .dequantize(), and give an Embedding sparse=False"
        )


def _is_plain(tensor: Tensor) -> bool:
    """Whether its memory holds just its values, in order."""
    return (
        tensor.is_contiguous()
        and not (tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor())
        and type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
    )


def scratch(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Ignores the program's default device."""
    return torch.empty(shape, dtype=dtype, device="cpu")


def copy(target: Tensor, source: Tensor) -> None:
    """Autograd does not see this, as it does not see the library's own writes."""
    with torch.inference_mode():
        target.data.copy_(source)


def readable(tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """The tensor itself, or a plain copy of type `dtype`."""
    check(tensor)
    if dtype in (None, tensor.dtype) and _is_plain(tensor):
        return tensor
    staged = scratch(tensor.shape, dtype or tensor.dtype)
    copy(staged, tensor)
    return staged


def writable(tensor: Tensor, steps: Steps, dtype: torch.dtype | None = None) -> Tensor:
    """As readable(), and `steps` gains the copy back."""
    staged = readable(tensor, dtype)
    if staged is not tensor:
        copy_later(tensor, staged, steps)
    return staged


def copy_later(target: Tensor, source: Tensor, steps: Steps) -> None:
    if any(not step and size > 1 for size, step in zip(target.shape, target.stride(), strict=True)):
        raise ValueError("an expanded tensor cannot hold a result; give a .clone() of it")
    steps.append(partial(copy, target, source))


def span(plain: Tensor) -> tuple[int, int]:
    """The addresses at which its bytes start and end."""
    start = plain.data_ptr()
    return start, start + plain.numel() * plain.element_size()


def apart(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[Tensor]:
    """The plain `inputs`, with a copy in place of each that one of `outputs` would overwrite."""
    written = sorted(span(output) for output in outputs if output.numel())

    def is_overwritten(start: int, end: int) -> bool:
        before = bisect_left(written, (end,))
        return before > 0 and written[before - 1][1] > start

    return [data.clone() if is_overwritten(*span(data)) else data for data in inputs]


def buffer(plain: Tensor) -> Any:
    """A DLPack capsule, for one use. It leaves the tensor resizable, as fully_shard() needs."""
    if plain.dtype not in _REAL:
        plain = torch.view_as_real(plain) if plain.is_complex() else plain.view(torch.uint8)
    # The alias keeps its storage even if the program gives the tensor another.
    return to_dlpack(plain.detach())


def check_pieces(pieces: Sequence[Tensor], count: int, like: Tensor, name: str) -> None:
    """Checks that a list has a tensor for each of `count` ranks, of the same type as `like`."""
    if len(pieces) != count:
        raise ValueError(
            f"{name} has {len(pieces)} tensors, and needs one for each of {count} ranks"
        )
    for piece in pieces:
        check(piece)
        check_dtype(piece, like, name)


def check_dtype(tensor: Tensor, like: Tensor, name: str) -> None:
    if tensor.dtype != like.dtype:
        raise ValueError(f"{name} has {tensor.dtype}, and needs {like.dtype} like the other tensor")


def check_shape(piece: Tensor, like: Tensor, name: str) -> None:
    """Dimensions of size 1 do not count, so a scalar fits a tensor of one element."""
    if [n for n in piece.shape if n != 1] != [n for n in like.shape if n != 1]:
        raise ValueError(
            f"{name} has a tensor of shape {tuple(piece.shape)}, and needs {tuple(like.shape)}"
        )


def check_whole(whole: Tensor, count: int, piece: Tensor, name: str) -> None:
    """Checks that `whole` is `count` tensors like `piece`, stacked or concatenated."""
    check(whole)
    check(piece)
    check_dtype(whole, piece, name)
    if whole.numel() != count * piece.numel():
        raise ValueError(
            f"{name} has shape {tuple(whole.shape)}, and needs to hold {count} tensors of shape "
            f"{tuple(piece.shape)}, one for each rank"
        )


def stack(pieces: Sequence[Tensor], count: int, like: Tensor, name: str) -> Tensor:
    """A copy of the input `pieces` as one tensor."""
    check(like)
    check_pieces(pieces, count, like, name)
    whole = scratch((count, *like.shape), like.dtype)
    for piece, row in zip(pieces, whole, strict=True):
        check_shape(piece, like, name)
        copy(row.view(piece.shape), piece)
    return whole


def unstack(pieces: Sequence[Tensor], count: int, like: Tensor, name: str, steps: Steps) -> Tensor:
    """Room for the output `pieces` as one tensor. `steps` gains the copies to them."""
    check_pieces(pieces, count, like, name)
    whole = scratch((count, *like.shape), like.dtype)
    for piece, row in zip(pieces, whole, strict=True):
        check_shape(piece, like, name)
        copy_later(piece, row.view(piece.shape), steps)
    return whole


class Reduction(NamedTuple):
    """How the library carries out a ReduceOp: as `name`, on elements of type `dtype`."""

    name: Literal["sum", "product", "min", "max", "and", "or", "xor"]
    dtype: torch.dtype
    is_average: bool = False

    def output(self, tensor: Tensor, count: int, steps: Steps) -> Tensor:
        """As writable(), for the result from `count` ranks."""
        staged = writable(tensor, steps, self.dtype)
        if self.is_average:
            steps.insert(0, partial(_divide, staged, count))
        return staged


def _divide(tensor: Tensor, count: int) -> None:
    with torch.inference_mode():
        tensor.data.div_(count, rounding_mode="trunc" if tensor.dtype in _INTEGERS else None)


def _reductions() -> dict[tuple[Any, torch.dtype], Reduction]:
    rows: list[tuple[Any, Any, list[torch.dtype], Any]] = [
        # The operation, the library's name for it, its types, and its name on bool.
        (ReduceOp.SUM, "sum", _INTEGERS + _FLOATS + _COMPLEX, "or"),
        (ReduceOp.PRODUCT, "product", _INTEGERS + _FLOATS, "and"),
        (ReduceOp.MIN, "min", _INTEGERS + _FLOATS, "and"),
        (ReduceOp.MAX, "max", _INTEGERS + _FLOATS, "or"),
        (ReduceOp.BAND, "and", _INTEGERS, "and"),
        (ReduceOp.BOR, "or", _INTEGERS, "or"),
        (ReduceOp.BXOR, "xor", _INTEGERS, "xor"),
    ]
    table: dict[tuple[Any, torch.dtype], Reduction] = {}
    for op, name, dtypes, on_bool in rows:
        table |= {(op, dtype): Reduction(name, dtype) for dtype in dtypes}
        table[op, torch.bool] = Reduction(on_bool, torch.bool)
    # A sum may overflow a narrow type where the average does not.
    sums = dict.fromkeys(_dtypes("int8 int16 int32 int64 uint8 uint16 uint32"), torch.int64)
    sums |= {dtype: dtype for dtype in _FLOATS + _COMPLEX}
    sums |= {torch.float16: torch.float32, torch.complex32: torch.complex64}
    for dtype, wide in sums.items():
        table[ReduceOp.AVG, dtype] = Reduction("sum", wide, is_average=True)
    return table


_REDUCTIONS = _reductions()


def reduction(op: ReduceOp, tensor: Tensor) -> Reduction:
    asked = getattr(op, "op", op)  # A ReduceOp wraps a RedOpType, and callers give either.
    if found := _REDUCTIONS.get((asked, tensor.dtype)):
        return found
    check(tensor)
    kinds = ReduceOp.RedOpType.__members__
    offered = [name for name, kind in kinds.items() if (kind, tensor.dtype) in _REDUCTIONS]
    cure = f"that type has {', '.join(offered)}" if offered else "convert it with .float()"
    raise ValueError(f"the verbena backend has no ReduceOp.{asked.name} for {tensor.dtype}; {cure}")
