"""Local frames: each atom's axes, and packed moments turned from them into the global frame.

A row of `frames` (N, 4) holds an atom's axis type, by OpenMM's code, and its z, x and y atoms, with
-1 for one that is absent. `local` is (N, K), with K = 1, 4 or 10. The trace of a quadrupole is
removed.
"""

from __future__ import annotations

import torch
from torch import Tensor

from ..reference import frames as reference
from ._rules import load_extension, register_composite, register_energy

load_extension("frames")
register_energy(
    "compute_rotated_moment_sum",
    reference.rotated_moment_sum,
    per_atom={"frames": 2, "local": 2, "weights": 2},
    quadratic_in="weights",
)


def rotated_moment_sum(
    coords: Tensor,
    frames: Tensor,
    local: Tensor,
    weights: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """Σ weights·moments, whose gradient for the weights is the moments in the global frame."""
    return torch.ops.torchff.compute_rotated_moment_sum(
        coords, frames, local, weights, box, offsets
    )


def rotate_moments(
    coords: Tensor,
    frames: Tensor,
    local: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The moments in the global frame: (N, K), or (B, N, K) for coordinates (B, N, 3)."""
    weights = coords.new_zeros(list(coords.shape[:-1]) + list(local.shape[-1:]))
    return torch.ops.torchff.compute_rotated_moment_sum_and_gradients(
        0b1000, coords, frames, local, weights, box, offsets
    )[1]


def frame_gradient(
    coords: Tensor,
    frames: Tensor,
    local: Tensor,
    weights: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """What the turning of the frames adds to dE/dcoords, for `weights` = dE/dmoments."""
    return torch.ops.torchff.compute_rotated_moment_sum_and_gradients(
        0b0001, coords, frames, local, weights, box, offsets
    )[1]


def rotation_matrices(
    coords: Tensor,
    zatoms: Tensor,
    xatoms: Tensor,
    yatoms: Tensor,
    axistypes: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """R (N, 3, 3), whose rows are each atom's axes, so that a local dipole p becomes p @ R."""
    return torch.ops.torchff.compute_rotation_matrices(
        coords, zatoms, xatoms, yatoms, axistypes, box, offsets
    )


def _rotation_matrices(
    coords: Tensor,
    zatoms: Tensor,
    xatoms: Tensor,
    yatoms: Tensor,
    axistypes: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """Each axis is a unit dipole, turned."""
    columns = {"axistypes": axistypes, "zatoms": zatoms, "xatoms": xatoms, "yatoms": yatoms}
    shape = tuple(coords.shape[-2:-1])
    for name, column in columns.items():
        if column.dtype != torch.int64 or column.shape != shape:
            raise ValueError(
                f"{name} must be int64 of shape {shape},"
                f" got {column.dtype} of shape {tuple(column.shape)}"
            )
    frames = torch.stack(list(columns.values()), -1)
    dipoles = torch.eye(4, dtype=coords.dtype, device=coords.device)[1:]
    axes = [rotate_moments(coords, frames, p.expand(*shape, 4), box, offsets) for p in dipoles]
    return torch.stack([axis[..., 1:] for axis in axes], -2)


register_composite(
    "compute_rotation_matrices",
    "(Tensor coords, Tensor zatoms, Tensor xatoms, Tensor yatoms, Tensor axistypes,"
    " Tensor? box=None, Tensor? offsets=None) -> Tensor",
    _rotation_matrices,
)
