"""Checks the arguments of a call. All but `check_types` also runs as TorchScript."""

from __future__ import annotations

import torch
from torch import Tensor

from .. import ops


def shape_text(tensor: Tensor) -> str:
    """As Python prints a tuple, which TorchScript cannot make of a shape."""
    sizes = ", ".join([str(size) for size in tensor.shape])
    return f"({sizes},)" if tensor.dim() == 1 else f"({sizes})"


def check_types(
    parameter: Tensor | None, coords: Tensor, box: Tensor | None, batch: Tensor | None
) -> None:
    if not isinstance(coords, Tensor):
        raise TypeError(f"coords must be a tensor, got {type(coords).__name__}")
    for name, tensor in (("box", box), ("batch", batch)):
        if tensor is not None and not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a tensor or None, got {type(tensor).__name__}")
    own = coords if parameter is None else parameter
    for name, tensor in (("coords", coords), ("box", box)):
        if tensor is not None and (tensor.dtype, tensor.device) != (own.dtype, own.device):
            raise ValueError(
                f"{name} must be {own.dtype} on {own.device}, like the parameters,"
                f" got {tensor.dtype} on {tensor.device}"
            )
    if batch is not None and (batch.dtype, batch.device) != (torch.int64, own.device):
        raise ValueError(
            f"batch must be torch.int64 on {own.device}, got {batch.dtype} on {batch.device}"
        )


def find_offsets(
    coords: Tensor, box: Tensor | None, batch: Tensor | None, systems: int | None
) -> Tensor | None:
    """Checks the shapes. For concatenated systems, gives where each begins and the last ends."""
    if coords.dim() < 2 or coords.dim() > 3 or coords.shape[-1] != 3:
        raise ValueError(f"coords must have shape (N, 3) or (B, N, 3), got {shape_text(coords)}")
    if batch is None:
        if systems is not None:
            raise ValueError(f"systems must be None unless batch is given, got {systems}")
        _check_box(box, coords.shape[0] if coords.dim() == 3 else None)
        return None
    if coords.dim() != 2:
        raise ValueError(f"coords must have shape (N, 3) with batch, got {shape_text(coords)}")
    if batch.dim() != 1 or batch.shape[0] != coords.shape[0]:
        raise ValueError(f"batch must have shape ({coords.shape[0]},), got {shape_text(batch)}")
    count = _count_systems(box, batch, systems)
    _check_box(box, count)
    return ops.batch_offsets(batch, count)


def _count_systems(box: Tensor | None, batch: Tensor, systems: int | None) -> int:
    if systems is not None:
        if systems < 0:
            raise ValueError(f"systems must be zero or positive, got {systems}")
        return systems
    if box is not None and box.dim() == 3:
        return box.shape[0]
    if not torch.jit.is_scripting():
        _check_readable()
    return max(int(batch[-1]) + 1, 0) if batch.shape[0] > 0 else 0


def _check_readable() -> None:
    if torch.compiler.is_compiling():
        raise ValueError(
            "systems must be given under torch.compile or torch.export, which cannot read it from"
            " batch, unless box has shape (B, 3, 3)"
        )


def _check_box(box: Tensor | None, count: int | None) -> None:
    if box is not None:
        shared = box.dim() == 2
        fits = shared or (count is not None and box.dim() == 3 and box.shape[0] == count)
        if not fits or box.shape[-2] != 3 or box.shape[-1] != 3:
            expected = "(3, 3)" if count is None else f"({count}, 3, 3) or (3, 3)"
            raise ValueError(f"box must have shape {expected}, got {shape_text(box)}")
