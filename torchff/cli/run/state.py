"""A run's simulation with all that describes it, and how that goes to and from a checkpoint."""

from __future__ import annotations

import hashlib
import platform
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ... import ops
from ..._version import __version__
from ...io import Frame, MolecularSystem, load_model, packing, save_model, topologies
from ...io.files import blame
from ...io.jobs.appending import EMPTY, Mark
from ...io.saving.container import Tensors
from ...md import LangevinMiddle, MonteCarloBarostat, Simulation, VelocityVerlet, checkpoint, kinds
from ...terms import PositionRestraints
from ...terms.custom import compile_expressions
from .. import inputs
from .folder import RunFolder
from .settings import Settings

_RESTRAINTS = "restraints"
_SECOND_RESTRAINTS = "run_restraints"  # where a System's own force has that name


@dataclass
class Run:
    """`system` is as it was at the start."""

    system: MolecularSystem
    system_options: dict[str, Any]
    settings: Settings
    simulation: Simulation
    marks: dict[str, Mark] = field(default_factory=lambda: {"log": EMPTY, "trajectory": EMPTY})
    _model_digest: str = ""
    _fixed: tuple[list[str], Tensors] | None = None

    @property
    def topology(self) -> Any:
        return self.system.topology

    @property
    def has_begun(self) -> bool:
        """Whether minimisation is over, and step 0 is in the files."""
        return self.marks["log"].size > 0

    def frame(self) -> Frame:
        box = self.simulation.box
        return Frame(_numpy(self.simulation.wrapped_coords), None if box is None else _numpy(box))

    def save_model(self, folder: RunFolder) -> None:
        save_model(self.system.model, folder.model)
        self._model_digest = _digest(folder.model)

    def save_checkpoint(self, folder: RunFolder) -> None:
        if self._fixed is None:
            strings, tensors = packing.pack(self.topology)
            tensors["coords"] = _numpy(self.system.coords)
            if self.system.box is not None:
                tensors["box"] = _numpy(self.system.box)
            self._fixed = strings, tensors
        record = {
            "settings": self.settings.to_json(),
            "system": self.system_options,
            "machine": describe_machine(self.settings),
            "model_sha256": self._model_digest,
            "files": {name: mark._asdict() for name, mark in self.marks.items()},
            "strings": self._fixed[0],
        }
        checkpoint.write(folder.checkpoint, self.simulation, record, self._fixed[1])


class SavedRun:
    """A run's checkpoint, read and checked."""

    def __init__(self, folder: RunFolder) -> None:
        folder.check(resume=True)
        self.folder, self.checkpoint = folder, checkpoint.read(folder.checkpoint)
        record, tensors = self.checkpoint.run, self.checkpoint.run_tensors
        if record is None:
            raise ValueError(
                f"{folder.checkpoint}: save_checkpoint wrote this, not torchff run, so it has no"
                " settings: restore it with torchff.md.load_checkpoint"
            )
        with blame(f"{folder.checkpoint}: not a valid checkpoint"):
            self.settings = Settings.from_json(record["settings"])
            self.system_options, self.machine = dict(record["system"]), dict(record["machine"])
            self.marks = {name: Mark(**record["files"][name]) for name in ("log", "trajectory")}
            self.topology = packing.unpack(record["strings"], tensors)
            self.start = Frame(tensors["coords"], tensors.get("box"))
            self.model_digest = record["model_sha256"]

    def restore(self, settings: Settings) -> Run:
        """`settings` may differ from the stored ones only where the dynamics do not."""
        dtype = inputs.choose_dtype(self.system_options["precision"], settings.device)
        model = load_model(self.folder.model, device=settings.device)
        if _digest(self.folder.model) != self.model_digest:
            raise ValueError(f"{self.folder.model} is not the model that this run began with")
        coords, box = (
            None if each is None else torch.tensor(each, dtype=dtype, device=settings.device)
            for each in self.start
        )
        assert coords is not None
        system = MolecularSystem(model, coords, box, self.topology)
        simulation = _simulation(system, settings)
        self.checkpoint.restore(simulation)
        return Run(system, self.system_options, settings, simulation, self.marks, self.model_digest)


def new_run(
    system: MolecularSystem,
    system_options: dict[str, Any],
    settings: Settings,
    velocities: Tensor | None = None,
) -> Run:
    if settings.ensemble == "npt" and system.box is None:
        raise ValueError("--ensemble npt needs a periodic box, got none: --solvate makes one")
    if settings.restrain:
        system = _restrained(system, settings)
    simulation = _simulation(system, settings, velocities)
    if velocities is None:
        simulation.draw_velocities(settings.temperature)
    return Run(system, system_options, settings, simulation)


def next_run(earlier: Run, settings: Settings) -> Run:
    """From the positions, velocities and box that `earlier` reached, without its --restrain."""
    model, simulation = earlier.system.model, earlier.simulation
    terms = dict(model.terms.items())
    if earlier.settings.restrain:
        del terms[_SECOND_RESTRAINTS if _SECOND_RESTRAINTS in terms else _RESTRAINTS]
    free = model._rebuilt(terms, model.masses)
    # Wrapping would change the energy of a term that reads positions.
    leaves = kinds.leaves(free, free.virtual_sites).values()
    may_wrap = all(kinds.takes_wrapped_molecules(term, periodic=True) for term in leaves)
    coords = simulation.wrapped_coords if may_wrap else simulation.coords
    system = MolecularSystem(free, coords, simulation.box, earlier.topology)
    return new_run(system, earlier.system_options, settings, simulation.velocities)


def describe_machine(settings: Settings) -> dict[str, Any]:
    """What the bits of a trajectory depend on."""
    return {
        "torchff": __version__,
        "torch": str(torch.__version__),
        "device": settings.device,
        "processor": f"{platform.machine()} {ops.simd_level()}",
        "threads": torch.get_num_threads(),
    }


def _restrained(system: MolecularSystem, settings: Settings) -> MolecularSystem:
    atoms = topologies.select_solute(system.topology, str(settings.restrain))
    if not atoms:
        raise ValueError(f"--restrain {settings.restrain} matches no atoms of this system")
    term = PositionRestraints(atoms, system.coords[atoms], settings.restraint_k)
    name = _SECOND_RESTRAINTS if _RESTRAINTS in system.model.terms else _RESTRAINTS
    return system._replace(model=system.model.with_terms({name: term}))


def _simulation(
    system: MolecularSystem, settings: Settings, velocities: Tensor | None = None
) -> Simulation:
    if settings.compile_expressions:  # here, since a saved model comes back without its kernels
        compile_expressions(system.model)
    is_nve, is_npt = settings.ensemble == "nve", settings.ensemble == "npt"
    barostat = MonteCarloBarostat(settings.pressure, semi_isotropic=settings.semi_isotropic)
    steps: dict[str, Any] = {"inner_steps": settings.inner_steps, "fast_terms": settings.fast_terms}
    return Simulation(
        system.model,
        system.coords,
        system.box,
        VelocityVerlet(settings.timestep, **steps)
        if is_nve
        else LangevinMiddle(settings.temperature, settings.friction, settings.timestep, **steps),
        seed=settings.seed,
        velocities=velocities,
        barostat=barostat if is_npt else None,
    )


def _numpy(values: Tensor) -> np.ndarray:
    return np.ascontiguousarray(values.detach().cpu().numpy(), np.float64)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
