"""Errors that only a GPU can see.

Kernels do not wait for the host. A bad index, a NaN coordinate, a singular box, or a list that
overflowed in a captured graph makes their outputs NaN and sets a flag. A later call raises.
"""

from __future__ import annotations

import torch

from ._rules import load_extension
from .backend import backends

load_extension("device")


def check_device(device: torch.device | str | None = None) -> None:
    """Waits for a CUDA device, by default the current one, and raises ValueError if it is flagged.

    Other devices raise at the faulty call, so for them this does nothing.
    """
    device = torch.device("cuda" if device is None else device)
    if device.type == "cuda" and torch.cuda.is_initialized() and "cuda" in backends():
        torch.cuda.synchronize(device)  # the operator waits for the current stream only
    else:
        device = torch.device("cpu")
    torch.ops.torchff.check_device(torch.empty(0, device=device))
