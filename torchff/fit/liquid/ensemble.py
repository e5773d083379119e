"""A trajectory that stands for its ensemble at nearby parameters too."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ...io import read_frames
from ...io.files import FilePath
from ...io.frames import Frame
from ...md import LangevinMiddle, MonteCarloBarostat, Simulation
from ...md.integrators import BOLTZMANN
from ...terms.arrays import Array, checked_count, checked_positive, number
from ..data.dataset import digest, frame_arrays
from ..geometry import as_array, constraints_of
from .stored import StoredFrames

if TYPE_CHECKING:
    from ..forcefield.molecule import Molecule

_FRICTION = 2.0  # 1/ps
_CONSTRAINT_SLACK = 0.003  # nm: an XTC file rounds each coordinate to 0.001


class Ensemble:
    """Frames of `molecule` that were sampled with the present parameters, at `temperature` (K) and,
    for a liquid, `pressure` (bar).

    `trajectory` is a DCD, XTC or Tinker file, or an array (F, N, 3) with its `box`, in nm. Of its
    frames, the first `skip` are dropped and then every `stride`-th is kept. Without a trajectory,
    call `resample` before the fit.
    """

    def __init__(
        self, molecule: Molecule, trajectory: FilePath | Array | None = None,
        box: Array | None = None, *, temperature: float, pressure: float | None = None,
        skip: int = 0, stride: int = 1,
    ) -> None:  # fmt: skip
        if not hasattr(molecule, "predict"):
            raise ValueError(f"molecule must come from Parameters.add, got {molecule!r}")
        self._molecule = molecule
        self._temperature = checked_positive("temperature", temperature)
        self._pressure = None if pressure is None else number("pressure", pressure)
        if pressure is not None and molecule.box is None:
            raise ValueError(f"a pressure needs a box, but {molecule.name} is in vacuum")
        skip, stride = checked_count("skip", skip), checked_count("stride", stride, 1)
        self._stored: StoredFrames | None = None
        self._recipe: str | None = None  # how `resample` made the frames
        self._first_energy = 0.0  # where its first run began, which no chance decides
        if box is not None and (trajectory is None or isinstance(trajectory, str | os.PathLike)):
            raise ValueError("box goes with an array of coordinates only")
        if trajectory is None:
            return
        if isinstance(trajectory, str | os.PathLike):
            source, frames = str(trajectory), self._read(trajectory)
        else:
            coords, boxes = frame_arrays(molecule, trajectory, box)
            source = f"the trajectory of {molecule.name}"
            frames = (Frame(x, None if boxes is None else boxes[i]) for i, x in enumerate(coords))
        self._adopt(source, islice(enumerate(frames), skip, None, stride))

    @property
    def molecule(self) -> Molecule:
        return self._molecule

    @property
    def temperature(self) -> float:
        return self._temperature

    @property
    def pressure(self) -> float | None:
        return self._pressure

    def __len__(self) -> int:
        return 0 if self._stored is None else len(self._stored)

    def effective_size(self) -> float:
        """Kish's 1 / Σ w² at the present parameters: from 1 to the number of frames."""
        with torch.no_grad():
            return float(1 / self._reweighted()[1].square().sum())

    def resample(
        self, frames: int | None = None, *, interval: int = 200, equilibration: int = 10_000,
        timestep: float = 0.001, seed: int = 0,
    ) -> None:  # fmt: skip
        """Replaces the frames with those of a Langevin run at the present parameters.

        It starts from the last frame, or else from the molecule's coordinates, minimised. After
        `equilibration` steps of `timestep` ps it keeps a frame every `interval` steps. There are as
        many `frames` as before, or 500 at first.
        """
        count = checked_count("frames", (len(self) or 500) if frames is None else frames, 2)
        interval = checked_count("interval", interval, 1)
        equilibration = checked_count("equilibration", equilibration)
        molecule, model = self._molecule, self._molecule.model()
        start, box = molecule.coords, molecule.box
        if self._stored is not None:
            last, cells = self._stored.read(len(self) - 1, len(self))
            start = torch.from_numpy(last[0])
            box = None if box is None or cells is None else box.new_tensor(cells[0])
        if start is None:
            raise ValueError(f"{molecule.name} needs coords for a simulation to start from")
        coords = molecule.place_sites(start, box)
        if self._recipe is None:
            with torch.no_grad():
                self._first_energy = float(model(coords, box).nan_to_num())  # JSON holds it
        integrator = LangevinMiddle(self._temperature, _FRICTION, timestep)
        barostat = None if self._pressure is None else MonteCarloBarostat(self._pressure)
        simulation = Simulation(model, coords, box, integrator, seed, barostat=barostat)
        if self._stored is None:
            simulation.minimize(max_iterations=200)
        simulation.step(equilibration)

        def run() -> Iterator[Frame]:
            for _ in range(count):
                simulation.step(interval)
                cell = None if box is None else as_array("box", simulation.box)
                yield Frame(as_array("coords", simulation.coords[molecule.real_atoms]), cell)

        origin = None if self._stored is None else self._fingerprint()
        self._adopt(f"the simulation of {molecule.name}", enumerate(run()))
        self._recipe = digest([origin, count, interval, equilibration, timestep, seed])

    @property
    def _frames(self) -> StoredFrames:
        if self._stored is None:
            raise ValueError(
                f"the ensemble of {self._molecule.name} has no frames: give it a trajectory, or"
                " call its resample()"
            )
        return self._stored

    def _reweighted(self) -> tuple[Tensor, Tensor]:
        """Each frame's energy and weight. Its pV is the same in both ensembles, and cancels."""
        energies = self._frames.energies()
        change = (energies - self._sampled_energies) / (BOLTZMANN * self._temperature)
        return energies, torch.softmax(-change, 0)

    def _fingerprint(self) -> str:
        # Another version or processor makes other frames by the same recipe.
        if self._recipe is not None:
            return digest([self._recipe, self._temperature, self._pressure])
        return digest([self._frames.digest, self._temperature, self._pressure, self._sampled_at])

    def _read(self, path: FilePath) -> Iterator[Frame]:
        rows, real = self._molecule.topology.getNumAtoms(), self._molecule.real_atoms.tolist()
        for coords, box in read_frames(path, rows, sites=sorted(set(range(rows)) - set(real))):
            # Some programs write a box even for a run in vacuum.
            yield Frame(coords[real], None if self._molecule.box is None else box)

    def _adopt(self, source: str, frames: Iterable[tuple[int, Frame]]) -> None:
        stored = StoredFrames(self._molecule, source, frames)
        if len(stored) < 2:
            raise ValueError(f"{source}: an ensemble needs two frames or more, got {len(stored)}")
        self._check_constraints(stored)
        with torch.no_grad():
            energies = stored.energies()
        if len(wild := (~energies.isfinite()).nonzero()):
            raise ValueError(
                f"{source}, frame {stored.numbers[int(wild[0])]}: the energy is not finite"
            )
        self._stored, self._sampled_energies = stored, energies
        self._sampled_at = as_array("values", self._molecule._slot_values())

    def _check_constraints(self, stored: StoredFrames) -> None:
        pairs, wanted = constraints_of(self._molecule)
        coords = stored.read(len(stored) - 1, len(stored))[0][0]
        lengths = np.linalg.norm(coords[pairs[:, 0]] - coords[pairs[:, 1]], axis=1)
        if len(off := np.flatnonzero(abs(lengths - wanted) > _CONSTRAINT_SLACK)):
            first, second = pairs[off[0]]
            raise ValueError(
                f"{stored.source}, frame {stored.numbers[-1]}: atoms {first} and {second} are"
                f" {lengths[off[0]]:.4f} nm apart, but {self._molecule.name} holds them at"
                f" {wanted[off[0]]:.4f}: add it with the constraints that the trajectory had"
            )
