"""Divides the energy of `Nonbonded` among its atoms, or among its pairs.

The energy is quadratic in the charges and linear in the ε of the atoms taken together. By Euler's
theorem an atom's share is then ½·q·∂E/∂q + ε·∂E/∂ε, which holds for the mesh and the tail too.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..reference.nonbonded import c6_roots, dispersion_mesh_correction, nonbonded_pairs
from ..reference.vdw import combined
from .base import add_up
from .near_pairs import from_atoms, from_table, near_pairs
from .systems import Interactions, Systems
from .tails import share_table

if TYPE_CHECKING:
    from .nonbonded import Nonbonded

# Bits of `wanted`: the places of the arguments in each operator.
_EPSILON, _CHARGES = 1 << 4, 1 << 5
_MESH_SOURCES, _EXCLUSION_SOURCES, _TAIL_EPSILON = 1 << 2, 1 << 3, 1 << 2


def interactions(term: Nonbonded, systems: Systems) -> dict[str, Interactions]:
    coords, box, offsets = systems
    charges, sigma, epsilon = term._atom_values()
    method, dispersion = term._methods(box)
    parts = {}
    if term.direct_space:
        parts["pairs"] = _near(term, systems, charges)
        parts["scaled_pairs"] = _scaled(term, systems, charges)
        parts["exceptions"] = _exceptions(term, systems)
    if method.alpha is not None:
        mesh = term._ewald(0, 0, coords, box, charges, method, offsets)
        parts["mesh"] = systems.collective(add_up(mesh)[0])
    if dispersion.alpha is not None:
        mesh = term._dispersion(0, 0, coords, box, c6_roots(sigma, epsilon), dispersion, offsets)
        parts["dispersion_mesh"] = systems.collective(add_up(mesh)[0])
    if term.dispersion_correction and term.direct_space:
        tail = term._tail(0, coords, box, *term._tail_values(sigma, epsilon), offsets)
        parts["tail"] = systems.collective(tail[0])
    return parts


def atom_energies(term: Nonbonded, systems: Systems) -> Tensor:
    coords, box, offsets = systems
    method, dispersion = term._methods(box)
    charges, sigma, epsilon = term._atom_values()
    by_atom = term.atom_types is None
    tail = _tail(term, systems, *term._tail_values(sigma, epsilon))
    charges = systems.for_frames(charges)
    if by_atom:
        sigma, epsilon = systems.for_frames(sigma), systems.for_frames(epsilon)

    mesh = term._ewald(_MESH_SOURCES, _EXCLUSION_SOURCES, coords, box, charges, method, offsets)
    total = 0.5 * charges * sum(part[1] for part in mesh) + tail
    if dispersion.alpha is not None:
        roots = c6_roots(sigma, epsilon)
        mesh = term._dispersion(
            _MESH_SOURCES, _EXCLUSION_SOURCES, coords, box, roots, dispersion, offsets
        )
        total = total + 0.5 * roots * sum(part[1] for part in mesh)
    if not term.direct_space:
        return total

    wanted = _CHARGES | _EPSILON if by_atom else _CHARGES
    direct = term._direct(wanted, coords, box, sigma, epsilon, charges, method, dispersion, offsets)
    total = total + 0.5 * charges * sum(part[-1] for part in direct)
    total = total + systems.split(_exceptions(term, systems))
    if by_atom:
        return total + epsilon * sum(part[1] for part in direct)

    # A table's gradient does not tell the atoms of a type apart.
    for find in (_near, _scaled):
        total = total + systems.split(find(term, systems, torch.zeros_like(term.charges)))
    return total


def _tail(term: Nonbonded, systems: Systems, sigma: Tensor, epsilon: Tensor) -> Tensor | float:
    if not (term.dispersion_correction and term.direct_space):
        return 0.0
    coords, box, offsets = systems
    if term.atom_types is None:
        sigma, epsilon = systems.for_frames(sigma), systems.for_frames(epsilon)
    else:
        sigma, epsilon = (table.expand(*systems.shape, -1, -1) for table in (sigma, epsilon))
    energies = epsilon * term._tail(_TAIL_EPSILON, coords, box, sigma, epsilon, offsets)[1]
    return energies if term.atom_types is None else share_table(systems, term.atom_types, energies)


def _combined(
    term: Nonbonded, charges: Tensor, atoms: Tensor, systems: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The σ, ε and product of charges of each pair."""
    tables, types = term._atom_values()[1:], term.atom_types
    if types is None:
        sigma, epsilon = (from_atoms(values, atoms, systems).T for values in tables)
        sigma, epsilon = combined(sigma, epsilon, 0, 1, term._is_geometric())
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
    method, dispersion = term._methods(None)
    energies = nonbonded_pairs(
        near.distance, sigma, epsilon, term.coulomb_constant * products, term.cutoff,
        term.switch_distance, method.alpha, method.dielectric,
    )  # fmt: skip
    if dispersion.alpha is not None:
        roots = c6_roots(*term._atom_values()[1:])
        first, second = from_atoms(roots, near.atoms, near.systems).unbind(1)
        energies = energies + dispersion_mesh_correction(
            near.distance, sigma, epsilon, first * second, term.cutoff, dispersion.alpha
        )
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
    products, sigma, epsilon = map(systems.for_frames, term._exception_values())
    return _listed(term, systems, term.exception_pairs, sigma, epsilon, products)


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
