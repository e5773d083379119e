"""Water in CMM, the Completely Multipolar Model."""

import functools
import json
from collections.abc import Mapping
from importlib import resources
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ..ops.cmm_water import PARTS
from ..reference.moments import pack_moments
from ..units import BOHR
from . import arrays
from .arrays import Array
from .electrostatics import COULOMB_CONSTANT, PME, Ewald
from .meshes import Method
from .solved import InducedTerm, check_electrostatics
from .systems import Interactions, Systems

HARTREE = COULOMB_CONSTANT / BOHR  # so Coulomb's constant is exactly one in atomic units

# Each parameter's atomic unit, in nm, kJ/mol and e.
UNITS = {
    **dict.fromkeys(("charges", "core_charges", "pauli", "xpol", "donor", "acceptor"), 1.0),
    **dict.fromkeys(("theta0", "dipole_deriv_1", "flux_angle"), 1.0),
    **dict.fromkeys(("dipoles", "eps_ct", "b0"), BOHR),
    "quadrupoles": BOHR**2,
    "polarizabilities": BOHR**3,
    **dict.fromkeys(("b_elec", "b_pauli", "b_xpol", "b_ct", "b_disp", "dipole_deriv_2"), 1 / BOHR),
    **dict.fromkeys(("flux_bond", "flux_pauli", "flux_bond_bond"), 1 / BOHR),
    **dict.fromkeys(("hardness", "well_depth", "k_angle"), HARTREE),
    **dict.fromkeys(("k_bond", "k_bond_bond"), HARTREE / BOHR**2),
    "k_bond_angle": HARTREE / BOHR,
    "c6": HARTREE * BOHR**6,
}
_POSITIVE = (
    "polarizabilities", "hardness", "b_elec", "b_pauli", "b_xpol", "b_ct", "b_disp", "c6", "k_bond",
    "well_depth",
)  # fmt: skip


@functools.cache
def _published() -> dict[str, np.ndarray]:
    text = (resources.files("torchff") / "data" / "cmm_water.json").read_text(encoding="utf-8")
    values = json.loads(text)["parameters"]
    return {name: np.asarray(np.multiply(values[name], unit)) for name, unit in UNITS.items()}


