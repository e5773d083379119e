"""Saves and loads models, with no pickle. docs/saving.md defines the format."""

from __future__ import annotations

import os
from pathlib import Path

import torch

from ...model import Model
from ...terms import arrays
from . import container
from .records import describe, rebuild

__all__ = ["load_model", "save_model"]


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Writes a safetensors file, whole or not at all. Only built-in terms can be saved."""
    if not isinstance(model, Model):
        raise TypeError(f"model must be a torchff.Model, got {type(model).__name__}")
    try:
        record, tensors = describe(model)
        rebuild(record, tensors)  # an edited model must not leave a file that cannot be loaded
    except ValueError as error:
        raise ValueError(f"cannot save the model: {error}") from None
    container.write(Path(path), record, tensors)


def load_model(
    path: str | os.PathLike[str],
    *,
    dtype: torch.dtype | None = None,
    device: torch.device | str = "cpu",
) -> Model:
    """The model that `save_model` wrote, in the dtype it had unless `dtype` is given."""
    dtype = None if dtype is None else arrays.choose_dtype(dtype)
    device = torch.device(device)
    record, tensors = container.read(Path(path))
    try:
        model = rebuild(record, tensors, dtype)
    except ValueError as error:
        raise ValueError(f"{path}: not a valid model: {error}") from None
    except RecursionError:
        raise ValueError(f"{path}: not a valid model: it is nested too deeply") from None
    return model.to(device)
