"""Permanent multipoles in real space. `reference.moments` gives the packed form of `moments`."""

import math

import torch
from torch import Tensor

from ..reference import multipoles as reference
from ..reference.moments import pack_moments
from ._rules import load_extension, register_composite, register_energy

load_extension("multipoles")
register_energy(
    "compute_multipole_pair_energy",
    reference.multipole_pair_energy,
    per_atom={"moments": 2},
    quadratic_in="moments",
)


def multipole_pair_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    moments: Tensor,
    coulomb_constant: float,
    cutoff: float,
    ewald_alpha: float = 0.0,
    scales: Tensor | None = None,
    shifts: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The interaction of `moments` (N, K) through (s − erf(αr))/r. s is `scales` (P,), or one."""
    return torch.ops.torchff.compute_multipole_pair_energy(
        coords, pairs, box, moments, coulomb_constant, cutoff, ewald_alpha, scales, shifts, offsets
    )


def moments_for_frames(coords: Tensor, q: Tensor, p: Tensor | None, t: Tensor | None) -> Tensor:
    """Packed, with moments of its own for each frame, so that each has its own potentials."""
    moments = pack_moments(q, p, t)
    return moments.expand(len(coords), -1, -1) if coords.dim() > moments.dim() else moments


def _with_exclusions(
    with_fields: bool, coords: Tensor, box: Tensor | None, pairs: Tensor,
    pairs_excl: Tensor | None, q: Tensor, p: Tensor | None, t: Tensor | None, cutoff: float,
    ewald_alpha: float, prefactor: float, shifts: Tensor | None = None,
    offsets: Tensor | None = None,
) -> list[Tensor]:  # fmt: skip
    moments = moments_for_frames(coords, q, p, t)
    if with_fields and p is None:
        moments = torch.nn.functional.pad(moments, [0, 3])
    twin = torch.ops.torchff.compute_multipole_pair_energy_and_gradients
    wanted, alpha = 0b1000 if with_fields else 0, max(ewald_alpha, 0.0)
    results = twin(
        wanted, coords, pairs, box, moments, prefactor, cutoff, alpha, None, shifts, offsets
    )
    if pairs_excl is None or alpha == 0:
        return results
    zeros = coords.new_zeros(pairs_excl.shape[:1])
    excluded = twin(
        wanted, coords, pairs_excl, box, moments, prefactor, math.inf, alpha, zeros, None, offsets
    )
    return [a + b for a, b in zip(results, excluded, strict=True)]


def _energy(coords: Tensor, *rest: object) -> Tensor:
    return _with_exclusions(False, coords, *rest)[0].to(coords.dtype)  # type: ignore[arg-type]


def _energy_and_fields(coords: Tensor, *rest: object) -> tuple[Tensor, Tensor, Tensor]:
    energy, gradient = _with_exclusions(True, coords, *rest)  # type: ignore[arg-type]
    return energy.to(coords.dtype), gradient[..., 0].clone(), -gradient[..., 1:4]


_ARGUMENTS = (
    "(Tensor coords, Tensor? box, Tensor pairs, Tensor? pairs_excl, Tensor q, Tensor? p, Tensor? t,"
    " float cutoff, float ewald_alpha, float prefactor, Tensor? shifts=None, Tensor? offsets=None)"
)
register_composite("compute_multipolar_energy_from_atom_pairs", f"{_ARGUMENTS} -> Tensor", _energy)
register_composite(
    "compute_multipolar_energy_and_fields_from_atom_pairs",
    f"{_ARGUMENTS} -> (Tensor, Tensor, Tensor)",
    _energy_and_fields,
)
