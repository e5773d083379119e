"""The checks of operators whose kernels are Python, where broadcasting would hide a wrong shape."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ._derivatives import positions

Arguments = Mapping[str, Any]


def with_tensors_checked(operator: Any, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """As a native kernel does. The dispatcher lets None pass for a tensor that is not optional, and
    an expanded view costs its caller nothing, whatever its size."""
    arguments = [(each.name, str(each.type) == "Tensor") for each in operator._schema.arguments]

    def checked(*args: Any) -> Any:
        for (name, is_required), arg in zip(arguments, args, strict=False):
            if arg is None and is_required:
                raise ValueError(f"{name} must be a tensor, got None")
            # A subclass may be a tracer's, whose sizes are symbols.
            if type(arg) is not Tensor:
                continue
            if arg.numel() == 0 and max(arg.shape) > 2**28:
                raise ValueError(f"{name} is empty, but has the huge shape {tuple(arg.shape)}")
            if arg.numel() > 2**28 and 0 in arg.stride():
                raise ValueError(
                    f"{name} must hold at most 2^28 elements if it is an expanded view,"
                    f" got {arg.numel()}"
                )
        return kernel(*args)

    return checked


def count_atoms(coords: Tensor) -> int:
    if coords.dim() not in (2, 3) or coords.shape[-1] != 3:
        raise ValueError(f"coords must have shape (N, 3) or (B, N, 3), got {tuple(coords.shape)}")
    return coords.shape[-2]


def check_reals(coords: Tensor, *shapes: tuple[int, ...], **named: Tensor | None) -> None:
    """Each has one of the shapes. Frames may each have their own values."""
    allowed = dict.fromkeys([*shapes, *((*coords.shape[:-2], *shape) for shape in shapes)])
    for name, values in named.items():
        if values is None:
            continue
        if values.dtype != coords.dtype:
            raise ValueError(f"{name} must be {coords.dtype}, like coords, got {values.dtype}")
        if values.shape not in list(allowed):
            expected = " or ".join(map(str, allowed))
            raise ValueError(f"{name} must have shape {expected}, got {tuple(values.shape)}")


def check_solver(given: Arguments) -> None:
    coords, constant = given["coords"], given["coulomb_constant"]
    if coords.dtype not in (torch.float32, torch.float64):
        raise ValueError(f"coords must be float32 or float64, got {coords.dtype}")
    if not (math.isfinite(constant) and constant):
        raise ValueError(f"coulomb_constant must be finite and not zero, got {constant}")
    if not 0 <= given["tolerance"] <= torch.finfo(coords.dtype).max:
        raise ValueError(f"tolerance must be finite and not negative, got {given['tolerance']}")
    if given["max_iterations"] < 0:
        raise ValueError(f"max_iterations must not be negative, got {given['max_iterations']}")


def chosen_reals(name: str, bits: int, given: Arguments) -> list[Tensor]:
    """The arguments whose bits are set."""
    values = list(given.values())
    if bits < 0 or bits >> len(values):
        raise ValueError(
            f"{name} must hold one bit for each of {len(values)} arguments, got {bits}"
        )
    for i in positions(bits):
        if not (isinstance(values[i], Tensor) and values[i].is_floating_point()):
            raise ValueError(f"{list(given)[i]} has no gradient, but its bit is set in {name}")
    return [values[i] for i in positions(bits)]


def check_tangents(tangents: Sequence[Tensor], moved: Sequence[Tensor]) -> None:
    found, expected = ([(x.dtype, tuple(x.shape)) for x in each] for each in (tangents, moved))
    if found != expected:
        raise ValueError(f"tangents must be like the varied arguments, {expected}, got {found}")
