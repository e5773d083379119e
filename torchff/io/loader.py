"""Builds a model from a user's files."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..terms import arrays
from . import files
from .boxes import set_box, standard_box
from .convert import Route, compile_generic, convert_system
from .files import FilePath
from .opening import read_source
from .options import PERIODIC_METHODS, Options
from .source import Source
from .system import MolecularSystem

_FEWEST_WATERS_OF_A_BOX = 200


class Built(NamedTuple):
    system: MolecularSystem
    routes: list[Route]


def load(
    *paths: FilePath,
    forcefield: FilePath | Sequence[FilePath] = (),
    nonbonded: str | None = None,
    cutoff: float | None = None,
    switch_distance: float | None = None,
    tolerance: float | None = None,
    constraints: str | None = None,
    rigid_water: bool | None = None,
    implicit_solvent: str | None = None,
    salt: float | None = None,
    solute_dielectric: float | None = None,
    solvent_dielectric: float | None = None,
    polarization: str | None = None,
    polarization_tolerance: float | None = None,
    vdw_cutoff: float | None = None,
    box: float | arrays.Array | None = None,
    include_dirs: FilePath | Sequence[FilePath] = (),
    defines: str | Sequence[str] | Mapping[str, object] = (),
    compile_expressions: bool = False,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
) -> MolecularSystem:
    """Reads a PDB or mmCIF file with `forcefield` XML files, or a topology and its coordinates.

    A topology is an AMBER prmtop, a CHARMM psf with its parameter files as `forcefield`, a GROMACS
    top with its `include_dirs` and `defines`, or a serialised OpenMM System. Its coordinates may be
    a DCD or XTC trajectory, whose first frame is taken. `box` is one edge, three edges or three
    vectors, in nm, and replaces that of the files.

    `nonbonded` is "pme", "ewald", "ljpme", "cutoff-periodic", "cutoff-nonperiodic" or "no-cutoff";
    the default is PME if there is a box, and otherwise no cutoff. `cutoff` (1.0) and
    `switch_distance` (none) are in nm, and `tolerance` (5e-4) is that of the Ewald sums. Every bond
    and angle adds to the energy, unless `constraints` ("h-bonds" or "all-bonds") or `rigid_water`
    replace it with a constraint. `implicit_solvent` is "hct", "obc1", "obc2", "gbn" or "gbn2", with
    `salt` in mol/L, `solute_dielectric` (1) and `solvent_dielectric` (78.5). A serialised System
    has fixed all of these.

    AMOEBA comes from XML files, or from a Tinker xyz file with its parameter files as `forcefield`
    and any key file beside it. It takes `polarization` ("mutual", "direct" or "extrapolated"), the
    `polarization_tolerance` of mutual dipoles (1e-5 debye), and a `vdw_cutoff` (`cutoff` if that is
    given, or else 0.9). Its `cutoff` is 0.7 and its `tolerance` 1e-4.

    `compile_expressions` gives custom forces native kernels, as in `from_openmm`.
    """
    options = Options(
        nonbonded=nonbonded,
        cutoff=cutoff,
        switch_distance=switch_distance,
        tolerance=tolerance,
        constraints=constraints,
        rigid_water=rigid_water,
        implicit_solvent=implicit_solvent,
        salt=salt,
        solute_dielectric=solute_dielectric,
        solvent_dielectric=solvent_dielectric,
        polarization=polarization,
        polarization_tolerance=polarization_tolerance,
        vdw_cutoff=vdw_cutoff,
        box=box,
        include_dirs=include_dirs,
        defines=defines,
    )
    dtype = arrays.choose_dtype(dtype)
    forcefield = files.one_or_more(forcefield)
    source = open_source([Path(path) for path in paths], forcefield, options)
    system, routes = build_system(source, options, ", ".join(map(str, paths)), dtype, device)
    if compile_expressions:
        compile_generic(system.model, routes)
    return system


def open_source(paths: list[Path], forcefield: Sequence[FilePath], options: Options) -> Source:
    source = read_source(paths, forcefield, options)
    if options.box is not None:
        source.frame = source.frame._replace(box=options.box_vectors())
    elif source.frame.box is None and not (source.knows_its_box or options.nonbonded):
        waters = sum(residue.name == "HOH" for residue in source.topology.residues())
        if waters >= _FEWEST_WATERS_OF_A_BOX:
            warnings.warn(
                f"{', '.join(map(str, paths))}: there are {waters} waters but no box, so they are a"
                " droplet in vacuum: give the box, or the nonbonded method no-cutoff",
                stacklevel=3,
            )
    return source


def build_system(
    source: Source, options: Options, name: str, dtype: torch.dtype, device: torch.device | str
) -> Built:
    """Errors start with `name`."""
    with files.blame(name):
        system = _create_system(source, options)
        # In float64 first, so that the names of types do not depend on the precision.
        with torch.device("cpu"):  # the default device may have no float64
            converted = convert_system(
                system, torch.float64, source.one_four(), source.takes_options
            )
            coords = torch.tensor(source.frame.coords)
            is_periodic = system.usesPeriodicBoundaryConditions()
            box = torch.tensor(source.frame.box) if is_periodic else None
            if source.added:
                coords = converted.model.place_sites(coords, box).detach()
    # Only now, since a dispersion correction keeps the defaults, as it does in OpenMM.
    for key, parameter in converted.model.global_parameters().items():
        if key in source.global_values:
            parameter.detach().fill_(source.global_values[key])
    source.name_parameters(converted)
    loaded = MolecularSystem(
        converted.model.to(dtype).to(device),
        coords.to(dtype).to(device),
        None if box is None else box.to(dtype).to(device),
        source.topology,
    )
    return Built(loaded, converted.routes)


def _create_system(source: Source, options: Options) -> Any:
    box = source.frame.box
    # The model takes any cell, but OpenMM only one form of it.
    set_box(source.topology, None if box is None else standard_box(box))
    if not source.takes_options:
        system = source.create_system()
        if options.box is not None and not system.usesPeriodicBoundaryConditions():
            raise ValueError("box does not apply, since the System is not periodic")
        return system
    options = source.complete(options)
    options.check_force_field(source.is_amoeba)
    method = options.method(box is not None, source.has_implicit_solvent)
    arguments = options.for_amoeba(method) if source.is_amoeba else options.for_openmm(method)
    system = source.create_system(**arguments)
    if method in PERIODIC_METHODS:
        _use_nearest_images(system)
    return system


def _use_nearest_images(system: Any) -> None:
    """Trajectories often wrap atoms one by one, which splits molecules across the box.

    This is only for a force field's terms. In a user's own System, a force may span the box.
    """
    for force in system.getForces():
        if hasattr(force, "setUsesPeriodicBoundaryConditions"):
            force.setUsesPeriodicBoundaryConditions(True)
        if hasattr(force, "setExceptionsUsePeriodicBoundaryConditions"):
            force.setExceptionsUsePeriodicBoundaryConditions(True)
