"""The dense Hessian of a small system."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

MAX_ATOMS = 2000  # 288 MB in float64


def check_size(coords: Tensor, max_atoms: int) -> None:
    if coords.dim() != 2:
        raise ValueError(f"coords must be one frame, of shape (N, 3), got {tuple(coords.shape)}")
    if len(coords) > max_atoms:
        gigabytes = coords.numel() ** 2 * coords.element_size() / 1e9
        raise ValueError(
            f"coords must hold at most {max_atoms:,} atoms for a Hessian, got {len(coords):,},"
            f" whose matrix would take {gigabytes:.3g} GB: raise max_atoms if you mean it"
        )


def dense_hessian(
    energy: Callable[[Tensor, Tensor | None], Tensor], coords: Tensor, box: Tensor | None
) -> Tensor:
    """One Hessian-vector product for each row: batching them would bypass the kernels."""
    with torch.inference_mode(False), torch.enable_grad():
        coords = coords.detach().clone().requires_grad_()
        box = None if box is None else box.detach().clone()
        (gradient,) = torch.autograd.grad(energy(coords, box), coords, create_graph=True)
        size = coords.numel()
        matrix = coords.new_zeros(size, size)
        if gradient.requires_grad:  # otherwise the energy is linear
            for row in range(size):
                (product,) = torch.autograd.grad(
                    gradient[divmod(row, 3)], coords, retain_graph=True, materialize_grads=True
                )
                matrix[row] = product.detach().flatten()
    return (matrix + matrix.T).div_(2)