class CMMWater(InducedTerm):
    """The whole energy of flexible water, whose atoms run O, H, H. The model is by Heindel, Sami
    and Head-Gordon, J. Chem. Theory Comput. 20, 8594 (2024).

    All molecules share the `parameters`, which are the published ones unless they are given. A
    cluster has no cutoff, and a periodic box needs `cutoff` and `electrostatics`. The overlap of
    densities ends at `short_cutoff`. Induced moments are solved to an RMS error of `tolerance`, in
    debye: by default 1e-8 for a cluster, and 1e-5 in a box.
    """

    _script_method: Method

    if TYPE_CHECKING:  # the parameters are registered by name

        def __getattr__(self, name: str) -> Any: ...

    def __init__(
        self,
        num_molecules: int,
        *,
        parameters: Mapping[str, Array] | None = None,
        cutoff: float | None = None,
        electrostatics: PME | Ewald | None = None,
        short_cutoff: float | None = None,
        switch_width: float = 2 * BOHR,
        tolerance: float | None = None,
        max_iterations: int = 60,
        skin: float | None = None,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        check_electrostatics(electrostatics)
        if (electrostatics is None) != (cutoff is None):
            raise ValueError("cutoff and electrostatics must be given together, got only one")
        if electrostatics is not None and periodic is False:
            raise ValueError("PME and Ewald need a box, got periodic=False")
        if isinstance(electrostatics, PME) and electrostatics.order < 5:
            raise ValueError(
                f"PME's order must be at least 5 for quadrupoles, got {electrostatics.order}:"
                " use PME.for_multipoles"
            )
        parameters = parameters or {}
        if unknown := [name for name in parameters if name not in UNITS]:
            raise ValueError(f"parameters must be among {', '.join(UNITS)}, got {unknown[0]!r}")
        molecules = arrays.checked_count("num_molecules", num_molecules, 1)
        within = 3 * np.arange(molecules)[:, None, None] + [[0, 1], [0, 2], [1, 2]]
        periodic = True if electrostatics else periodic
        super().__init__(3 * molecules, cutoff, within.reshape(-1, 2), skin, periodic)

        dtype = arrays.choose_dtype(dtype, *parameters.values())
        for name, published in _published().items():
            given = parameters.get(name, published)
            own = arrays.parameter(name, given, *published.shape, dtype=dtype)
            if name in _POSITIVE:
                arrays.check_sign(name, own, allow_zero=False)
            self.register_parameter(name, own)

        self.num_molecules = molecules
        self.short_cutoff = self.cutoff
        if short_cutoff is not None:
            self.short_cutoff = arrays.checked_positive("short_cutoff", short_cutoff)
        if self.short_cutoff > self.cutoff:
            raise ValueError(
                f"short_cutoff must be at most the cutoff, {cutoff}, got {short_cutoff}"
            )
        self.switch_width = arrays.checked_positive("switch_width", switch_width)
        if self.switch_width > self.short_cutoff:
            raise ValueError(f"switch_width must be within both cutoffs, got {switch_width}")
        if tolerance is None:
            tolerance = 1e-8 if cutoff is None else 1e-5
        self._set_iteration(electrostatics, tolerance, max_iterations)
        # A script reads no globals.
        self._coulomb_constant, self._least_coupling = COULOMB_CONSTANT, -0.002 * HARTREE
        self._all_parts = (1 << len(PARTS)) - 1
        arrays.gather_on_device(self)

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        """Without the solution, whose second derivatives would be the energy's third."""
        return self._solve(int(gradient), self._all_parts, coords, box, None, offsets)

    def evaluate_from(
        self,
        coords: Tensor,
        box: Tensor | None,
        gradient: bool,
        offsets: Tensor | None,
        guess: Tensor | None,
    ) -> tuple[list[Tensor], Tensor]:
        results = self._solve(0b10000 | int(gradient), self._all_parts, coords, box, guess, offsets)
        return results[:-1], results[-1][..., :4].contiguous()

    def components(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> dict[str, Tensor]:
        """The parts of the energy, by name. Each can be differentiated."""
        offsets = self._checked_offsets(coords, box, batch, systems)
        return {
            name: self._solve(0, 1 << i, coords, box, None, offsets)[0].to(coords.dtype)
            for i, name in enumerate(PARTS)
        }

    def induced_charges(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> Tensor:
        """(N,), or (B, N) for frames. They include the charge that molecules give each other."""
        return self._moments(self._systems(coords, box, batch, systems))[..., 0]

    def induced_dipoles(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> Tensor:
        """In e·nm, in the shape of `coords`."""
        return self._moments(self._systems(coords, box, batch, systems))[..., 1:4]

    def total_dipole(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> Tensor:
        """Σ q·x plus all dipoles, in e·nm: (3,), or (B, 3). For clusters, since molecules in a box
        also give charge to each other's images."""
        if self.own_box(box) is not None:
            raise ValueError("box must be None for a total dipole, got a box")
        given = self._systems(coords, box, batch, systems)
        both = self._moments(given)
        moments = both[..., :4] + both[..., 4:]
        return given.sum_atoms((moments[..., :1] * coords + moments[..., 1:])[..., None])[..., 0]

    def links(self) -> Tensor:
        """The pairs of atoms that are in one molecule."""
        return self.exclusions

    def _interactions(self, systems: Systems) -> Interactions:
        raise NotImplementedError(
            "CMMWater's energy cannot be divided among atoms or interactions: use `components`"
        )

    def _moments(self, systems: Systems) -> Tensor:
        coords, box, offsets = systems
        return self._solve(0b10000, 1 << PARTS.index("polarization"), coords, box, None, offsets)[1]

    def _columns(self) -> Tensor:
        """The operator's `COLUMNS`, for each atom."""
        by_element = [
            self.core_charges, self.hardness, self.b_elec, self.b_pauli, self.b_xpol, self.b_ct,
            self.b_disp, self.c6,
        ]  # fmt: skip
        shared = [
            self.eps_ct, self.b0, self.k_bond, self.well_depth, self.dipole_deriv_1,
            self.dipole_deriv_2, self.theta0, self.k_angle, self.k_bond_bond, self.k_bond_angle,
            self.flux_bond, self.flux_pauli, self.flux_bond_bond, self.flux_angle,
        ]  # fmt: skip
        columns = [
            pack_moments(self.charges, self.dipoles, self.quadrupoles), self.pauli, self.xpol,
            self.donor, self.acceptor, self.polarizabilities, torch.stack(by_element, 1),
            torch.stack(shared).expand(2, -1),
        ]  # fmt: skip
        table = torch.cat(columns, 1)
        return torch.cat([table, table[1:]]).repeat(self.num_molecules, 1)

    def _solve(
        self, wanted: int, parts: int, coords: Tensor, box: Tensor | None, guess: Tensor | None,
        offsets: Tensor | None,
    ) -> list[Tensor]:  # fmt: skip
        box = self.own_box(box)
        clusters, method = self.clusters(coords, box, None, offsets), self._method(box)
        alpha, probes = method.alpha, coords.new_zeros(list(coords.shape[:-1]) + [8])  # noqa: RUF005
        return torch.ops.torchff._cmm_water_energy_and_gradients(
            wanted, coords, clusters, box, self._columns(), probes, guess, parts,
            self._coulomb_constant, self._least_coupling, self.cutoff, self.short_cutoff,
            self.switch_width, 0.0 if alpha is None else alpha, method.mesh, method.order,
            method.max_spacing, self.tolerance, self.max_iterations, offsets,
        )  # fmt: skip
