"""The atoms of all the replicas, and the native calls that move them in place."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from functools import partial

import torch
from torch import Tensor

from ..ops.md import advance_atoms, draw_normals
from ..ops.sites import place
from ..sites import VirtualSites
from .constraints import Constraints
from .molecules import Molecules


class Stream(IntEnum):
    """Each use of random numbers has its own."""

    THERMOSTAT = 0
    VELOCITIES = 1
    BAROSTAT = 2
    INNER_STEPS = 3  # and those after it: the thermostat's, from the second inner step on


class Atoms:
    """Every tensor has the replicas on its first axis, and keeps its memory for good.

    The state is in float64, and molecules are kept whole and near the box: `images` leads back to
    where the user would have each atom. `coords`, `model_box` and
    `gradient` are what the model reads and writes, in its own precision.

    Steps leave the rows of virtual sites in `positions` behind: `with_sites` fills them in.
    """

    def __init__(
        self, coords: Tensor, box: Tensor | None, masses: Tensor, constraints: Constraints,
        molecules: Molecules, sites: VirtualSites | None, is_atom: Tensor, tolerance: float,
        seed: int,
    ) -> None:  # fmt: skip
        self.masses, self.constraints, self.molecules = masses, constraints, molecules
        self.sites, self.is_atom = sites, is_atom
        self.fixed = (is_atom & (masses == 0)).nonzero()[:, 0].tolist()
        self.inverse_masses = torch.where(masses > 0, 1 / masses, 0)
        self.tolerance, self.seed = tolerance, seed
        self.coords = coords.clone(memory_format=torch.contiguous_format)
        self.gradient = torch.zeros_like(self.coords)
        self.fast_gradient = torch.zeros_like(self.coords)
        self.positions = self.coords.to(torch.float64, copy=True)
        self.velocities = torch.zeros_like(self.positions)
        self.images = torch.zeros_like(self.positions)
        self.model_box = None if box is None else box.clone(memory_format=torch.contiguous_format)
        self.step = coords.new_zeros((), dtype=torch.int64)
        self.fault = coords.new_zeros(2, dtype=torch.int32)
        self._scratch = torch.empty_like(self.positions)
        self._tables = constraints.tables(coords.device)

    @property
    def box(self) -> Tensor | None:
        return None if self.model_box is None else self.model_box.double()

    def unwrapped(self) -> Tensor:
        box, own = self.box, self.positions
        return self.with_sites(own.clone() if box is None else own.baddbmm(self.images, box))

    def with_sites(self, positions: Tensor) -> Tensor:
        if self.sites is None:
            return positions
        return place(positions, *self.sites._arguments(self.box, positions.dtype))[0]

    def place(self, positions: Tensor, box: Tensor | None = None) -> None:
        self.positions.copy_(positions)
        self.coords.copy_(positions)
        if box is not None and self.model_box is not None:
            self.model_box.copy_(box)

    def wrap(self) -> None:
        """Far from the origin, float32 would round the coordinates more coarsely."""
        if (box := self.box) is not None:
            cells = self.molecules.cells(self.positions, box)
            self.images += cells
            self.place(self.positions.baddbmm(cells, box, alpha=-1))

    def regroup(self, molecules: Molecules) -> None:
        positions, self.molecules = self.unwrapped(), molecules
        if (box := self.box) is not None:
            shifts = molecules.joining_shifts(positions, box)
            self.place(positions + shifts @ box)
            self.images.copy_(-shifts)
            self.wrap()

    def restart_from(self, positions: Tensor, box: Tensor | None, at_rest: bool) -> None:
        """Takes positions from a user, and constrains them. If it cannot, nothing changes."""
        before = self.positions.clone(), None if self.box is None else self.box.clone()
        images = self.images.clone()
        try:
            self.place(positions, box)
            self.images.zero_()
            self.regroup(self.molecules)
            self.constraints.check_near(self.positions.cpu().numpy())
            self.advance(1.0, drifts=True, velocities=torch.zeros_like(self.positions))()
            self.require_success("coords must be close to meeting the constraints")
        except ValueError:
            self.place(*before)
            self.images.copy_(images)
            raise
        if at_rest:
            self.velocities.zero_()
        self.velocities.copy_(self.constrained(self.velocities))

    def drift_velocity(self, velocities: Tensor) -> Tensor:
        """That of the centre of mass, for each atom. Sites have none."""
        return (self.masses @ velocities / self.masses.sum())[:, None] * self.is_atom[:, None]

    def new_noise(self) -> Tensor:
        replicas, atoms, _ = self.coords.shape
        return self.coords.new_empty(replicas, 4, (3 * atoms + 3) // 4, dtype=torch.float32)

    def normals(self, stream: int, step: Tensor) -> Tensor:
        """The standard normal numbers that the kernels use at that step: (B, N, 3)."""
        noise = self.new_noise()
        draw_normals(noise, step, self.seed, int(stream))
        return noise.flatten(1)[:, : self.coords[0].numel()].reshape(self.coords.shape).double()

    def advance(
        self, timestep: float, kick: float = 0.0, *, drifts: bool = False,
        counter: Tensor | None = None, thermostat: tuple[Tensor, Tensor, float] | None = None,
        velocities: Tensor | None = None, inverse_masses: Tensor | None = None,
        gradient: Tensor | None = None,
    ) -> Callable[[], None]:  # fmt: skip
        """A call that kicks with `gradient` for `kick` ps, then drifts if asked. Both constrain.

        Success adds one to `counter`. `thermostat` is the noise, its scales and the decay.
        """
        return partial(
            advance_atoms, self.coords, self.positions,
            self.velocities if velocities is None else velocities, self._scratch,
            self.step if counter is None else counter, self.fault,
            torch.zeros_like(self.gradient) if gradient is None else gradient,
            self.inverse_masses if inverse_masses is None else inverse_masses, *self._tables,
            self.tolerance, timestep, kick, drifts, counter is not None,
            *(thermostat or (None, None, 1.0)),
        )  # fmt: skip

    def constrained(self, vectors: Tensor, inverse_masses: Tensor | None = None) -> Tensor:
        """Velocities or forces, less their parts along the constraints and on fixed atoms."""
        # As moves of at most 0.01 nm, for which the tolerance is meant.
        scale = 100 * vectors.abs().amax((1, 2), keepdim=True).double().clamp(min=1e-100)
        moves = (vectors * (self.masses > 0)[:, None] / scale).contiguous()
        self.advance(1.0, velocities=moves, inverse_masses=inverse_masses)()
        self.require_success("the constraints cannot all hold at once")
        return moves * scale

    def take_failure(self) -> tuple[int, int] | None:
        """The replica and atom where a kernel gave up, if it did. Kernels idle until this call."""
        if not (failed := int(self.fault[0])):
            return None
        self.fault.zero_()
        return divmod(failed - 1, self.coords.shape[1])

    def require_success(self, problem: str) -> None:
        if failure := self.take_failure():
            replica = f" of replica {failure[0]}" if len(self.coords) > 1 else ""
            raise ValueError(f"{problem}: see atom {failure[1]}{replica}")
