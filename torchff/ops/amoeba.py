"""Induced dipoles in real space, with Thole's damping."""

import math

import torch
from torch import Tensor

from ..reference import amoeba as reference
from ..reference.moments import pack_moments
from ._rules import load_extension, register_composite, register_energy

load_extension("amoeba")
register_energy(
    "compute_induced_pair_energy",
    reference.induced_pair_energy,
    per_atom={"induced": 2, "moments": 2, "volumes": 1, "thole": 1},
    per_row={"scales": 2},
    quadratic_in="induced",
)


def induced_pair_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    induced: Tensor,
    moments: Tensor | None,
    volumes: Tensor,
    thole: Tensor,
    coulomb_constant: float,
    cutoff: float,
    ewald_alpha: float = 0.0,
    scales: Tensor | None = None,
    shifts: Tensor | None = None,
    mutual: bool = True,
    offsets: Tensor | None = None,
) -> Tensor:
    """The interaction of `induced` dipoles with `moments` (N, K) and, if `mutual`, each other.

    `induced` is (N, 3), or (N, 6) for AMOEBA's two sets, over which the energy is then a mean. Each
    set meets the other set, and meets `moments` under the other's column of `scales` (P, sets).
    Minus the gradient for one set is thus the field on the other, over the number of sets.
    """
    return torch.ops.torchff.compute_induced_pair_energy(
        coords, pairs, box, induced, moments, volumes, thole, coulomb_constant, cutoff, ewald_alpha,
        scales, shifts, mutual, offsets,
    )  # fmt: skip


def _damped_field(
    coords: Tensor, box: Tensor | None, pairs: Tensor, pairs_excl: Tensor | None, q: Tensor,
    p: Tensor, t: Tensor | None, polarity: Tensor, thole: Tensor, cutoff: float, ewald_alpha: float,
    prefactor: float, shifts: Tensor | None = None, offsets: Tensor | None = None,
) -> Tensor:  # fmt: skip
    moments, probes, alpha = pack_moments(q, p, t), torch.zeros_like(coords), max(ewald_alpha, 0.0)

    def field(rows: Tensor, reach: float, scales: Tensor | None, steps: Tensor | None) -> Tensor:
        return torch.ops.torchff.compute_induced_pair_energy_and_gradients(
            0b1000, coords, rows, box, probes, moments, polarity, thole, -prefactor, reach, alpha,
            scales, steps, False, offsets,
        )[1]  # fmt: skip

    direct = field(pairs, cutoff, None, shifts)
    if pairs_excl is None or alpha == 0:
        return direct
    return direct + field(pairs_excl, math.inf, coords.new_zeros(*pairs_excl.shape[:1], 1), None)


register_composite(
    "compute_amoeba_induced_field_from_atom_pairs",
    "(Tensor coords, Tensor? box, Tensor pairs, Tensor? pairs_excl, Tensor q, Tensor p, Tensor? t,"
    " Tensor polarity, Tensor thole, float cutoff, float ewald_alpha, float prefactor,"
    " Tensor? shifts=None, Tensor? offsets=None) -> Tensor",
    _damped_field,
)
