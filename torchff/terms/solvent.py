"""Implicit solvent by the generalized Born model."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from ..ops._rules import LAYOUTS
from ..ops.born import integrals_of_sum
from ..reference.born import born_integral_sum, still
from . import arrays
from .arrays import Array
from .electrostatics import COULOMB_CONSTANT
from .near_pairs import from_atoms, near_pairs
from .nonbonded_options import check_kind
from .pairs import PairTerm
from .systems import Interactions, Systems, sum_by_atoms
from .wrappers import nests_in_forward_mode


class Rescaling(NamedTuple):
    """B = 1/(1/a − tanh(α·ψ − β·ψ² + γ·ψ³)/radius), with ψ = a·I. Numbers, or one for each atom."""

    alpha: Array
    beta: Array
    gamma: Array


OBC1 = Rescaling(0.8, 0.0, 2.909125)
OBC2 = Rescaling(1.0, 0.8, 4.85)


class Neck(NamedTuple):
    """Adds scale·m0/(1 + δ² + 0.3·δ⁶) to an atom's integral, with δ = (r − d0)/0.1 nm.

    The tables are read at (its type, the other atom's). It ends `reach` beyond the atoms' radii.
    """

    atom_types: Array
    d0: Array
    m0: Array
    scale: float
    reach: float = 0.68


class GeneralizedBorn(PairTerm):
    """The polarization of the solvent, and a surface term, as in OpenMM's implicit solvents.

    An atom's integral I runs from a = radius − offset, over the others' spheres of radius
    screening·a. Its Born radius B is 1/(1/a − I) unless it has a `rescaling`. `kappa` is the
    inverse Debye length of the salt. `shift` is taken from each pair's 1/f, and is 1/cutoff unless
    it is given. `engulfed` adds the shells around an atom that is wholly inside another's sphere.
    """

    atom_types: Tensor | None
    _plain_sum = False
    if TYPE_CHECKING:  # A script takes their types from their values, and drops the other branch.
        alpha: Tensor | None
        beta: Tensor | None
        gamma: Tensor | None
        m0: Tensor | None

    def __init__(
        self,
        charges: Array,
        radii: Array,
        screening: Array,
        *,
        offset: float = 0.009,
        rescaling: Rescaling | None = None,
        neck: Neck | None = None,
        solute_dielectric: float = 1.0,
        solvent_dielectric: float = 78.5,
        kappa: float = 0.0,
        surface_tension: float = 2.25936,
        probe_radius: float = 0.14,
        engulfed: bool = False,
        coulomb_constant: float = COULOMB_CONSTANT,
        cutoff: float | None = None,
        shift: float | None = None,
        skin: float | None = None,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        check_kind("rescaling", rescaling, Rescaling)
        check_kind("neck", neck, Neck)
        dtype = arrays.choose_dtype(dtype, charges, radii, screening)
        charges = arrays.parameter("charges", charges, None, dtype=dtype)
        super().__init__(len(charges), cutoff, (), skin, periodic)
        self.charges = charges
        self.radii = arrays.parameter("radii", radii, len(charges), dtype=dtype)
        self.screening = arrays.parameter("screening", screening, len(charges), dtype=dtype)
        for name in Rescaling._fields:
            given = None if rescaling is None else getattr(rescaling, name)
            own = (
                None if given is None else arrays.parameter(name, given, len(charges), dtype=dtype)
            )
            self.register_parameter(name, own)
        self._set_neck(neck, dtype)

        self.offset = arrays.number("offset", offset)
        if (self.radii <= self.offset).any():
            least = float(self.radii.detach().min())
            raise ValueError(f"radii must be above the offset, {offset}, got {least:g}")
        self.solute_dielectric = arrays.checked_positive("solute_dielectric", solute_dielectric)
        self.solvent_dielectric = arrays.checked_positive("solvent_dielectric", solvent_dielectric)
        self.kappa = arrays.checked_positive("kappa", kappa, or_zero=True)
        self.surface_tension = arrays.number("surface_tension", surface_tension)
        self.probe_radius = arrays.number("probe_radius", probe_radius)
        self.engulfed = bool(engulfed)
        self.coulomb_constant = arrays.number("coulomb_constant", coulomb_constant)
        self.shift = 1 / self.cutoff if shift is None else arrays.number("shift", shift)
        arrays.gather_on_device(self)

    def _set_neck(self, neck: Neck | None, dtype: torch.dtype) -> None:
        d0 = m0 = types = None
        if neck is not None:
            d0 = arrays.type_table("d0", neck.d0, None, dtype, symmetric=False)
            m0 = arrays.type_table("m0", neck.m0, d0, dtype, symmetric=False)
            types = arrays.indices("atom_types", neck.atom_types, self.num_atoms, limit=m0.size(-1))
        self.register_parameter("d0", d0)
        self.register_parameter("m0", m0)
        self.register_buffer("atom_types", types)
        self.neck_scale = 0.0 if neck is None else arrays.number("neck.scale", neck.scale)
        self.neck_reach = 0.0 if neck is None else arrays.number("neck.reach", neck.reach)

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        box = self.own_box(box)
        clusters = self.clusters(coords, box, None, offsets)
        born, by_integral = self._born_radii(coords, clusters, box, offsets)
        own, by_born = self._own_energies(born)
        wanted = 0b10001 if gradient else 0  # the coordinates and the Born radii
        pairs = self._pairs(wanted, coords, clusters, box, self.charges, born, offsets)
        energy = pairs[0] + sum_by_atoms(own, None, offsets)
        if not gradient:
            return [energy]
        weights = (pairs[2] + by_born) * by_integral
        return [energy, pairs[1] + self._descreening(coords, clusters, box, weights, offsets)]

    def born_radii(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> Tensor:
        """(N,), or (B, N) for frames. They can be differentiated."""
        return self._prepared(self._systems(coords, box, batch, systems))[2]

    def _born_radii(
        self, coords: Tensor, clusters: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Each atom's, and its derivative for the atom's integral."""
        integrals = self._descreening(coords, clusters, box, None, offsets)
        inner, alpha, beta, gamma = self.radii - self.offset, self.alpha, self.beta, self.gamma
        if alpha is not None and beta is not None and gamma is not None:
            psi = integrals * inner
            share = torch.tanh(psi * (alpha + psi * (gamma * psi - beta)))
            born = 1 / (1 / inner - share / self.radii)
            rate = (alpha + psi * (3 * gamma * psi - 2 * beta)) * (inner / self.radii)
            return born, born * born * (1 - share * share) * rate
        else:
            born = 1 / (1 / inner - integrals)
            return born, born * born

    def _descreening(
        self, coords: Tensor, clusters: Tensor, box: Tensor | None, weights: Tensor | None,
        offsets: Tensor | None,
    ) -> Tensor:  # fmt: skip
        """The integrals; or with `weights`, the gradient of their sum for the coordinates."""
        inner, m0 = self.radii - self.offset, self.m0
        given = coords.new_zeros(coords.shape[:-1]) if weights is None else weights
        arguments = (
            coords, clusters, box, given, inner, self.screening * inner, self.cutoff, self.engulfed,
            self.d0, None if m0 is None else self.neck_scale * m0, self.atom_types,
            self.neck_reach + 2 * self.offset, 0.1, offsets,
        )  # fmt: skip
        if not torch.jit.is_scripting():  # noqa: SIM102, since a script drops only a lone test
            if weights is None:
                return _integrals(*arguments)
        wanted = 0b1000 if weights is None else 0b0001
        return torch.ops.torchff.compute_born_integral_sum_and_gradients(wanted, *arguments)[1]

    def _own_energies(self, born: Tensor) -> tuple[Tensor, Tensor]:
        """Each charge with itself, plus the surface term; and their derivative for B."""
        solvent = torch.exp(-self.kappa * born) / self.solvent_dielectric
        scale = 0.5 * self.coulomb_constant * self.charges.square() / born
        polar = scale * (solvent - 1 / self.solute_dielectric)
        area = 4 * math.pi * (self.radii + self.probe_radius).square()
        surface = self.surface_tension * area * (self.radii / born).square().pow(3)
        return polar + surface, -(polar + 6 * surface) / born - self.kappa * scale * solvent

    def _pairs(
        self, wanted: int, coords: Tensor, clusters: Tensor, box: Tensor | None, charges: Tensor,
        born: Tensor, offsets: Tensor | None,
    ) -> list[Tensor]:  # fmt: skip
        return torch.ops.torchff.compute_born_pair_energy_and_gradients(
            wanted, coords, clusters, box, charges, born, self.coulomb_constant, self.cutoff,
            self.solute_dielectric, self.solvent_dielectric, self.kappa, self.shift, offsets,
        )  # fmt: skip

    def _prepared(self, systems: Systems) -> tuple[Systems, Tensor, Tensor]:
        """The systems as this term sees them, their cluster list, and the Born radii."""
        coords, box, offsets = systems = systems._replace(box=self.own_box(systems.box))
        clusters = self.clusters(coords, box, None, offsets)
        return systems, clusters, self._born_radii(coords, clusters, box, offsets)[0]

    def _interactions(self, systems: Systems) -> dict[str, Interactions]:
        systems, clusters, born = self._prepared(systems)
        near = near_pairs(systems, clusters, self.cutoff)
        charges, radii = (from_atoms(v, near.atoms, near.systems) for v in (self.charges, born))
        medium = self.solute_dielectric, self.solvent_dielectric, self.kappa, self.shift
        pairs = self.coulomb_constant * still(
            near.distance, charges.prod(1), radii.prod(1), *medium
        )
        atoms = torch.arange(self.num_atoms, device=born.device)[:, None]
        own = systems.listed(atoms, self._own_energies(born)[0])
        return {"pairs": near.with_energies(pairs), "atoms": own}

    def _atom_energies(self, systems: Systems) -> Tensor:
        """At fixed Born radii the pairs are quadratic in the charges, so a share is ½·q·∂E/∂q."""
        (coords, box, offsets), clusters, born = self._prepared(systems)
        charges = systems.for_frames(self.charges)
        by_charge = self._pairs(0b1000, coords, clusters, box, charges, born, offsets)[1]
        return 0.5 * charges * by_charge + self._own_energies(born)[0]


def _integrals(coords: Tensor, clusters: Tensor, box: Any, weights: Tensor, *others: Any) -> Tensor:
    """They are an operator's gradient, so their second derivatives are its third."""
    if not nests_in_forward_mode():
        return integrals_of_sum(coords, clusters, box, weights, *others)
    reference = LAYOUTS["compute_born_integral_sum"].over_systems(born_integral_sum)
    return torch.func.grad(lambda w: reference(coords, clusters, box, w, *others).sum())(weights)
