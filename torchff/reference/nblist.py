"""Neighbor search by brute force, over all pairs and images."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .geometry import nearest_image_shifts
from .precision import in_float64

_MOST_IMAGES = 1e7  # as in the kernels


def neighbor_list(
    coords: Tensor,
    box: Tensor | None,
    cutoff: float,
    exclusions: Tensor | None = None,
    periodic: Sequence[bool] = (True, True, True),
    full: bool = False,
) -> tuple[Tensor, Tensor]:
    device, coords = coords.device, in_float64(coords.detach())
    axes = [] if box is None else [axis for axis in range(3) if periodic[axis]]
    lattice = coords.new_zeros(0, 3) if box is None else in_float64(box.detach())[axes]
    dual = torch.linalg.pinv(lattice)

    if not math.prod((1 + 2 * cutoff * dual.norm(dim=0)).tolist()) <= _MOST_IMAGES:
        raise ValueError(
            f"cutoff must reach at most {_MOST_IMAGES:g} images of the box, got {cutoff:g}:"
            " are they in the same units?"
        )

    first, second = torch.tril_indices(len(coords), len(coords), device=coords.device)
    vectors = coords[second] - coords[first]
    central = -(vectors @ dual).round()

    excluded = torch.zeros(len(coords), len(coords), dtype=torch.bool, device=coords.device)
    if exclusions is not None:
        exclusions = exclusions.to(coords.device)
        excluded[exclusions[:, 0], exclusions[:, 1]] = True
    excluded = (excluded | excluded.T)[first, second] & (first != second)
    # Only the nearest image of an excluded pair is left out. Normals stand in for open axes.
    normals = torch.linalg.svd(lattice).Vh[len(axes) :]
    nearest = nearest_image_shifts(vectors, torch.cat([lattice, normals]))[:, : len(axes)]

    reach = (cutoff * dual.norm(dim=0) + 0.5 + 1e-9).floor().long().tolist()
    found_pairs, found_shifts = [], []
    for step in itertools.product(*(range(-n, n + 1) for n in reach)):
        shifts = central + coords.new_tensor(step)
        keep = (vectors + shifts @ lattice).square().sum(1) <= cutoff**2
        keep &= ~(excluded & (shifts == nearest).all(1))
        if step <= (0,) * len(axes):  # an atom meets each of its own images once
            keep &= first != second
        found_pairs.append(torch.stack([first[keep], second[keep]], 1))
        found_shifts.append(shifts[keep].long())

    pairs = torch.cat(found_pairs)
    shifts = pairs.new_zeros(len(pairs), 3)
    shifts[:, axes] = torch.cat(found_shifts)
    if full:
        pairs, shifts = torch.cat([pairs, pairs.flip(1)]), torch.cat([shifts, -shifts])
    return pairs.to(device), shifts.to(device)
