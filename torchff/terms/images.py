"""Nearest images in PyTorch, for any cell and any kind of batch."""

import torch
from torch import Tensor

from .systems import owners_of


def to_nearest_images(
    coords: Tensor, points: Tensor, box: Tensor, offsets: Tensor | None
) -> Tensor:
    """The lattice vector that takes each atom's point nearest to it, differentiable for `box`."""
    # The kernels find the image: a unit spring of no length pulls along the vector to it.
    ends = torch.stack([coords, points], -2).detach().nan_to_num(0.0, 0.0, 0.0).flatten(-3, -2)
    rows = torch.arange(ends.shape[-2], device=coords.device).view(-1, 2)
    ones = coords.new_ones(rows.shape[0])
    pulls = torch.ops.torchff.compute_harmonic_bond_energy_and_gradients(
        1, ends, rows, 0 * ones, ones, box.detach(), None if offsets is None else 2 * offsets
    )[1]
    moved = pulls[..., 1::2, :] - (ends[..., 1::2, :] - ends[..., ::2, :])

    owners = owners_of(rows[:, 0] // 2, offsets)
    cells = box[owners] if owners is not None and box.dim() == 3 else box.unsqueeze(-3)
    vectors = cells.detach()
    faces = torch.linalg.cross(vectors.roll(-1, -2), vectors.roll(-2, -2))
    steps = ((moved.unsqueeze(-2) * faces).sum(-1) / (vectors * faces).sum(-1)).round()
    return (steps.unsqueeze(-1) * cells).sum(-2)
