"""Builds the system of a new run from the command line."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...io import MolecularSystem, water
from ...io.boxes import standard_frame
from ...io.files import blame
from ...io.forcefield.preparation import Preparation
from ...io.forcefield.source import ForceFieldSource
from ...io.formats import file_format
from ...io.loader import build_system, open_source
from ...io.options import Options
from ...io.serialized.source import SerializedSource
from ...io.source import Source
from ...masses import HEAVIEST_HYDROGEN, repartition_hydrogen_mass
from ...model import Model, all_terms
from ...terms.solved import SolvedTerm
from .. import inputs
from ..evaluation import evaluate
from ..flags import flag, given
from .options import PREPARATION, SYSTEM

_DEFAULTS = {"precision": "single"}
_CONSTRAINTS: dict[str, Any] = {"constraints": "h-bonds", "rigid_water": True}
_FLEXIBLE = {"constraints": "none", "rigid_water": False}  # as AMOEBA was fitted
_FILES = {"files", "forcefield", "include_dirs"}
_NEEDS = {
    "ph": "add_hydrogens",
    **dict.fromkeys(["padding", "box_shape", "positive_ion", "negative_ion"], "solvate"),
}


def is_serialized(arguments: argparse.Namespace) -> bool:
    return "System" in map(file_format, arguments.files)


def is_polarizable(model: Model) -> bool:
    return any(isinstance(term, SolvedTerm) for term in all_terms(model))


def has_free_hydrogens(model: Model) -> bool:
    assert model.masses is not None
    is_free = (model.masses > 0) & (model.masses < HEAVIEST_HYDROGEN)
    is_free[model.constraint_pairs.flatten()] = False
    return bool(is_free.any())


def check_same_system(arguments: argparse.Namespace, stored: Mapping[str, Any], how: str) -> None:
    """The command that began a run may be repeated, though its files are not read again."""
    for name, value in _plain(given(arguments, SYSTEM)).items():
        if value != stored.get(name):
            had = f"has {_text(stored[name])}" if name in stored else "began without it"
            raise ValueError(
                f"{how} cannot change {flag(name)} to {_text(value)}: the run {had},"
                " and keeps its own system"
            )


def build(
    arguments: argparse.Namespace, seed: int, device: str
) -> tuple[MolecularSystem, dict[str, Any]]:
    """With the options that built it, as a checkpoint keeps them."""
    name = ", ".join(map(str, arguments.files)) or "the water box"
    dtype = inputs.choose_dtype(arguments.precision or _DEFAULTS["precision"], device)
    defaults = {} if is_serialized(arguments) else _CONSTRAINTS
    options, preparation = _options(arguments, defaults), _preparation(arguments)
    source = _source(arguments, options)
    if source.is_amoeba:
        defaults, options = _FLEXIBLE, _options(arguments, _FLEXIBLE)
    is_implicit = arguments.implicit_solvent or source.has_implicit_solvent
    if arguments.salt is not None and not (arguments.solvate or is_implicit):
        raise ValueError("--salt needs --solvate or --implicit-solvent")
    if arguments.solvate and is_implicit:
        raise ValueError("--solvate does not go with implicit solvent")
    if isinstance(source, SerializedSource):
        _warn_of_barostats(source, arguments)
    with _advice(arguments):
        with blame(name):
            source.frame = standard_frame(source.frame)  # as the files of a run need it
        if preparation:
            if not (arguments.files and isinstance(source, ForceFieldSource)):
                first = flag(next(name for name in given(arguments, PREPARATION) if name != "salt"))
                raise ValueError(f"{first} needs a PDB or mmCIF file, got {name}")
            with blame(name):
                source.prepare(preparation, seed)
        system = build_system(source, options, name, dtype, device).system
    with blame(name):
        evaluate(system)  # names atoms that overlap
    if arguments.hydrogen_mass:
        system = system._replace(model=_with_hydrogen_mass(system.model, arguments.hydrogen_mass))
    return system, _DEFAULTS | defaults | _plain(given(arguments, SYSTEM))


def _with_hydrogen_mass(model: Model, mass: float) -> Model:
    with blame("--hydrogen-mass"):
        model = repartition_hydrogen_mass(model, mass)
    assert model.masses is not None
    if not (model.masses == mass).any():
        raise ValueError(
            "--hydrogen-mass does not apply, since there are no hydrogens outside rigid water"
        )
    return model


def _options(arguments: argparse.Namespace, defaults: Mapping[str, Any]) -> Options:
    values = {**defaults, **given(arguments, inputs.LOAD_OPTIONS)}
    if values.get("constraints") == "none":
        if is_serialized(arguments):
            raise ValueError("--constraints cannot be given: a serialised System has fixed it")
        values["constraints"] = None
    if arguments.solvate:
        values["salt"] = None  # it is added as ions
        if arguments.box and arguments.box_shape != "input":
            raise ValueError("--box with --solvate needs --box-shape input, which fills that box")
    if not arguments.files and arguments.cutoff is None and arguments.nonbonded != "no-cutoff":
        values["cutoff"] = water.CUTOFF
    return Options(**values)


def _warn_of_barostats(source: SerializedSource, arguments: argparse.Namespace) -> None:
    names = (type(force).__name__ for force in source.system.getForces())
    barostat = next((name for name in names if name.endswith("Barostat")), None)
    if barostat and not given(arguments, ["ensemble", "pressure", "semi_isotropic"]):
        warnings.warn(
            f"{source.path}: its {barostat} is not used: give --ensemble npt for a barostat, or"
            " --ensemble nvt for none",
            stacklevel=1,
        )


def _source(arguments: argparse.Namespace, options: Options) -> Source:
    inputs.check_repeats(arguments)
    if arguments.files:
        return open_source(arguments.files, arguments.forcefield or (), options)
    if arguments.forcefield:
        raise ValueError("--forcefield needs a structure file: name it before --forcefield")
    for name in given(arguments, ["box", "implicit_solvent", "include_dirs", "defines"]):
        raise ValueError(f"{flag(name)} needs a structure file, got none")
    return water.water_source(**given(arguments, ["repeats"]))


def _preparation(arguments: argparse.Namespace) -> Preparation | None:
    chosen = given(arguments, PREPARATION)
    for name, needed in _NEEDS.items():
        if name in chosen and needed not in chosen:
            raise ValueError(f"{flag(name)} needs {flag(needed)}")
    if "padding" in chosen and chosen.get("box_shape") == "input":
        raise ValueError("--padding does not apply to --box-shape input")
    return Preparation(**chosen) if chosen.keys() - {"salt"} else None


@contextmanager
def _advice(arguments: argparse.Namespace) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if "no template for" not in str(error) or "Its virtual sites" in str(error):
            raise
        remedy = (
            "--remove drops a kind of residue, and PDBFixer can rebuild missing heavy atoms."
            if arguments.add_hydrogens
            else "--add-hydrogens adds missing hydrogens, and --remove drops a kind of residue."
        )
        cause = str(error).partition("You may be able to add them")[0]  # advice for OpenMM's API
        raise ValueError(f"{cause} {remedy}") from error


def _plain(chosen: dict[str, Any]) -> dict[str, Any]:
    """Files go by their names alone, since a run may be resumed from another folder."""
    names = {key: [Path(each).name for each in chosen[key]] for key in chosen.keys() & _FILES}
    return chosen | names


def _text(value: Any) -> str:
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)
