"""Builds the system of a new run from the command line."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...io import MolecularSystem, water
from ...io.files import blame
from ...io.forcefield import ForceFieldSource
from ...io.loader import build_system, read_source
from ...io.options import Options
from ...io.preparation import Preparation
from ...io.source import Source
from ...masses import repartition_hydrogen_mass
from .. import inputs
from ..evaluation import evaluate
from .options import NONBONDED, PREPARATION, SYSTEM, flag, given

_DEFAULTS = {"precision": "single", "constraints": "h-bonds", "rigid_water": True}
_FILES = {"files", "forcefield"}
_NEEDS = {
    "ph": "add_hydrogens",
    **dict.fromkeys(["padding", "box_shape", "salt", "positive_ion", "negative_ion"], "solvate"),
}


def system_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """As a checkpoint keeps them."""
    return _DEFAULTS | _plain(given(arguments, SYSTEM))


def check_same_system(arguments: argparse.Namespace, stored: Mapping[str, Any], how: str) -> None:
    """The command that began a run may be repeated, though its files are not read again."""
    for name, value in _plain(given(arguments, SYSTEM)).items():
        if value != stored.get(name):
            had = f"has {_text(stored[name])}" if name in stored else "began without it"
            raise ValueError(
                f"{how} cannot change {flag(name)} to {_text(value)}: the run {had},"
                " and keeps its own system"
            )


def build(arguments: argparse.Namespace, seed: int, device: str) -> MolecularSystem:
    chosen = system_options(arguments)
    name = ", ".join(map(str, arguments.files)) or "the water box"
    nonbonded = {key: chosen.get(key) for key in NONBONDED}
    if not arguments.files and arguments.cutoff is None and arguments.nonbonded != "no-cutoff":
        nonbonded["cutoff"] = water.CUTOFF
    constraints = None if chosen["constraints"] == "none" else chosen["constraints"]
    options = Options(**nonbonded, constraints=constraints, rigid_water=chosen["rigid_water"])
    dtype = inputs.choose_dtype(chosen["precision"], device)
    preparation = _preparation(arguments)

    source = _source(arguments, options)
    with _advice(arguments):
        if preparation:
            if not (arguments.files and isinstance(source, ForceFieldSource)):
                first = flag(next(iter(given(arguments, PREPARATION))))
                raise ValueError(f"{first} needs a PDB or mmCIF file, got {name}")
            with blame(name):
                source.prepare(preparation, seed)
        system = build_system(source, options, name, dtype, device)
    with blame(name):
        evaluate(system)  # names atoms that overlap
    if arguments.hydrogen_mass:
        with blame("--hydrogen-mass"):
            model = repartition_hydrogen_mass(system.model, arguments.hydrogen_mass)
        system = system._replace(model=model)
    return system


def _source(arguments: argparse.Namespace, options: Options) -> Source:
    inputs.check_repeats(arguments)
    if arguments.files:
        return read_source(arguments.files, arguments.forcefield or (), options)
    if arguments.forcefield:
        raise ValueError("--forcefield needs a structure file: name it before --forcefield")
    return water.water_source(**given(arguments, ["repeats"]))


def _preparation(arguments: argparse.Namespace) -> Preparation | None:
    chosen = given(arguments, PREPARATION)
    for name, needed in _NEEDS.items():
        if name in chosen and needed not in chosen:
            raise ValueError(f"{flag(name)} needs {flag(needed)}")
    if "padding" in chosen and chosen.get("box_shape") == "input":
        raise ValueError("--padding does not apply to --box-shape input")
    return Preparation(**chosen) if chosen else None


@contextmanager
def _advice(arguments: argparse.Namespace) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if "no template for" not in str(error):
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
    return " ".join(value) if isinstance(value, list) else str(value)
