"""Turns what a user hands to a term into checked tensors that the term owns."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

Array = Tensor | np.ndarray | Sequence[Any] | float

_FLOATS = {
    name: dtype
    for dtype in (torch.float32, torch.float64)
    for name in (str(dtype), str(dtype).removeprefix("torch."))
}


def _copy(name: str, values: Array) -> Tensor:
    """On the CPU, where checks wait for nothing and float64 exists."""
    if isinstance(values, np.ndarray):
        values = values.copy()  # torch refuses reversed views
    try:
        tensor = torch.as_tensor(values, device="cpu")
        return tensor.detach().clone(memory_format=torch.contiguous_format)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None


def axes(name: str, values: Array) -> int:
    return _copy(name, values).dim()


def _shaped(name: str, tensor: Tensor, shape: tuple[int | None, ...]) -> Tensor:
    """None in `shape` is any size. A lone number fills a shape that is known."""
    sizes = [size or 0 for size in shape]
    if tensor.dim() == 0 and None not in shape:
        return tensor.expand(sizes).clone()
    if tensor.numel() == 0 and 0 in sizes:
        return tensor.reshape(sizes)
    if tensor.dim() != len(shape) or any(
        size not in (None, got) for size, got in zip(shape, tensor.shape, strict=True)
    ):
        expected = str(shape).replace("None", "M")
        raise ValueError(f"{name} must have shape {expected}, got {tuple(tensor.shape)}")
    return tensor


def integers(name: str, values: Array, *shape: int | None) -> Tensor:
    tensor = _copy(name, values)
    if tensor.numel() and (tensor.is_floating_point() or tensor.dtype == torch.bool):
        raise ValueError(f"{name} must hold integers, got {tensor.dtype}")
    return _shaped(name, tensor.long(), shape).to(choose_device(values))


def indices(name: str, values: Array, *shape: int | None, limit: int | None = None) -> Tensor:
    tensor = integers(name, values, *shape)
    bad = tensor < 0 if limit is None else (tensor < 0) | (tensor >= limit)
    if bad.any():
        expected = "0 or more" if limit is None else f"from 0 to {limit - 1}"
        raise ValueError(f"{name} must hold indices {expected}, got {int(tensor[bad][0])}")
    return tensor


def reals_on_cpu(name: str, values: Array, *shape: int | None, dtype: torch.dtype) -> Tensor:
    if not isinstance(values, Tensor):  # Python floats must not pass through float32
        try:
            values = np.array(values, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must be an array of numbers: {error}") from None
    tensor = _shaped(name, _copy(name, values).to(dtype), shape)
    if not tensor.isfinite().all():
        raise ValueError(f"{name} must be finite, got {float(tensor[~tensor.isfinite()][0])}")
    return tensor


def reals(name: str, values: Array, *shape: int | None, dtype: torch.dtype) -> Tensor:
    return reals_on_cpu(name, values, *shape, dtype=dtype).to(choose_device(values))


def number(name: str, value: float) -> float:
    return float(reals_on_cpu(name, value, dtype=torch.float64))


def parameter(name: str, values: Array, *shape: int | None, dtype: torch.dtype) -> nn.Parameter:
    return nn.Parameter(reals(name, values, *shape, dtype=dtype))


def check_sign(name: str, values: Tensor, *, allow_zero: bool) -> None:
    if (values < 0 if allow_zero else values <= 0).any():
        expected = "zero or positive" if allow_zero else "positive"
        raise ValueError(f"{name} must be {expected}, got {float(values.detach().min())}")


def checked_positive(name: str, value: float, or_zero: bool = False) -> float:
    checked = reals_on_cpu(name, value, dtype=torch.float64)
    check_sign(name, checked, allow_zero=or_zero)
    return float(checked)


def checked_count(name: str, value: int, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= value < 2**63:
        raise ValueError(f"{name} must be an integer from {least} to below 2^63, got {value!r:.60}")
    return int(value)


def type_table(
    name: str, values: Array, like: Tensor | None, dtype: torch.dtype, symmetric: bool = True
) -> nn.Parameter:
    """(T, T), or (B, T, T) with a table for each system of a batch. `like` gives the shape."""
    free = [None] * (3 if axes(name, values) == 3 else 2)
    table = parameter(name, values, *(free if like is None else like.shape), dtype=dtype)
    if not symmetric:
        if table.shape[-2] != table.shape[-1]:
            raise ValueError(f"{name} must be a square table, got shape {tuple(table.shape)}")
    elif table.shape[-2] != table.shape[-1] or not torch.allclose(table, table.mT):
        raise ValueError(
            f"{name} must be a symmetric (T, T) table, got an asymmetric {tuple(table.shape)}"
        )
    return table


def choose_dtype(dtype: torch.dtype | None, *values: Array) -> torch.dtype:
    """The one given, else that of the first floating tensor or array, else torch's default."""
    found = (_FLOATS[name] for v in values if (name := str(getattr(v, "dtype", ""))) in _FLOATS)
    dtype = dtype or next(found, torch.get_default_dtype())
    if dtype not in (torch.float32, torch.float64):
        raise ValueError(f"dtype must be torch.float32 or torch.float64, got {dtype}")
    return dtype


def choose_device(*values: Array) -> torch.device:
    """That of the first tensor that is not on the CPU, else torch's default."""
    devices = (v.device for v in values if isinstance(v, Tensor) and v.device.type != "cpu")
    return next(devices, None) or torch.get_default_device()


def gather_on_device(module: nn.Module) -> None:
    """Moves all its tensors to the device that any of them was given on."""
    module.to(choose_device(*module.parameters(), *module.buffers()))


def first_real(module: nn.Module, otherwise: Tensor) -> Tensor:
    """A parameter that shows the module's dtype and device, if it has one."""
    return next((each for each in module.parameters() if each.is_floating_point()), otherwise)


def unique_pairs(name: str, pairs: Tensor) -> Tensor:
    """Each unordered pair once, sorted."""
    device, pairs = pairs.device, pairs.cpu()  # not every device can sort or shift int64
    low, high = pairs.amin(1), pairs.amax(1)
    if (low == high).any():
        raise ValueError(f"{name} must join two atoms, got {int(low[low == high][0])} twice")
    keys = (low << 32 | high).unique()
    return torch.stack([keys >> 32, keys & 0xFFFFFFFF], 1).to(device)
