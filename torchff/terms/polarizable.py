"""AMOEBA's electrostatics: permanent multipoles in local frames, and the dipoles they induce."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.frames import frame_gradient, rotate_moments
from ..reference.moments import pack_quadrupoles
from . import arrays
from .arrays import Array
from .electrostatics import COULOMB_CONSTANT, PME, Ewald
from .meshes import Method
from .nonbonded_options import check_kind
from .solved import InducedTerm, check_electrostatics
from .systems import Interactions, Systems

POLARIZATIONS = ("mutual", "direct", "extrapolated")
# Simmonett, Pickard, Ponder and Brooks, J. Chem. Phys. 145, 164101 (2016).
OPT3 = (-0.154, 0.017, 0.658, 0.474)


class CovalentScales(NamedTuple):
    """Pairs (X, 2) whose interactions are scaled, with three factors, each (X,) or a number.

    `permanent` is for the permanent energy, `direct` for the field that induces the dipoles, and
    `polarization` for the dipoles' energy in that field. They are AMOEBA's m, d and p scales.
    """

    pairs: Array
    permanent: Array = 0.0
    direct: Array = 0.0
    polarization: Array = 0.0


class PolarizableMultipoles(InducedTerm):
    """As in OpenMM's AmoebaMultipoleForce, and in its units.

    `dipoles` (N, 3) and `quadrupoles` (N, 3, 3) are in each atom's frame, and a row of `frames`
    (N, 4) holds its axis type and z, x and y atoms. Thole's damping uses `volumes`, or else the
    polarizabilities. Mutual dipoles are solved to an RMS error of `tolerance`, in debye.
    """

    frames: Tensor
    scaled_pairs: Tensor
    permanent_scales: Tensor
    induction_scales: Tensor
    volumes: Tensor | None
    polarization: str
    _script_method: Method

    def __init__(
        self,
        charges: Array,
        dipoles: Array,
        quadrupoles: Array,
        frames: Array,
        polarizabilities: Array,
        thole: Array = 0.39,
        *,
        volumes: Array | None = None,
        scales: CovalentScales | None = None,
        polarization: str = "mutual",
        tolerance: float = 1e-5,
        max_iterations: int = 60,
        extrapolation: Sequence[float] = OPT3,
        cutoff: float | None = None,
        electrostatics: PME | Ewald | None = None,
        coulomb_constant: float = COULOMB_CONSTANT,
        skin: float | None = None,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        check_kind("scales", scales, CovalentScales)
        check_electrostatics(electrostatics)
        if electrostatics is not None and (cutoff is None or periodic is False):
            raise ValueError("PME and Ewald need a cutoff and a box, got None or periodic=False")
        dtype = arrays.choose_dtype(dtype, charges, dipoles, quadrupoles, polarizabilities)
        charges = arrays.parameter("charges", charges, None, dtype=dtype)
        atoms, scales = len(charges), scales or CovalentScales(())
        pairs = arrays.indices("scales.pairs", scales.pairs, None, 2, limit=atoms)
        super().__init__(atoms, cutoff, pairs, skin, True if electrostatics else periodic)
        if len(self.exclusions) != len(pairs):
            raise ValueError("scales.pairs must hold each pair once, got a repeat")

        self.charges = charges
        self.dipoles = arrays.parameter("dipoles", dipoles, atoms, 3, dtype=dtype)
        self.quadrupoles = arrays.parameter("quadrupoles", quadrupoles, atoms, 3, 3, dtype=dtype)
        damping = {"polarizabilities": polarizabilities, "thole": thole, "volumes": volumes}
        for name, given in damping.items():
            own = None if given is None else arrays.parameter(name, given, atoms, dtype=dtype)
            self.register_parameter(name, own)
            if own is not None:
                arrays.check_sign(name, own, allow_zero=True)
        self.register_buffer("frames", arrays.integers("frames", frames, atoms, 4))
        with torch.no_grad():  # the operator's own checks name what is wrong with a frame
            rotate_moments(
                torch.zeros(atoms, 3).cpu(), self.frames.cpu(), torch.zeros(atoms, 4).cpu()
            )

        self._set_polarization(polarization, extrapolation)
        self._set_scales(pairs, scales, dtype)
        self._set_iteration(electrostatics, tolerance, max_iterations)
        self.coulomb_constant = arrays.checked_positive("coulomb_constant", coulomb_constant)
        arrays.gather_on_device(self)

    def _set_polarization(self, polarization: str, extrapolation: Array) -> None:
        if polarization not in POLARIZATIONS:
            raise ValueError(f"polarization must be one of {POLARIZATIONS}, got {polarization!r}")
        given = arrays.reals_on_cpu("extrapolation", extrapolation, None, dtype=torch.float64)
        if len(given) == 0:
            raise ValueError("extrapolation must hold at least one coefficient, got none")
        self.polarization = polarization
        self.extrapolation: list[float] = given.tolist()

    def _set_scales(self, pairs: Tensor, scales: CovalentScales, dtype: torch.dtype) -> None:
        """Where the direct and polarization scales agree, as in water, one set of dipoles does."""
        permanent, direct, polarization = (
            arrays.reals_on_cpu(f"scales.{name}", getattr(scales, name), len(pairs), dtype=dtype)
            for name in CovalentScales._fields[1:]
        )
        columns = [direct] if torch.equal(direct, polarization) else [direct, polarization]
        self.register_buffer("scaled_pairs", pairs)
        self.register_buffer("permanent_scales", permanent)
        self.register_buffer("induction_scales", torch.stack(columns, 1))

    def evaluate_from(
        self,
        coords: Tensor,
        box: Tensor | None,
        gradient: bool,
        offsets: Tensor | None,
        guess: Tensor | None,
    ) -> tuple[list[Tensor], Tensor]:
        box = self.own_box(box)
        local = self._local_moments()
        moments = rotate_moments(coords, self.frames, local, box, offsets)
        wanted = 0b11001 if gradient else 0b10000  # the coordinates, the moments and the field
        results = self._solve(wanted, coords, box, moments, None, guess, offsets)
        induced = self._dipoles_from(results[-1])
        if not gradient:
            return [results[0]], induced
        turning = frame_gradient(coords, self.frames, local, results[2], box, offsets)
        return [results[0], results[1] + turning], induced

    def permanent_moments(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> Tensor:
        """Each atom's, packed and in the global frame: (N, 10), or (B, N, 10) for frames."""
        return self._prepared(self._systems(coords, box, batch, systems))[1]

    def induced_dipoles(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> Tensor:
        """In e·nm, in the shape of `coords`."""
        return self._induced(*self._prepared(self._systems(coords, box, batch, systems)), None)

    def total_dipole(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> Tensor:
        """Σ q·x plus all dipoles, in e·nm: (3,), or (B, 3). Molecules must be whole."""
        given, moments = self._prepared(self._systems(coords, box, batch, systems))
        dipoles = (
            moments[..., :1] * coords + moments[..., 1:4] + self._induced(given, moments, None)
        )
        return given.sum_atoms(dipoles[..., None])[..., 0]

    def polarizability_tensor(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> Tensor:
        """The total dipole's response to a uniform field, in nm³: (3, 3), or (B, 3, 3)."""
        given = self._systems(coords, box, batch, systems)
        given = given._replace(box=self.own_box(box))
        # In e/nm². It induces about a debye, so the tolerance is a relative one.
        strength = 20.0
        fields = strength * torch.eye(3, dtype=coords.dtype, device=coords.device)
        nothing = coords.new_zeros(*coords.shape[:-1], 4)
        responses = torch.stack([self._induced(given, nothing, field) for field in fields], -1)
        return given.sum_atoms(responses) / strength

    def _local_moments(self) -> Tensor:
        parts = [self.charges.unsqueeze(-1), self.dipoles, pack_quadrupoles(self.quadrupoles)]
        frames = parts[0].shape[:-2]
        for part in parts:  # any of them may have a value for each frame
            frames = part.shape[:-2] if part.dim() > 2 else frames
        return torch.cat([part.expand(list(frames) + [-1, -1]) for part in parts], -1)  # noqa: RUF005

    def _prepared(self, systems: Systems) -> tuple[Systems, Tensor]:
        coords, box, offsets = systems = systems._replace(box=self.own_box(systems.box))
        return systems, rotate_moments(coords, self.frames, self._local_moments(), box, offsets)

    def _induced(self, systems: Systems, moments: Tensor, field: Tensor | None) -> Tensor:
        coords, box, offsets = systems
        by_field = self._solve(0b10000, coords, box, moments, field, None, offsets)[1]
        return self._dipoles_from(by_field)[..., :3]

    def _dipoles_from(self, by_field: Tensor) -> Tensor:
        """Each set's energy holds the other's field."""
        return by_field.roll(3, -1) * (by_field.shape[-1] / (-3 * self.coulomb_constant))

    def _solve(
        self, wanted: int, coords: Tensor, box: Tensor | None, moments: Tensor,
        field: Tensor | None, guess: Tensor | None, offsets: Tensor | None,
    ) -> list[Tensor]:  # fmt: skip
        clusters, method = self.clusters(coords, box, None, offsets), self._method(box)
        alpha, volumes, scales = method.alpha, self.volumes, self.induction_scales
        coefficients: list[float] = []
        if self.polarization == "direct":
            coefficients = [1.0]
        elif self.polarization == "extrapolated":
            coefficients, scales = self.extrapolation, scales.expand(-1, 2)
        elif self.polarization != "mutual":
            raise ValueError(
                f"polarization must be mutual, direct or extrapolated, got {self.polarization}"
            )
        fields = torch.zeros_like(coords) if field is None else field.expand_as(coords)
        return torch.ops.torchff._polarizable_multipole_energy_and_gradients(
            wanted, coords, clusters, box, moments, torch.cat([fields] * scales.shape[1], -1),
            self.polarizabilities, self.polarizabilities if volumes is None else volumes,
            self.thole, self.scaled_pairs, self.permanent_scales, scales, guess,
            self.coulomb_constant, self.cutoff, 0.0 if alpha is None else alpha, method.mesh,
            method.order, method.max_spacing, coefficients, self.tolerance, self.max_iterations,
            offsets,
        )  # fmt: skip

    def _interactions(self, systems: Systems) -> Interactions:
        """Induction joins all the atoms, so the rows are single atoms."""
        atoms = torch.arange(self.num_atoms, device=systems.coords.device)[:, None]
        return systems.listed(atoms, self._atom_energies(systems))

    def _atom_energies(self, systems: Systems) -> Tensor:
        """The energy is quadratic in the permanent moments, so a share is ½·m·∂E/∂m."""
        (coords, box, offsets), moments = self._prepared(systems)
        return 0.5 * (
            moments * self._solve(0b1000, coords, box, moments, None, None, offsets)[1]
        ).sum(-1)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, {self.polarization}"
