"""The private operator behind `PolarizableMultipoles`: permanent and polarization energy together.

`moments` are in the global frame. `field` (N, 3·sets) is an outside field on each set of dipoles,
over the Coulomb constant, so the gradient for it gives the dipoles. `guess` has the same shape.
`pairs` are the scaled pairs. With no `coefficients`, polarization is mutual.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from .. import amoeba, ewald, multipoles, nblist, pme  # noqa: F401, for their operators
from .._checks import Arguments, check_reals, count_atoms
from .._conjugate_gradients import AtomGroups
from .._stationary import register_stationary
from .couplings import Couplings, Lattice, pair_tables
from .models import Extrapolated, Mutual, Polarization


def _problem(
    coords: Tensor, clusters: Tensor, box: Tensor | None, moments: Tensor, field: Tensor,
    polarizabilities: Tensor, volumes: Tensor, thole: Tensor, pairs: Tensor,
    permanent_scales: Tensor, induction_scales: Tensor, guess: Tensor | None, constant: float,
    cutoff: float, alpha: float, mesh: Sequence[int], order: int, max_spacing: float | None,
    coefficients: Sequence[float], tolerance: float, max_iterations: int,
    offsets: Tensor | None = None,
) -> Polarization:  # fmt: skip
    def joined(values: Tensor, axes: int) -> Tensor:
        """Frames become concatenated systems, since each has its own pairs."""
        if coords.dim() == 2:
            return values
        return values.expand(len(coords), *values.shape[-axes:]).flatten(0, 1)

    joined_offsets = offsets
    if coords.dim() == 3:
        joined_offsets = torch.arange(len(coords) + 1, device=coords.device) * coords.shape[1]
        pairs = (joined_offsets[:-1, None, None] + pairs).flatten(0, 1)
    scales = joined(permanent_scales, 1), joined(induction_scales, 2)
    couplings = Couplings(
        joined(coords, 2), box, joined_offsets,
        pair_tables(coords, clusters, box, cutoff, offsets, pairs, *scales),
        Lattice(alpha, mesh, order, max_spacing), joined(volumes, 1), joined(thole, 1),
    )  # fmt: skip
    common = (
        couplings, AtomGroups(couplings.coords, joined_offsets), joined(moments, 2),
        joined(polarizabilities, 1)[:, None], joined(field, 2), constant,
    )  # fmt: skip
    if coefficients:
        return Extrapolated(*common, coefficients)
    return Mutual(*common, None if guess is None else joined(guess, 2), tolerance, max_iterations)


def _check_shapes(given: Arguments) -> None:
    coords, field, pairs = given["coords"], given["field"], given["pairs"]
    atoms = count_atoms(coords)
    if pairs.dim() != 2:
        raise ValueError(f"pairs must have shape (P, 2), got {tuple(pairs.shape)}")
    check_reals(coords, (atoms, 4), (atoms, 10), moments=given["moments"])
    check_reals(coords, (atoms, 3), (atoms, 6), field=field)
    shapes = dict.fromkeys(["polarizabilities", "volumes", "thole"], (atoms,))
    for name, shape in {
        **shapes,
        "guess": (atoms, field.shape[-1]),
        "permanent_scales": (len(pairs),),
        "induction_scales": (len(pairs), field.shape[-1] // 3),
    }.items():
        check_reals(coords, shape, **{name: given[name]})


register_stationary(
    "_polarizable_multipole_energy",
    "Tensor coords, Tensor clusters, Tensor? box, Tensor moments, Tensor field,"
    " Tensor polarizabilities, Tensor volumes, Tensor thole, Tensor pairs, Tensor permanent_scales,"
    " Tensor induction_scales, Tensor? guess, float coulomb_constant, float cutoff, float alpha,"
    " int[] mesh, int order, float? max_spacing, float[] coefficients, float tolerance,"
    " int max_iterations",
    _problem,
    _check_shapes,
    per_atom={
        "moments": 2,
        "field": 2,
        "guess": 2,
        "polarizabilities": 1,
        "volumes": 1,
        "thole": 1,
    },
    per_row={"permanent_scales": 1, "induction_scales": 2},
    quadratic_in="field",
)
