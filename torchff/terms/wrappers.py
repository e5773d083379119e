"""Looks behind the tensors that torch.func hands to a function."""

from __future__ import annotations

import torch
from torch import Tensor
from torch._C import _functorch


def plain_values(tensor: Tensor) -> Tensor:
    """With a leading axis for each vmap over it. Call it with the transforms disabled."""
    batch_dims = []
    while _functorch.is_functorch_wrapped_tensor(tensor):
        if _functorch.is_functionaltensor(tensor):
            torch._sync(tensor)
        if _functorch.is_batchedtensor(tensor):
            batch_dims.append(_functorch.maybe_get_bdim(tensor))
        tensor = _functorch.get_unwrapped(tensor)
    for done, dim in enumerate(reversed(batch_dims)):
        tensor = tensor.movedim(done + dim, done)
    return tensor


def is_vmapped(tensor: Tensor | None) -> bool:
    if tensor is None or not torch._C._are_functorch_transforms_active():
        return False
    with torch._C._DisableFuncTorch():
        return plain_values(tensor).dim() > tensor.dim()


def nests_in_forward_mode() -> bool:
    """Whether torch.func takes a `jvp` of some other derivative, as its `hessian` does."""
    if torch.compiler.is_compiling() or not torch._C._are_functorch_transforms_active():
        return False
    jvp, grad = _functorch.TransformType.Jvp, _functorch.TransformType.Grad
    kinds = [each.key() for each in _functorch.get_interpreter_stack() or ()]
    return jvp in [kind for kind in kinds if kind in (jvp, grad)][:-1]
