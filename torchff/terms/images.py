"""Nearest images in PyTorch, for any cell and any kind of batch. They are differentiable for the
cell, in every mode."""

import torch
from torch import Tensor

from ..reference.geometry import combine
from .systems import owners_of


def to_nearest_images(
    coords: Tensor, points: Tensor, box: Tensor, offsets: Tensor | None
) -> Tensor:
    """The lattice vector that takes each atom's point nearest to it."""
    vectors = (points - coords).detach().nan_to_num(0.0, 0.0, 0.0)
    jumps = _jumps(vectors, box.detach(), offsets)
    owners = owners_of(torch.arange(jumps.shape[-2], device=box.device), offsets)
    cells = box.unsqueeze(-3) if owners is None or box.dim() == 2 else box[owners]
    return _on_lattice(jumps, cells)


def nearest_image(vectors: Tensor, box: Tensor) -> Tensor:
    """`box` is (3, 3), or (B, 1, 3, 3) for frames, or has a cell for each row."""
    if box.numel() == 0:
        return vectors
    cells = box.detach().reshape(-1, 3, 3)
    plain = vectors.detach() + torch.zeros_like(box.detach()[..., 0, :])
    by_cell = plain.reshape(cells.shape[0], plain.numel() // (3 * cells.shape[0]), 3)
    return vectors + _on_lattice(_jumps(by_cell, cells, None).reshape(plain.shape), box)


def _jumps(vectors: Tensor, box: Tensor, offsets: Tensor | None) -> Tensor:
    """From each vector to its shortest image, which is the gradient of ½·r². The bond operator
    finds that in a cell of any shape, where rounding would not."""
    ends = torch.stack([torch.zeros_like(vectors), vectors], -2).flatten(-3, -2)
    rows = torch.arange(ends.shape[-2], device=ends.device).view(vectors.shape[-2], 2)
    k = torch.ones(rows.shape[0], dtype=ends.dtype, device=ends.device)
    gradient = torch.ops.torchff.compute_harmonic_bond_energy_and_gradients(
        1, ends, rows, torch.zeros_like(k), k, box, None if offsets is None else 2 * offsets
    )[1]
    return gradient[..., 1::2, :] - vectors


def _on_lattice(jumps: Tensor, cells: Tensor) -> Tensor:
    """As whole multiples of the lattice vectors."""
    plain = cells.detach()
    faces = torch.linalg.cross(plain.roll(-1, -2), plain.roll(-2, -2))
    duals = faces / (plain * faces).sum(-1, keepdim=True)
    return combine(combine(jumps, duals.movedim(-1, 0)).round(), cells.movedim(-2, 0))
