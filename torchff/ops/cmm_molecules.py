"""The parts of CMM water's energy that need no solver, from one table of parameters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, partial
from types import SimpleNamespace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..reference.geometry import cell_volume
from ..reference.precision import widest
from . import ewald, multipoles, pme  # noqa: F401, for their operators
from ._conjugate_gradients import AtomGroups
from .cmm import PairSums, scaled_moments
from .cmm_composites import cmm_bond_charge_flux
from .frames import rotate_moments
from .nblist import pairs_within

# The names and widths of the table's columns.
COLUMNS = {
    "moments": 10, "pauli": 3, "xpol": 3, "donor": 3, "acceptor": 3, "polarizabilities": 3,
    **dict.fromkeys(
        (
            "core_charges", "hardness", "b_elec", "b_pauli", "b_xpol", "b_ct", "b_disp", "c6",
            "eps_ct", "b0", "k_bond", "well_depth", "dipole_deriv_1", "dipole_deriv_2", "theta0",
            "k_angle", "k_bond_bond", "k_bond_angle", "flux_bond", "flux_pauli", "flux_bond_bond",
            "flux_angle",
        ),
        1,
    ),
}  # fmt: skip

_BISECTOR, _Z_THEN_X = 1, 0
_ops = torch.ops.torchff


class Settings(NamedTuple):
    constant: float  # Coulomb's
    least_coupling: float
    cutoff: float
    short_cutoff: float
    switch_width: float
    alpha: float  # zero if there is no Ewald sum
    mesh: Sequence[int]
    order: int  # zero for a plain sum, whose waves `mesh` then counts
    max_spacing: float | None
    tolerance: float
    max_iterations: int


def _of_bonds(values: Tensor) -> Tensor:
    return values.view(-1, 3)[:, 1:].flatten()


def _mean(values: Tensor, sums: PairSums) -> Tensor:
    """The geometric one, for each pair."""
    roots, (first, second) = values.sqrt(), sums.atoms
    return roots.index_select(0, first) * roots.index_select(0, second)


class Molecules:
    """All but induction. What several parts need is computed once, when it is first read.

    Potentials are (φ, −F), with a Coulomb constant of one.
    """

    def __init__(
        self, coords: Tensor, clusters: Tensor, box: Tensor | None, parameters: Tensor,
        settings: Settings, offsets: Tensor | None,
    ) -> None:  # fmt: skip
        self._search = partial(pairs_within, coords, box, clusters, offsets=offsets)
        self._shape = coords.shape[:-1]
        if coords.dim() == 3:
            offsets = torch.arange(len(coords) + 1, device=coords.device) * coords.shape[1]
        self.coords, self.box, self.offsets = self.joined(coords), box, offsets
        columns = self.joined(parameters).T.contiguous().split(list(COLUMNS.values()))
        named = zip(COLUMNS, columns, strict=True)
        self.p = SimpleNamespace(**{name: each.T.squeeze(1) for name, each in named})
        self.settings, self.groups = settings, AtomGroups(self.coords, offsets)
        self._short = settings.short_cutoff, settings.switch_width

        oxygen, first, second = torch.arange(len(self.coords), device=coords.device).view(-1, 3).T

        def table(width: int, *entries: Tensor) -> Tensor:
            return torch.stack(entries, 1).view(-1, width)

        none, bisector, z_then_x = (torch.full_like(oxygen, n) for n in (-1, _BISECTOR, _Z_THEN_X))
        self.bonds = table(2, oxygen, first, oxygen, second)
        self.angles = table(3, first, oxygen, second)
        self.exclusions = table(2, oxygen, first, oxygen, second, first, second)
        self.frames = table(
            4, bisector, first, second, none, z_then_x, oxygen, second, none,
            z_then_x, oxygen, first, none,
        )  # fmt: skip

    def joined(self, values: Tensor) -> Tensor:
        """Frames become concatenated systems, since each has its own pairs."""
        return values.expand(*self._shape, -1).flatten(0, -2)

    def total(self, values: Tensor) -> Tensor:
        return self.groups.sum(values, widest(values))

    def energy(self, part: str) -> Tensor:
        return getattr(self, f"_{part}")()

    @cached_property
    def far(self) -> PairSums:
        return self._pairs(self.settings.cutoff)

    @cached_property
    def near(self) -> PairSums:
        short_cutoff = self.settings.short_cutoff
        return self.far if short_cutoff == self.settings.cutoff else self._pairs(short_cutoff)

    @cached_property
    def far_b_elec(self) -> Tensor:
        return _mean(self.p.b_elec, self.far)

    @cached_property
    def moments(self) -> Tensor:
        """In the global frame, with the charges that have flowed along bonds and angles."""
        flux = self._bond_flux[0] + self._angle_results[1]
        return self.turned(self.p.moments + pad(flux[:, None], [0, 9]))

    @cached_property
    def potentials(self) -> Tensor:
        """Of the permanent moments."""
        hidden = self.near.penetration_potentials(self._shells, self.p.b_elec, self._short[0])
        return self._point_multipoles[1] - hidden

    @cached_property
    def transferred(self) -> Tensor:
        """The charge that each molecule gains."""
        p, near = self.p, self.near
        # Atoms of one kind give each other as much as they take, so one ε serves all pairs.
        eps = p.eps_ct.index_select(0, near.atoms[0])
        values = p.donor[:, 0], p.acceptor[:, 0], self._near_b_ct, eps
        return near.transferred_charges(*values, *self._short).view(-1, 3).sum(1)

    def turned(self, local: Tensor) -> Tensor:
        return rotate_moments(self.coords, self.frames, local, self.box, self.offsets)

    def turned_back(self, moments: Tensor) -> Tensor:
        return _ops.compute_rotated_moment_sum_and_gradients(
            0b100, self.coords, self.frames, moments, moments, self.box, self.offsets
        )[1]

    def with_waves(self, results: list[Tensor], moments: Tensor) -> list[Tensor]:
        """Adds reciprocal space to an energy, and to potentials if they follow it."""
        own = self.settings
        if not own.alpha:
            return results
        given = 0b100 * (len(results) - 1), self.coords, self.box, moments, own.mesh, own.alpha
        if own.order == 0:
            waves = _ops.compute_multipole_ewald_energy_and_gradients(*given, 1.0, self.offsets)
        else:
            options = own.order, 1.0, own.max_spacing, False, self.offsets
            waves = _ops.compute_multipole_pme_energy_and_gradients(*given, *options)
        return [results[0] + waves[0], *(results[1] + each[:, :4] for each in waves[1:])]

    def _pairs(self, cutoff: float) -> PairSums:
        pairs, shifts = self._search(cutoff)
        return PairSums(self.coords, self.box, pairs, shifts if len(shifts) else None, self.offsets)

    @cached_property
    def _near_b_ct(self) -> Tensor:
        return _mean(self.p.b_ct, self.near)

    @cached_property
    def _shells(self) -> Tensor:
        return self.moments - pad(self.p.core_charges[:, None], [0, 9])

    @cached_property
    def _point_multipoles(self) -> list[Tensor]:
        own = self.settings
        real_space = self.far.permanent(self.moments, self.exclusions, own.alpha, own.cutoff)
        return self.with_waves(list(real_space), self.moments)

    @cached_property
    def _bond_flux(self) -> tuple[Tensor, Tensor]:
        b0, charges, pauli = map(_of_bonds, (self.p.b0, self.p.flux_bond, self.p.flux_pauli))
        geometry = self.box, self.offsets
        return cmm_bond_charge_flux(self.coords, self.bonds, b0, charges, pauli, *geometry)

    @cached_property
    def _angle_results(self) -> tuple[Tensor, Tensor]:
        p = self.p
        values = (
            p.theta0, p.k_angle, p.b0, p.b0, p.k_bond_bond, p.k_bond_angle, p.k_bond_angle,
            p.flux_bond_bond, p.flux_angle,
        )  # fmt: skip
        rest = self.settings.least_coupling, self.box, self.offsets
        return _ops.cmm_angles(self.coords, self.angles, *(each[::3] for each in values), *rest)

    def _overlap(self, channel: Tensor, other: Tensor | None, b: Tensor) -> Tensor:
        """A channel has a charge, and factors for the dipole and the quadrupole."""
        moments = scaled_moments(self.moments, *channel.unbind(1))
        partners = None if other is None else scaled_moments(self.moments, *other.unbind(1))
        return self.settings.constant * self.near.overlap(moments, partners, b, *self._short)

    def _bond(self) -> Tensor:
        p = self.p
        values = p.b0, p.k_bond, p.well_depth, p.dipole_deriv_1, p.dipole_deriv_2
        rest = -self.settings.constant * self.potentials[:, 1:], self.box, self.offsets
        morse = _ops.cmm_field_dependent_morse_bond
        return morse(self.coords, self.bonds, *map(_of_bonds, values), *rest)

    def _angle(self) -> Tensor:
        return self._angle_results[0]

    def _electrostatics(self) -> Tensor:
        p, near = self.p, self.near
        b = self.far_b_elec if near is self.far else _mean(p.b_elec, near)
        penetration = near.penetration(self._shells, p.core_charges, p.b_elec, b, *self._short)
        return self.settings.constant * (self._point_multipoles[0] - penetration)

    def _charge_transfer(self) -> Tensor:
        return -self._overlap(self.p.donor, self.p.acceptor, self._near_b_ct)

    def _exchange_polarization(self) -> Tensor:
        return -self._overlap(self.p.xpol, None, _mean(self.p.b_xpol, self.near))

    def _pauli(self) -> Tensor:
        channel = self.p.pauli + pad(self._bond_flux[1][:, None], [0, 2])
        return self._overlap(channel, None, _mean(self.p.b_pauli, self.near))

    def _dispersion(self) -> Tensor:
        own, c6, b = self.settings, _mean(self.p.c6, self.far), _mean(self.p.b_disp, self.far)
        energy = self.far.dispersion(c6, b, own.cutoff, own.switch_width)
        if self.box is None:
            return energy
        volume, roots = cell_volume(self.box), self.total(self.p.c6[:, None].sqrt())
        return energy - math.tau * roots.square() / (3 * volume * own.cutoff**3)
