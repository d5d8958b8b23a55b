"""The exception by which programs expect a backend of torch.distributed to fail."""

import torch.distributed

# PyTorch 2 has this subclass of RuntimeError.
BackendError: type[Exception] = getattr(torch.distributed, "DistBackendError", RuntimeError)
