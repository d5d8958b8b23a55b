"""A backend of torch.distributed, for CPU tensors. Importing this module registers it.

import verbena.torch
torch.distributed.init_process_group("verbena")
"""

import torch
import torch.distributed

from verbena.torch._process_group import NAME, ProcessGroup

__all__ = ["ProcessGroup", "register"]


def register() -> None:
    """Make the backend "verbena" known to PyTorch, which calls this through an entry point."""
    backends = torch.distributed.Backend
    if not hasattr(backends, NAME.upper()):
        options = {"devices": ["cpu"]} if torch.__version__ >= (2, 1) else {}
        backends.register_backend(NAME, ProcessGroup, **options)


register()
