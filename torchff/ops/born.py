"""Generalized Born, over a list from `cluster_list` that has no exclusions.

Parameters are (N,). `d0` and `m0` are (T, T), with a row for the type of the atom whose integral it
is, and a column for that of the other.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..reference import born
from ._derivatives import _bits, _restore, _save, positions
from ._rules import is_transformed, load_extension, register_energy

load_extension("born")
register_energy("compute_born_integral_sum", born.born_integral_sum, tables=("d0", "m0"))
register_energy("compute_born_pair_energy", born.born_pair_energy)

_WEIGHTS = 3  # among the arguments of the sum


def born_integral_sum(
    coords: Tensor,
    clusters: Tensor,
    box: Tensor | None,
    weights: Tensor,
    radii: Tensor,
    scaled_radii: Tensor,
    cutoff: float,
    engulfed: bool = False,
    d0: Tensor | None = None,
    m0: Tensor | None = None,
    atom_types: Tensor | None = None,
    neck_reach: float = 0.68,
    neck_width: float = 0.1,
    offsets: Tensor | None = None,
) -> Tensor:
    """Σ weight·I, whose gradient for the weights is each atom's descreening integral I."""
    return torch.ops.torchff.compute_born_integral_sum(
        coords, clusters, box, weights, radii, scaled_radii, cutoff, engulfed, d0, m0, atom_types,
        neck_reach, neck_width, offsets,
    )  # fmt: skip


def born_pair_energy(
    coords: Tensor,
    clusters: Tensor,
    box: Tensor | None,
    charges: Tensor,
    born_radii: Tensor,
    coulomb_constant: float,
    cutoff: float,
    solute_dielectric: float = 1.0,
    solvent_dielectric: float = 78.5,
    kappa: float = 0.0,
    shift: float = 0.0,
    offsets: Tensor | None = None,
) -> Tensor:
    """The polarization energy of the pairs, without that of each charge with itself."""
    return torch.ops.torchff.compute_born_pair_energy(
        coords, clusters, box, charges, born_radii, coulomb_constant, cutoff, solute_dielectric,
        solvent_dielectric, kappa, shift, offsets,
    )  # fmt: skip


def integrals_of_sum(*args: Any) -> Tensor:
    """Each atom's integral, from the arguments of `born_integral_sum`. The weights give a shape."""
    if is_transformed() or torch.compiler.is_compiling() or not torch.is_grad_enabled():
        return _sum_and_gradients(1 << _WEIGHTS, *args)[1]
    return _Integrals.apply(*args)


def _sum_and_gradients(wanted: int, *args: Any) -> list[Tensor]:
    return torch.ops.torchff.compute_born_integral_sum_and_gradients(wanted, *args)


class _Integrals(torch.autograd.Function):
    """The twin's own backward would take them for a gradient, and run on dual numbers."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> Tensor:
        _save(ctx, args)
        ctx.set_materialize_grads(True)
        return _sum_and_gradients(1 << _WEIGHTS, *args)[1]

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> Any:
        args = _restore(ctx, ctx.saved_tensors)
        args[_WEIGHTS] = weights
        wanted = _bits(i for i, needed in enumerate(ctx.needs_input_grad) if needed)
        found = dict(zip(positions(wanted), _sum_and_gradients(wanted, *args)[1:], strict=True))
        return tuple(map(found.get, range(len(args))))
