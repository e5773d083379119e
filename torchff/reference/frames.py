"""Local frames, and the multipole moments that turn with them."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.linalg import cross

from .geometry import links, total
from .moments import pack_quadrupoles, unpack_moments

Z_THEN_X, BISECTOR, Z_BISECT, THREE_FOLD, Z_ONLY, NO_AXES = range(6)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)


def _unit(vectors: Tensor, shortest: float = 0.0) -> Tensor:
    """Zero for a vector that is too short to have a direction."""
    squares = _dot(vectors, vectors)
    exists = squares > shortest**2
    return torch.where(exists, vectors * torch.where(exists, squares, 1.0).rsqrt(), 0.0)


def _product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, which autocast would round."""
    return (a[..., None] * b[:, None]).sum(2)


def _axes(coords: Tensor, frames: Tensor, box: Tensor | None) -> Tensor:
    kind, own = frames[:, :1], torch.arange(len(frames), device=frames.device)[:, None]
    chiral = (kind == Z_THEN_X) & (frames[:, 3:] >= 0)
    has_y = chiral | (kind == Z_BISECT) | (kind == THREE_FOLD)
    ends = torch.where(torch.cat([kind < NO_AXES, kind < Z_ONLY, has_y], 1), frames[:, 1:], own)
    rows = torch.stack([own.expand_as(ends), ends], 2).flatten(0, 1)
    z, x, y = _unit(links(coords, rows, box).reshape(-1, 3, 3)).unbind(1)

    shortest = 1e-12 if coords.dtype == torch.float64 else 1e-5
    fixed = coords.new_tensor([[1, 0, 0], [0, 1, 0], [0, 0, 1]])
    e_z = _unit(z + (x + y) * ((kind == BISECTOR) | (kind == THREE_FOLD)), shortest)
    e_z = torch.where(_dot(e_z, e_z) > 0, e_z, fixed[2])
    normal = cross(e_z, x + y * (kind == Z_BISECT))
    z_only = cross(e_z, torch.where(e_z[:, :1].abs() < 0.866, fixed[0], fixed[1]))
    e_y = _unit(torch.where(_dot(normal, normal) > shortest**2, normal, z_only))
    mirrored = chiral & (_dot(e_y, y) > 0)
    return torch.stack([cross(e_y, e_z), torch.where(mirrored, -e_y, e_y), e_z], 1)


def rotation_matrices(
    coords: Tensor,
    zatoms: Tensor,
    xatoms: Tensor,
    yatoms: Tensor,
    axistypes: Tensor,
    box: Tensor | None = None,
) -> Tensor:
    return _axes(coords, torch.stack([axistypes, zatoms, xatoms, yatoms], 1), box)


def rotate_moments(
    coords: Tensor, frames: Tensor, local: Tensor, box: Tensor | None = None
) -> Tensor:
    axes = _axes(coords, frames, box)
    charges, dipoles, quadrupoles = unpack_moments(local)
    dipoles = _product(dipoles[:, None], axes)[:, 0]
    quadrupoles = pack_quadrupoles(_product(axes.mT, _product(quadrupoles, axes)))
    return torch.cat([charges[:, None], dipoles, quadrupoles], 1)[:, : local.shape[1]]


def rotated_moment_sum(
    coords: Tensor, frames: Tensor, local: Tensor, weights: Tensor, box: Tensor | None = None
) -> Tensor:
    return total(weights * rotate_moments(coords, frames, local, box))
