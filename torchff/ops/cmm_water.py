"""The private operator behind `CMMWater`, in nm and kJ/mol. Atoms run O, H, H.

`parameters` (N, K) holds `cmm_molecules.COLUMNS` for each atom. Each atom repeats its molecule's.
`probes` (N, 8) multiply the induced and then the permanent charges and dipoles, which are thus the
gradient for them. `guess` (N, 4) is for the induced ones. `parts` has a bit for each of `PARTS`.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..units import DEBYE
from ._checks import Arguments, check_reals, count_atoms
from ._conjugate_gradients import conjugate_gradients
from ._stationary import register_stationary
from .cmm_molecules import COLUMNS, Molecules, Settings

PARTS = (
    "bond", "angle", "bond_bond", "bond_angle", "electrostatics", "polarization",
    "charge_transfer", "exchange_polarization", "pauli", "dispersion",
)  # fmt: skip
_ARM = 0.1  # nm. The solver holds a charge as its dipole over this length, to have one unit.
_ANGLE_PARTS = "angle", "bond_bond", "bond_angle"  # one operator gives their sum


class _Problem:
    """The variables (N, 4) are the induced charges, and the dipoles in their atoms' own frames.

    An oxygen takes whatever charge its molecule's total requires, so there are no multipliers.
    """

    def __init__(
        self, coords: Tensor, clusters: Tensor, box: Tensor | None, parameters: Tensor,
        probes: Tensor, guess: Tensor | None, parts: int, *rest: Any,
    ) -> None:  # fmt: skip
        count = len(Settings._fields)  # a call may leave out `offsets`
        self.settings, offsets = Settings(*rest[:count]), rest[count] if rest[count:] else None
        self.water = water = Molecules(coords, clusters, box, parameters, self.settings, offsets)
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


def _check_shapes(given: Arguments) -> None:
    coords = given["coords"]
    if (atoms := count_atoms(coords)) % 3:
        raise ValueError(f"coords must hold three atoms for each molecule, got {atoms}")
    for name, width in (("parameters", sum(COLUMNS.values())), ("probes", 8), ("guess", 4)):
        check_reals(coords, (atoms, width), **{name: given[name]})


register_stationary(
    "_cmm_water_energy",
    "Tensor coords, Tensor clusters, Tensor? box, Tensor parameters, Tensor probes, Tensor? guess,"
    " int parts, float coulomb_constant, float least_coupling, float cutoff, float short_cutoff,"
    " float switch_width, float alpha, int[] mesh, int order, float? max_spacing, float tolerance,"
    " int max_iterations",
    _Problem,
    _check_shapes,
    per_atom={"parameters": 2, "probes": 2, "guess": 2},
    quadratic_in="probes",
)
