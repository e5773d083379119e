"""Normal modes from a Hessian and masses."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

SPEED_OF_LIGHT = 0.0299792458  # cm/ps; and 1 kJ/(mol·nm²·Da) is 1/ps²

# A molecule is linear if its least moment of inertia is below this share of its greatest.
_LINEAR = 1e-6


class NormalModes(NamedTuple):
    """`frequencies` (M,) are in cm⁻¹, ascending, with imaginary ones negative. `modes` (M, N, 3)
    are orthonormal in mass-weighted coordinates: atom i moves along `modes[m, i] / √masses[i]`."""

    frequencies: Tensor
    modes: Tensor


def normal_modes(
    hessian: Tensor,
    coords: Tensor,
    masses: Tensor,
    moving: Tensor,
    remove_translations: bool,
    remove_rotations: bool,
) -> NormalModes:
    """Of the atoms for which `moving` (N,) is true. The others have rows of zeros in `modes`."""
    dtype, device, moving = coords.dtype, coords.device, moving.cpu()
    hessian, coords, masses = (each.detach().cpu().double() for each in (hessian, coords, masses))
    if not moving.all():
        components = moving.repeat_interleave(3)
        hessian, coords, masses = hessian[components][:, components], coords[moving], masses[moving]
    if not hessian.isfinite().all():
        raise ValueError("the Hessian is not finite: check the coordinates and the parameters")
    roots = masses.sqrt()[:, None]
    weights = roots.expand(-1, 3).flatten()
    axes = torch.eye(3, dtype=coords.dtype, device="cpu")[:, None]

    rigid = [coords.new_empty(0, coords.numel())]
    if remove_translations:
        rigid.append((axes * roots).flatten(1))
    if remove_rotations:
        offsets = coords - coords[:1]  # exactly zero for a lone atom
        offsets = offsets - masses @ offsets / masses.sum()
        turns = (torch.linalg.cross(axes, offsets[None]) * roots).flatten(1)
        moments, principal = torch.linalg.eigh(turns @ turns.T)
        rigid.append((principal.T @ turns)[moments > _LINEAR * moments[-1]])
    removed = torch.cat(rigid)
    # Solving within the complement never mistakes a soft vibration for a rigid motion.
    basis = torch.linalg.qr(removed.T, mode="complete").Q[:, len(removed) :]

    squares, vectors = torch.linalg.eigh(basis.T @ (hessian / weights / weights[:, None]) @ basis)
    frequencies = squares.sign() * squares.abs().sqrt() / (math.tau * SPEED_OF_LIGHT)
    modes = coords.new_zeros(len(squares), len(moving), 3)
    modes[:, moving] = (basis @ vectors).T.reshape(len(squares), len(coords), 3)
    return NormalModes(frequencies.to(dtype).to(device), modes.to(dtype).to(device))
