"""Holds PME to its tolerance in the box of each call, without waiting for a GPU."""

from __future__ import annotations

import torch
from torch import Tensor

from ..ops.transforms import outside_transforms, plain_slices
from .electrostatics import MESH_SLACK, PME, REDUCED_SLANT


def fit_mesh(method: PME, box: Tensor) -> tuple[PME, Tensor | None]:
    """The parameters to use, and if the box cannot be read, a factor for the results: 1 or NaN."""
    if method.spacing is None:
        return method, None
    if is_readable(box):
        # The mesh sets the shapes of a compiled graph, so the choice is made outside it.
        choose = torch.compiler.disable(_choose) if torch.compiler.is_compiling() else _choose
        if chosen := choose(method, box):
            return chosen, None
    return method, _nan_if_coarse(method, method.spacing, box.detach())


def is_readable(box: Tensor) -> bool:
    """Reading costs nothing on a device without kernels: each operator is checked on the CPU."""
    return not (box.is_cuda or box.is_meta or torch.compiler.is_exporting())


def _choose(method: PME, box: Tensor) -> PME | None:
    """None if the boxes of a vmap need different meshes."""
    if not torch._C._are_functorch_transforms_active():
        return method.for_vectors(box.tolist())
    with outside_transforms():
        choices = {method.for_vectors(plain.tolist()) for (plain,) in plain_slices([box])}
    return choices.pop() if len(choices) == 1 else None


def _nan_if_coarse(method: PME, spacing: float, box: Tensor) -> Tensor:
    """The test of `PME.for_vectors` in tensors. It copies nothing to the device or from it."""
    twice = torch.cat([box, box])
    faces = torch.linalg.cross(twice[1:4], twice[2:5])
    edges, areas = (torch.linalg.vector_norm(rows, dim=1) for rows in (box, faces))
    slants = edges * areas / (REDUCED_SLANT * (box[0] * faces[0]).sum().abs())
    lengths = edges * slants.clamp(min=1) ** (1 / (method.order - 1))
    x, y, z = (lengths[i] <= MESH_SLACK * spacing * size for i, size in enumerate(method.mesh))
    fits = (x & y & z).to(box.dtype)
    return fits / fits
