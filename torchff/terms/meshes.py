"""Holds PME to its tolerance in the box of each call, without waiting for a GPU."""

from __future__ import annotations

import torch
from torch import Tensor

from ..ops.transforms import outside_transforms, plain_slices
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
    with outside_transforms():
        choices = {method.for_vectors(plain.tolist()) for (plain,) in plain_slices([box])}
    return choices.pop() if len(choices) == 1 else None
