"""Checks the layer's arguments, and lays frames end to end like a concatenated batch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ... import ops
from ...reference.moments import pack_quadrupoles
from .cells import as_numpy

NUMBERS = (int, float, np.floating)  # torch 2.10 cannot compile a test against a union
Periodic = bool | Sequence[bool] | Sequence[Sequence[bool]] | Tensor | np.ndarray


def _described(value: Any) -> str:
    if not isinstance(value, Tensor):
        return type(value).__name__
    return f"{value.dtype} of shape {tuple(value.shape)} on {value.device}"


def _check(name: str, value: Any, coords: Tensor, *shapes: tuple[int, ...]) -> None:
    if not (
        isinstance(value, Tensor)
        and value.shape in shapes
        and value.dtype == coords.dtype
        and value.device == coords.device
    ):
        expected = " or ".join(map(str, dict.fromkeys(shapes)))
        raise ValueError(
            f"{name} must be {coords.dtype} of shape {expected} on {coords.device}, to go with"
            f" coords, got {_described(value)}"
        )


def atom_counts(
    coords: Tensor, box: Tensor | None, batch: Tensor | None, systems: int | None
) -> tuple[int, ...]:
    """The number of atoms in each system."""
    if not (
        isinstance(coords, Tensor)
        and coords.dtype in (torch.float32, torch.float64)
        and coords.dim() in (2, 3)
        and coords.shape[-1] == 3
    ):
        raise ValueError(
            "coords must be float32 or float64 of shape (N, 3) or (B, N, 3),"
            f" got {_described(coords)}"
        )
    if batch is None:
        if systems is not None:
            raise ValueError(f"systems must be None without batch, got {systems}")
        return (coords.shape[-2],) * (len(coords) if coords.dim() == 3 else 1)
    if not isinstance(batch, Tensor) or coords.shape != (*batch.shape, 3) or batch.dim() != 1:
        raise ValueError(
            f"batch must have shape (N,) for coords (N, 3), got {_described(batch)} for coords of"
            f" shape {tuple(coords.shape)}"
        )
    batch = batch.cpu()
    if systems is None:
        systems = int(batch.max()) + 1 if len(batch) else 0
        if isinstance(box, Tensor) and box.dim() == 3:
            systems = len(box)
    elif not isinstance(systems, Integral) or systems < 0:
        raise ValueError(f"systems must be a whole number of 0 or more, got {systems!r}")
    return tuple(ops.batch_offsets(batch, systems).diff().tolist())


def box_values(box: Tensor | None, coords: Tensor, systems: int, batched: bool) -> np.ndarray:
    """(B, 3, 3) or (3, 3)."""
    if box is None:
        return np.eye(3)
    _check("box", box, coords, (3, 3), *[(systems, 3, 3)] * batched)
    return as_numpy(box)


def periodic_axes(periodic: Periodic, box: Tensor | None, systems: int) -> np.ndarray:
    """(B, 3), (3,) or (). Without a box there are none."""
    if isinstance(periodic, bool):
        return np.asarray(periodic and box is not None)
    axes = np.asarray(periodic.tolist() if isinstance(periodic, Tensor) else periodic)
    if (axes.size and axes.dtype != bool) or axes.shape not in ((), (3,), (systems, 3)):
        raise ValueError(
            f"periodic must be a bool, three bools, or bools of shape ({systems}, 3),"
            f" got {axes.dtype} of shape {axes.shape}"
        )
    return axes.astype(bool) if box is not None else np.asarray(False)


def per_atom(name: str, values: Any, coords: Tensor, *own: int) -> Tensor:
    """For all the atoms in one row. Frames may share theirs."""
    shape = (*coords.shape[:-1], *own)
    _check(name, values, coords, shape, (coords.shape[-2], *own))
    return values if coords.dim() == 2 else values.expand(shape).flatten(0, 1)


def packed_moments(
    coords: Tensor, charges: Tensor | None, dipoles: Tensor | None, quadrupoles: Tensor | None
) -> Tensor:
    """(atoms, K), or (atoms,) for charges alone. Lower moments that are None are zero."""
    if dipoles is None and quadrupoles is None:
        return per_atom("charges", charges, coords)
    zeros = coords.new_zeros(coords.shape[:-1].numel(), 3)
    parts = [
        zeros[:, :1] if charges is None else per_atom("charges", charges, coords)[:, None],
        zeros if dipoles is None else per_atom("dipoles", dipoles, coords, 3),
    ]
    if quadrupoles is not None:
        parts.append(pack_quadrupoles(per_atom("quadrupoles", quadrupoles, coords, 3, 3)))
    return torch.cat(parts, 1)


def checked_widths(widths: Any, coords: Tensor, own_energy: bool) -> tuple[Tensor, float]:
    """The widths as a tensor for all atoms, or of shape () for all alike, and the largest."""
    if isinstance(widths, NUMBERS):
        widths = coords.new_tensor(widths)
    if not isinstance(widths, Tensor) or widths.dim():
        per_atom("widths", widths, coords)
    values = as_numpy(widths)
    least, most = (values.min(), values.max()) if values.size else (1.0, 1.0)
    if not (least > 0 if own_energy else least >= 0) or most == math.inf:
        expected = "positive with self_energy=True" if own_energy else "zero or positive"
        raise ValueError(f"widths must be finite and {expected}, got {least:g} to {most:g}")
    return widths, float(most)
