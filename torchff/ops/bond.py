"""Bond stretching. `pairs` is (M, 2), parameters are (M,), and Δ = r − b0."""

from __future__ import annotations

import torch
from torch import Tensor

from .. import reference
from ._rules import load_extension, register_energy, register_forces

load_extension("bond")
register_energy("compute_harmonic_bond_energy", reference.harmonic_bond_energy)
register_energy("compute_amoeba_bond_energy", reference.amoeba_bond_energy)
register_energy("compute_morse_bond_energy", reference.morse_bond_energy)
register_forces("compute_harmonic_bond_forces")
register_forces("compute_morse_bond_forces")


def harmonic_bond_energy(
    coords: Tensor,
    pairs: Tensor,
    b0: Tensor,
    k: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of ½·k·Δ²."""
    return torch.ops.torchff.compute_harmonic_bond_energy(coords, pairs, b0, k, box, offsets)


def amoeba_bond_energy(
    coords: Tensor,
    pairs: Tensor,
    b0: Tensor,
    k: Tensor,
    cubic: float = -2.55,
    quartic: float = 3.793125,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of k·Δ²·(1 + cubic·Δ + quartic·Δ²).

    The defaults are for Å. For nm, pass −25.5 and 379.3125.
    """
    return torch.ops.torchff.compute_amoeba_bond_energy(
        coords, pairs, b0, k, cubic, quartic, box, offsets
    )


def morse_bond_energy(
    coords: Tensor,
    pairs: Tensor,
    b0: Tensor,
    k: Tensor,
    d: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of d·(1 − exp(−β·Δ))², with β = √(k / 2d): `k` is the curvature at the minimum."""
    return torch.ops.torchff.compute_morse_bond_energy(coords, pairs, b0, k, d, box, offsets)
