"""Builds a model from a user's files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from ..terms import arrays
from . import files
from .amber import AmberSource
from .convert import convert_system
from .files import FilePath
from .forcefield import ForceFieldSource
from .options import PERIODIC_METHODS, Options
from .source import Source
from .structures import read_mmcif, read_pdb
from .system import MolecularSystem
from .topologies import set_box

_SUFFIXES = {
    "PDB": (".pdb", ".ent"),
    "mmCIF": (".cif", ".mmcif", ".pdbx"),
    "prmtop": (".prmtop", ".parm7", ".parm", ".top"),
    "inpcrd": (".inpcrd", ".rst7", ".rst", ".restrt", ".crd", ".ncrst"),
    "trajectory": (".dcd", ".xtc"),
}
_STRUCTURE_READERS = {"PDB": read_pdb, "mmCIF": read_mmcif}


def load(
    *paths: FilePath,
    forcefield: FilePath | Sequence[FilePath] = (),
    nonbonded: str | None = None,
    cutoff: float | None = None,
    switch_distance: float | None = None,
    tolerance: float | None = None,
    constraints: str | None = None,
    rigid_water: bool = False,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
) -> MolecularSystem:
    """Reads a PDB or mmCIF file with `forcefield` XML files, or an AMBER prmtop and coordinates.

    A prmtop's coordinates may be a DCD or XTC trajectory, whose first frame is taken.

    `nonbonded` is "pme", "cutoff-periodic", "cutoff-nonperiodic" or "no-cutoff"; the default is
    PME if the file has a box, and otherwise no cutoff. `cutoff` (1.0) and `switch_distance` (none)
    are in nm, and `tolerance` (5e-4) is PME's. Every bond and angle adds to the energy, unless
    `constraints` ("h-bonds" or "all-bonds") or `rigid_water` replace it with a constraint.
    """
    options = Options(nonbonded, cutoff, switch_distance, tolerance, constraints, rigid_water)
    dtype = arrays.choose_dtype(dtype)
    forcefield = [forcefield] if isinstance(forcefield, str | os.PathLike) else list(forcefield)
    source = read_source([Path(path) for path in paths], forcefield, options)
    return build_system(source, options, ", ".join(map(str, paths)), dtype, device)


def build_system(
    source: Source, options: Options, name: str, dtype: torch.dtype, device: torch.device | str
) -> MolecularSystem:
    """Errors start with `name`."""
    coords, box = source.frame
    with files.blame(name):
        method = options.method(has_box=box is not None)
        set_box(source.topology, box)
        system = source.create_system(**options.for_openmm(method))
        if method in PERIODIC_METHODS:
            _use_nearest_images(system)
        # In float64 first, so that the names of types do not depend on the precision.
        with torch.device("cpu"):  # the default device may have no float64
            model = convert_system(system, torch.float64, source.one_four()).model
    source.name_parameters(model)
    return MolecularSystem(
        model.to(dtype).to(device),
        torch.tensor(coords, dtype=dtype, device=device),
        torch.tensor(box, dtype=dtype, device=device) if method in PERIODIC_METHODS else None,
        source.topology,
    )


def is_prmtop(path: Path) -> bool:
    return files.suffix(path) in _SUFFIXES["prmtop"]


def read_source(paths: list[Path], forcefield: Sequence[FilePath], options: Options) -> Source:
    kinds = [_kind(path) for path in paths]
    if len(paths) == 1 and kinds[0] in _STRUCTURE_READERS:
        topology, frame = _STRUCTURE_READERS[kinds[0]](paths[0])
        if not forcefield:
            raise ValueError(
                f"{paths[0]}: a structure needs a forcefield, such as amber14-all.xml with"
                " amber14/tip3p.xml, got none"
            )
        return ForceFieldSource(topology, frame, forcefield)
    if sorted(kinds) in (["inpcrd", "prmtop"], ["prmtop", "trajectory"]):
        prmtop, coordinates = paths if kinds[0] == "prmtop" else paths[::-1]
        if forcefield:
            raise ValueError(
                f"{prmtop}: a prmtop holds its own parameters, and takes no forcefield"
            )
        return AmberSource(prmtop, coordinates, options.nonbonded in (None, *PERIODIC_METHODS))
    raise ValueError(
        "expected one PDB or mmCIF file, a prmtop with a trajectory, or a prmtop with an inpcrd"
        f" or rst7, got {', '.join(map(str, paths)) or 'no file'}"
    )


def _kind(path: Path) -> str:
    for kind, suffixes in _SUFFIXES.items():
        if files.suffix(path) in suffixes:
            return kind
    known = " ".join(suffix for suffixes in _SUFFIXES.values() for suffix in suffixes)
    raise ValueError(f"{path}: expected a name that ends in one of {known}")


def _use_nearest_images(system: Any) -> None:
    """Trajectories often wrap atoms one by one, which splits molecules across the box."""
    for force in system.getForces():
        if hasattr(force, "setUsesPeriodicBoundaryConditions"):
            force.setUsesPeriodicBoundaryConditions(True)
        if hasattr(force, "setExceptionsUsePeriodicBoundaryConditions"):
            force.setExceptionsUsePeriodicBoundaryConditions(True)
