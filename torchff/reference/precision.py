"""Steps that want float64, on devices that may lack it, as Apple's MPS does."""

from __future__ import annotations

import torch
from torch import Tensor


def widest(like: Tensor) -> torch.dtype:
    """The dtype of sums on this tensor's device: float64, where it is known to exist."""
    return torch.float64 if like.device.type in ("cpu", "cuda", "meta") else like.dtype


def in_float64(values: Tensor) -> Tensor:
    """On the CPU, if their own device may have no float64."""
    return (values if widest(values) == torch.float64 else values.cpu()).double()


def back_to(like: Tensor, values: Tensor) -> Tensor:
    """Undoes `in_float64`. Rounding comes first, so that no float64 reaches the device."""
    return values.to(like.dtype).to(like.device)
