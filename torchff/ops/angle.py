"""Angle bending. `angles` is (M, 3) with the vertex in the middle, and δ = θ − theta0."""

from __future__ import annotations

import torch
from torch import Tensor

from .. import reference
from ..reference.angle import AMOEBA_CUBIC, AMOEBA_PENTIC, AMOEBA_QUARTIC, AMOEBA_SEXTIC
from ._rules import load_extension, register_energy, register_forces, register_measure

load_extension("angle")
register_measure("compute_angles", "compute_angle_sum", reference.angles)
register_energy("compute_harmonic_angle_energy", reference.harmonic_angle_energy)
register_energy("compute_amoeba_angle_energy", reference.amoeba_angle_energy)
register_energy("compute_cosine_angle_energy", reference.cosine_angle_energy)
register_forces("compute_harmonic_angle_forces")
register_forces("compute_cosine_angle_forces")


def angles(
    coords: Tensor, angles: Tensor, box: Tensor | None = None, offsets: Tensor | None = None
) -> Tensor:
    """θ for each row, from 0 to π."""
    return torch.ops.torchff.compute_angles(coords, angles, box, offsets)


def harmonic_angle_energy(
    coords: Tensor,
    angles: Tensor,
    theta0: Tensor,
    k: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of ½·k·δ²."""
    return torch.ops.torchff.compute_harmonic_angle_energy(coords, angles, theta0, k, box, offsets)


def amoeba_angle_energy(
    coords: Tensor,
    angles: Tensor,
    theta0: Tensor,
    k: Tensor,
    cubic: float = AMOEBA_CUBIC,
    quartic: float = AMOEBA_QUARTIC,
    pentic: float = AMOEBA_PENTIC,
    sextic: float = AMOEBA_SEXTIC,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of k·δ²·(1 + cubic·δ + quartic·δ² + pentic·δ³ + sextic·δ⁴), with δ in radians."""
    return torch.ops.torchff.compute_amoeba_angle_energy(
        coords, angles, theta0, k, cubic, quartic, pentic, sextic, box, offsets
    )


def cosine_angle_energy(
    coords: Tensor,
    angles: Tensor,
    theta0: Tensor,
    k: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of ½·k·(cos θ − cos theta0)²."""
    return torch.ops.torchff.compute_cosine_angle_energy(coords, angles, theta0, k, box, offsets)
