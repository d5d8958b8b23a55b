"""Getting a DLPack capsule from a tensor that has no buffer protocol."""

import sys
from typing import Any

from verbena import _errors


def _refuse(text: str) -> _errors.Error:
    return _errors.make(_errors.ArgumentError.code, "buffer", text)


def _export_torch(torch: Any, tensor: Any) -> object:
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_meta:
        raise _refuse("the tensor is sparse, quantized or has no data; pass a plain, dense one")
    # DLPack would give the bytes from before these lazy operations.
    if tensor.is_conj() or tensor.is_neg():
        raise _refuse("the tensor is a conjugate or negated view; pass a clone() of it")
    # The alias keeps its storage even if the program gives the tensor another.
    alias = tensor.detach()
    if alias.device.type == "cpu":
        # A capsule does not stop resize_() from freeing the bytes. A view in NumPy does.
        alias.as_strided((0,), (1,), 0).view(torch.uint8).numpy()
    return torch.utils.dlpack.to_dlpack(alias)


def export(tensor: Any) -> object:
    torch = sys.modules.get("torch")
    if torch and isinstance(tensor, torch.Tensor):
        return _export_torch(torch, tensor)
    try:
        return tensor.__dlpack__(max_version=(1, 0), copy=False)
    except TypeError:  # It knows only DLPack 0.
        return tensor.__dlpack__()
