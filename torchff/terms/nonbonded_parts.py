"""Divides the energy of `Nonbonded` among its atoms, or among its pairs.

The energy is quadratic in the charges and linear in the ε of the atoms taken together. By Euler's
theorem an atom's share is then ½·q·∂E/∂q + ε·∂E/∂ε, which holds for the mesh and the tail too.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..reference.nonbonded import nonbonded_pairs
from ..reference.vdw import lorentz_berthelot
from .near_pairs import from_atoms, from_table, near_pairs
from .systems import Interactions, Systems

if TYPE_CHECKING:
    from .nonbonded import Nonbonded

# Bits of `wanted`: the places of the arguments in each operator.
_EPSILON, _CHARGES = 1 << 4, 1 << 5
_MESH_CHARGES, _EXCLUSION_CHARGES, _TAIL_EPSILON = 1 << 2, 1 << 3, 1 << 2


def interactions(term: Nonbonded, systems: Systems) -> dict[str, Interactions]:
    coords, box, offsets = systems
    sigma, epsilon = term._lennard_jones()
    parts = {
        "pairs": _near(term, systems, term.charges),
        "scaled_pairs": _scaled(term, systems, term.charges),
        "exceptions": _exceptions(term, systems),
    }
    method = term._method(box)
    if method.alpha is not None:
        (waves,), (excluded,) = term._ewald(0, 0, coords, box, term.charges, method, offsets)
        parts["mesh"] = systems.collective(waves + excluded)
    if term.dispersion_correction:
        parts["tail"] = systems.collective(term._tail(0, coords, box, sigma, epsilon, offsets)[0])
    return parts


def atom_energies(term: Nonbonded, systems: Systems) -> Tensor:
    coords, box, offsets = systems
    method, charges = term._method(box), systems.for_frames(term.charges)
    sigma, epsilon = term._lennard_jones()
    by_atom = term.atom_types is None
    if by_atom:
        sigma, epsilon = systems.for_frames(sigma), systems.for_frames(epsilon)

    wanted = _CHARGES | _EPSILON if by_atom else _CHARGES
    direct = term._direct(wanted, coords, box, sigma, epsilon, charges, method, offsets)
    mesh = term._ewald(_MESH_CHARGES, _EXCLUSION_CHARGES, coords, box, charges, method, offsets)
    total = 0.5 * charges * sum(part[-1] for part in direct + mesh)
    total = total + systems.split(_exceptions(term, systems))
    if by_atom:
        if term.dispersion_correction:
            direct.append(term._tail(_TAIL_EPSILON, coords, box, sigma, epsilon, offsets))
        return total + epsilon * sum(part[1] for part in direct)

    # A table's gradient does not tell the atoms of a type apart.
    for find in (_near, _scaled):
        total = total + systems.split(find(term, systems, torch.zeros_like(term.charges)))
    return total + _tail_by_type(term, systems) if term.dispersion_correction else total


def _tail_by_type(term: Nonbonded, systems: Systems) -> Tensor:
    coords, box, offsets = systems
    assert term.atom_types is not None
    sigma, epsilon = (table.expand(*systems.shape, -1, -1) for table in term._lennard_jones())
    slope = term._tail(_TAIL_EPSILON, coords, box, sigma, epsilon, offsets)[1]
    by_pair = epsilon * slope
    by_type = (0.5 * (by_pair.sum(-1) + by_pair.sum(-2))).flatten()
    kinds = systems.of_atoms() * epsilon.shape[-1] + term.atom_types
    ones = coords.new_ones(kinds.numel())
    counts = coords.new_zeros(by_type.shape).index_add(0, kinds.flatten(), ones)
    return by_type[kinds] / counts[kinds]


def _combined(
    term: Nonbonded, charges: Tensor, atoms: Tensor, systems: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The σ, ε and product of charges of each pair."""
    tables, types = term._lennard_jones(), term.atom_types
    if types is None:
        sigma, epsilon = (from_atoms(values, atoms, systems).T for values in tables)
        sigma, epsilon = lorentz_berthelot(sigma, epsilon, 0, 1)
    else:
        sigma, epsilon = (from_table(table, types, atoms, systems) for table in tables)
    first, second = from_atoms(charges, atoms, systems).unbind(1)
    return sigma, epsilon, first * second


def _near(term: Nonbonded, systems: Systems, charges: Tensor) -> Interactions:
    coords, box, offsets = systems
    near = near_pairs(
        systems, term.clusters(coords, box, term.has_lennard_jones, offsets), term.cutoff
    )
    sigma, epsilon, products = _combined(term, charges, near.atoms, near.systems)
    method = term._method(None)
    energies = nonbonded_pairs(
        near.distance, sigma, epsilon, term.coulomb_constant * products, term.cutoff,
        term.switch_distance, method.alpha, method.dielectric,
    )  # fmt: skip
    return near.with_energies(energies)


def _scaled(term: Nonbonded, systems: Systems, charges: Tensor) -> Interactions:
    pairs = term.scaled_pairs
    shape = (*systems.coords.shape[:-2], len(pairs))
    rows = systems.listed(pairs, charges.new_empty(shape))
    sigma, epsilon, products = (
        values.reshape(shape) for values in _combined(term, charges, rows.atoms, rows.systems)
    )
    scaled = term.lennard_jones_scale * epsilon, term.coulomb_scale * products
    return _listed(term, systems, pairs, sigma, *scaled)


def _exceptions(term: Nonbonded, systems: Systems) -> Interactions:
    values = term.exception_sigma, term.exception_epsilon, term.exception_charge_products
    return _listed(term, systems, term.exception_pairs, *map(systems.for_frames, values))


def _listed(
    term: Nonbonded,
    systems: Systems,
    pairs: Tensor,
    sigma: Tensor,
    epsilon: Tensor,
    products: Tensor,
) -> Interactions:
    coords, box, offsets = systems
    _, by_epsilon, by_product = term._listed(
        _EPSILON | _CHARGES, coords, pairs, box, sigma, epsilon, products, offsets
    )
    return systems.listed(pairs, epsilon * by_epsilon + products * by_product)
