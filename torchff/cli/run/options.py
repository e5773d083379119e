"""The options of `torchff run`. All default to None, which shows what a user has given."""

from __future__ import annotations

import argparse
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from ...io.forcefield.preparation import BOX_SHAPES, NEGATIVE_IONS, POSITIVE_IONS, Preparation
from ...io.options import CONSTRAINTS
from ...io.topologies import SELECTIONS
from ...io.trajectory.writer import FORMATS
from .. import flags, inputs, quantities
from ..quantities import positive

DEFAULT_FOLDER = Path("torchff-run")
PREPARATION = tuple(field.name for field in fields(Preparation))
# What a run's model is built from. The other options are the fields of Settings.
SYSTEM = (
    *("files", "forcefield", "repeats", "precision", "hydrogen_mass"),
    *inputs.LOAD_OPTIONS,
    *PREPARATION,
)
_LARGEST_SEED = 2**63 - 1
_SWITCH: dict[str, Any] = {"action": "store_true", "default": None}
_ON_OR_OFF = argparse.BooleanOptionalAction


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = flags.add_system_arguments(parser).add_argument
    add("--constraints", choices=("none", *CONSTRAINTS), help="default: h-bonds; AMOEBA: none")
    add("--rigid-water", action=_ON_OR_OFF, help="default: rigid, except for AMOEBA")
    add("--hydrogen-mass", type=positive(quantities.mass), metavar="MASS", help="3amu allows 4fs")
    _add_preparation(parser.add_argument_group("preparing a PDB or mmCIF structure").add_argument)
    _add_dynamics(parser.add_argument_group("dynamics").add_argument)
    _add_output(parser.add_argument_group("output").add_argument)
    flags.add_compile_argument(flags.add_computation_arguments(parser))
    parser.set_defaults(precision=None, device=None)


def _add_preparation(add: Any) -> None:
    add("--remove", type=_names, action="extend", metavar="NAMES", help="residues, as in SO4,GOL")
    add("--add-hydrogens", **_SWITCH, help="add those that are missing")
    add("--ph", type=quantities.number, help="for the added hydrogens (default: 7)")
    add("--solvate", **_SWITCH, help="add water, and ions that cancel the charge")
    length = positive(quantities.length)
    add("--padding", type=length, metavar="LENGTH", help="from solute to box face (default: 1nm)")
    add("--box-shape", choices=BOX_SHAPES, help="default: cube; input fills the file's own box")
    add("--positive-ion", choices=POSITIVE_IONS, help="default: Na+")
    add("--negative-ion", choices=NEGATIVE_IONS, help="default: Cl-")


def _add_dynamics(add: Any) -> None:
    total = positive(quantities.duration, or_zero=True)
    add("--time", type=total, help="in all, such as 1ns or 500steps (default: 10ps)")
    step = positive(quantities.time)
    add("--timestep", type=step, metavar="TIME", help="default: 2fs, or 0.5fs with no constraints")
    inner = "of the bonded terms in each time step (default: 1, or for AMOEBA one every 0.5fs)"
    add("--inner-steps", type=flags.positive_integer, metavar="N", help=inner)
    terms = partial(_names, what="terms, as in bond,angle")
    add("--fast-terms", type=terms, action="extend", metavar="NAMES", help="default: the bonded")
    add("--ensemble", type=str.lower, choices=("nve", "nvt", "npt"), help="default: nvt")
    add("--temperature", type=positive(quantities.temperature, True), help="default: 300K")
    add("--friction", type=positive(quantities.rate), metavar="RATE", help="default: 1/ps")
    add("--pressure", type=quantities.pressure, help="implies npt (default: 1bar)")
    add("--semi-isotropic", **_SWITCH, help="scale z apart from x and y; implies npt")
    add("--restrain", type=str.lower, choices=SELECTIONS, help="hold these atoms of the solute")
    k = positive(quantities.stiffness)
    add("--restraint-k", type=k, metavar="K", help="default: 1000kJ/mol/nm2")
    add("--seed", type=_seed, metavar="N", help="default: a random one")
    add("--minimize", action=_ON_OR_OFF, help="default: yes, except with --start-from")
    force = positive(quantities.force)
    add("--minimize-tolerance", type=force, metavar="FORCE", help="RMS (default: 10kJ/mol/nm)")
    add("--minimize-iterations", type=flags.positive_integer, metavar="N", help="default: 1000")


def _add_output(add: Any) -> None:
    add("--output", "-o", type=Path, metavar="FOLDER", help=f"default: {DEFAULT_FOLDER}")
    add("--format", type=str.lower, choices=FORMATS, help="of the trajectory (default: xtc)")
    interval = {"type": positive(quantities.duration), "metavar": "TIME"}
    add("--report-interval", **interval, help="of the log (default: 1ps, less in a short run)")
    add("--trajectory-interval", **interval, help="default: 10ps, less in a short run")
    interval["type"] = positive(quantities.duration_or_clock)
    add("--checkpoint-interval", **interval, help="such as 100ps (default: 5min on the clock)")
    add("--plot", **_SWITCH, help="draw energy, temperature and density in plot.png")
    add("--quiet", "-q", action="store_true", help="print only warnings and errors")
    add("--resume", action="store_true", help="continue the run in the output folder")
    add("--overwrite", action="store_true", help="replace the run in the output folder")
    add("--start-from", type=Path, metavar="FOLDER", help="begin a new run where this one ended")


def _names(text: str, what: str = "residues, as in SO4,GOL") -> list[str]:
    if not (names := text.replace(",", " ").split()):
        raise argparse.ArgumentTypeError(f"must name {what}, got {text!r}")
    return names


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) > _LARGEST_SEED:
        raise argparse.ArgumentTypeError(f"must be an integer from 0 to 2**63 - 1, got {text!r}")
    return int(text)
