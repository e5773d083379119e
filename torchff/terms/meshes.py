"""Holds PME to its tolerance in the box of each call, without waiting for a GPU."""

from __future__ import annotations

import torch
from torch import Tensor
from torch._C import _functorch

from .electrostatics import MESH_SLACK, PME


def fit_mesh(method: PME, box: Tensor) -> tuple[PME, float | None]:
    """The parameters to use, and if the box cannot be read, a spacing for the kernel to enforce."""
    if method.spacing is None:
        return method, None
    if is_readable(box) and (chosen := _choose(method, box)):
        return chosen, None
    return method, MESH_SLACK * method.spacing


def is_readable(box: Tensor) -> bool:
    """Reading costs nothing on a device without kernels: each operator is checked on the CPU."""
    return not (box.is_cuda or box.is_meta or torch.compiler.is_compiling())


def _choose(method: PME, box: Tensor) -> PME | None:
    """None if the boxes of a vmap need different meshes."""
    if not torch._C._are_functorch_transforms_active():
        return method.for_vectors(box.tolist())
    with torch._C._DisableFuncTorch():
        choices = {method.for_vectors(plain.tolist()) for plain in _plain_boxes(box)}
    return choices.pop() if len(choices) == 1 else None


def _plain_boxes(box: Tensor) -> list[Tensor]:
    """The values behind the wrappers of torch.func: one box, or one for each slice of a vmap."""
    batch_dims = []
    while _functorch.is_functorch_wrapped_tensor(box):
        if _functorch.is_functionaltensor(box):
            torch._sync(box)
        if _functorch.is_batchedtensor(box):
            batch_dims.append(_functorch.maybe_get_bdim(box))
        box = _functorch.get_unwrapped(box)
    boxes = [box]
    for dim in reversed(batch_dims):
        boxes = [piece for each in boxes for piece in each.unbind(dim)]
    return boxes
