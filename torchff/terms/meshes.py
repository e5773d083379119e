"""Holds PME to its tolerance in the boxes of each call, without waiting for a GPU."""

from typing import NamedTuple

import torch
from torch import Tensor

from .electrostatics import MESH_SLACK, PME, Ewald, ReactionField
from .wrappers import plain_values


class Method(NamedTuple):
    """A term's electrostatics, as the operators take it and as TorchScript can hold it."""

    alpha: float | None
    dielectric: float | None
    mesh: tuple[int, int, int]  # or the waves of a plain Ewald sum
    order: int  # zero if there is no mesh
    max_spacing: float | None


def choose_method(given: PME | Ewald | ReactionField | None, box: Tensor | None) -> Method:
    if isinstance(given, Ewald):
        return Method(float(given.alpha), None, given.waves, 0, None)
    if not isinstance(given, PME):
        return Method(None, None if given is None else float(given.dielectric), (0, 0, 0), 0, None)
    fitted, max_spacing = fit_mesh(given, box)
    return Method(float(fitted.alpha), None, fitted.mesh, int(fitted.order), max_spacing)


def fit_mesh(method: PME, box: Tensor | None) -> tuple[PME, float | None]:
    """The parameters to use, and if no box can be read, a spacing for the kernel to enforce."""
    if method.spacing is None:
        return method, None
    if box is None or not is_readable(box):
        return method, MESH_SLACK * method.spacing
    if not torch._C._are_functorch_transforms_active():
        return _choose(method, box), None
    with torch._C._DisableFuncTorch():
        return _choose(method, plain_values(box)), None


def is_readable(box: Tensor) -> bool:
    """Reading costs nothing on a device without kernels: each operator is checked on the CPU."""
    return not (box.is_cuda or box.is_meta or torch.compiler.is_compiling())


def _choose(method: PME, box: Tensor) -> PME:
    if box.dim() == 2:
        return method.for_vectors(box.tolist())
    return method.for_boxes(box.detach().reshape(-1, 3, 3).cpu().double().numpy())
