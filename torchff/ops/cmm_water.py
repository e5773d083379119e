"""The private operator behind `CMMWater`, in nm and kJ/mol. Atoms run O, H, H.

`parameters` (N, K) holds the `COLUMNS` for each atom, those of a molecule in each of its atoms.
`probes` (N, 8) multiply the induced and then the permanent charges and dipoles, which are thus the
gradient for them. `guess` (N, 4) is for the induced ones. `parts` has a bit for each of `PARTS`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..reference.precision import widest
from . import ewald, multipoles, pme  # noqa: F401, for their operators
from ._conjugate_gradients import AtomGroups, conjugate_gradients
from ._stationary import register_stationary
from .cmm import PairSums, scaled_moments
from .cmm_composites import cmm_bond_charge_flux
from .frames import rotate_moments
from .nblist import pairs_within
from .polarization.models import DEBYE

PARTS = (
    "bond", "angle", "bond_bond", "bond_angle", "electrostatics", "polarization",
    "charge_transfer", "exchange_polarization", "pauli", "dispersion",
)  # fmt: skip
# Their names and widths.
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

_ARM = 0.1  # nm. The solver holds a charge as its dipole over this length, to have one unit.
_ANGLE_PARTS = "angle", "bond_bond", "bond_angle"  # one operator gives their sum
_BISECTOR, _Z_THEN_X = 1, 0
_ops = torch.ops.torchff


class _Settings(NamedTuple):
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


class _Molecules:
    """All but induction. What several parts need is computed once, when it is first read.

    Potentials are (φ, −F), with a Coulomb constant of one.
    """

    def __init__(
        self, coords: Tensor, clusters: Tensor, box: Tensor | None, parameters: Tensor,
        settings: _Settings, offsets: Tensor | None,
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
        x, y, z = self.box.unbind(-2)
        signed = (x * torch.linalg.cross(y, z)).sum(-1)
        volume, roots = (
            torch.where(signed < 0, -signed, signed),
            self.total(self.p.c6[:, None].sqrt()),
        )
        return energy - math.tau * roots.square() / (3 * volume * own.cutoff**3)


class _Problem:
    """The variables (N, 4) are the induced charges, and the dipoles in their atoms' own frames.

    An oxygen takes whatever charge its molecule's total requires, so there are no multipliers.
    """

    def __init__(
        self, coords: Tensor, clusters: Tensor, box: Tensor | None, parameters: Tensor,
        probes: Tensor, guess: Tensor | None, parts: int, *rest: Any,
    ) -> None:  # fmt: skip
        count = len(_Settings._fields)  # a call may leave out `offsets`
        self.settings, offsets = _Settings(*rest[:count]), rest[count] if rest[count:] else None
        self.water = water = _Molecules(coords, clusters, box, parameters, self.settings, offsets)
        self.probes, self.guess = (
            water.joined(probes),
            None if guess is None else water.joined(guess),
        )
        chosen = [name for i, name in enumerate(PARTS) if parts >> i & 1]
        for name in _ANGLE_PARTS:
            if name not in chosen:
                setattr(water.p, f"k_{name}", torch.zeros_like(water.p.k_angle))
        self.parts = dict.fromkeys("angle" if name in _ANGLE_PARTS else name for name in chosen)
        self.units = coords.new_tensor([1 / _ARM, 1, 1, 1])
        hardness = 2 * water.p.hardness[:, None] / (self.settings.constant * _ARM**2)
        self.stiffness = torch.cat([hardness, 1 / water.p.polarizabilities], 1)

    def lagrangian(self, variables: Tensor) -> Tensor:
        water = self.water
        energy = water.total(self.probes[:, 4:] * water.moments[:, :4])
        for part in self.parts:
            own = self._polarization(variables) if part == "polarization" else water.energy(part)
            energy = energy + own
        return energy

    def solve(self) -> Tensor:
        water, start = self.water, torch.zeros_like(self.stiffness)
        if "polarization" not in self.parts:
            return start
        with torch.enable_grad():  # the Lagrangian needs them too
            potentials, transferred, _ = water.potentials, water.transferred, water.far_b_elec
        with torch._C._AutoDispatchBelowAutograd():
            if self.guess is not None:
                start = water.turned_back(self.guess) / self.units
            start = _balanced(start, transferred * _ARM)
            outside = water.turned_back(potentials + self.probes[:, :4] / self.settings.constant)
            load = _relative(outside * self.units)
            tolerance = self._floor(load).clamp(min=self.settings.tolerance * DEBYE)
            return start + self._relax(-load - self._product(start), tolerance)

    def respond(self, load: Tensor) -> Tensor:
        if "polarization" not in self.parts:
            return torch.zeros_like(load)
        groups = self.water.groups
        # A loss may have any scale, and the solver's sums of squares must not underflow.
        size = groups.spread(groups.sum(load.abs()))
        residual = _relative(-load / torch.where(size > 0, size, 1.0))
        tolerance = self.settings.tolerance * groups.rms(self._precondition(residual))
        with torch._C._AutoDispatchBelowAutograd():
            return size / self.settings.constant * self._relax(residual, tolerance)

    def _polarization(self, variables: Tensor) -> Tensor:
        water, constant = self.water, self.settings.constant
        local = _balanced(variables, water.transferred * _ARM)
        induced = water.turned(local * self.units)
        own = induced * water.potentials + 0.5 * self.stiffness * local.square()
        energy = water.total(own) + self._couplings(induced, False)[0]
        return constant * energy + water.total(self.probes[:, :4] * induced)

    def _couplings(self, induced: Tensor, potentials: bool) -> list[Tensor]:
        water, own = self.water, self.settings
        ranges = own.alpha, own.short_cutoff, own.cutoff
        near = water.far.induced(induced, water.far_b_elec, water.exclusions, *ranges, potentials)
        return water.with_waves(near, induced)

    def _product(self, local: Tensor) -> Tensor:
        potentials = self._couplings(self.water.turned(local * self.units), True)[1]
        potentials = self.water.turned_back(potentials)
        return _relative(torch.addcmul(self.stiffness * local, potentials, self.units))

    def _precondition(self, residual: Tensor) -> Tensor:
        """A hydrogen draws on its oxygen, whose own hardness is nearly zero."""
        step = residual / self.stiffness
        charges = step.view(-1, 3, 4)[..., 0]
        charges[:, 0] = -charges[:, 1:].sum(1)
        return step

    def _floor(self, residual: Tensor) -> Tensor:
        """The rounding error of the moments that it induces."""
        size = self.water.groups.rms(self._precondition(residual))
        return 4 * torch.finfo(residual.dtype).eps * size

    def _relax(self, residual: Tensor, tolerance: Tensor) -> Tensor:
        solution = conjugate_gradients(
            lambda _, step: self._product(step),
            self._precondition,
            residual,
            self.water.groups,
            tolerance.maximum(self._floor(residual)),
            self.settings.max_iterations,
            "induced charges and dipoles",
        )
        return self._precondition(solution.total)


def _relative(potentials: Tensor) -> Tensor:
    """To each molecule's oxygen. What its atoms share moves no charge, and would cost digits."""
    relative = potentials.clone()
    relative.view(-1, 3, 4)[..., 0] -= potentials[::3, :1]
    return relative


def _balanced(variables: Tensor, totals: Tensor) -> Tensor:
    """With the oxygens' charges that give each molecule its total."""
    hydrogens = variables.view(-1, 3, 4)[:, 1:, 0]
    charges = torch.cat([(totals - hydrogens.sum(1))[:, None], hydrogens], 1)
    return torch.cat([charges.view(-1, 1), variables[:, 1:]], 1)


register_stationary(
    "_cmm_water_energy",
    "Tensor coords, Tensor clusters, Tensor? box, Tensor parameters, Tensor probes, Tensor? guess,"
    " int parts, float coulomb_constant, float least_coupling, float cutoff, float short_cutoff,"
    " float switch_width, float alpha, int[] mesh, int order, float? max_spacing, float tolerance,"
    " int max_iterations",
    _Problem,
    per_atom={"parameters": 2, "probes": 2, "guess": 2},
    quadratic_in="probes",
)
