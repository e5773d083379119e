"""The arguments that choose a system and how it is computed."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from ..io.options import (
    AMOEBA_CUTOFF,
    AMOEBA_VDW_CUTOFF,
    CONSTRAINTS,
    DEFAULT_CUTOFF,
    DEFAULT_POLARIZATION_TOLERANCE,
    DEFAULT_SOLVENT_DIELECTRIC,
    DEFAULT_TOLERANCE,
    IMPLICIT_SOLVENTS,
    NONBONDED_METHODS,
)
from ..terms.polarizable import POLARIZATIONS
from .quantities import concentration, length, number, positive

PRECISIONS = {"single": torch.float32, "double": torch.float64}
# Far more threads than cores only waste time, and enough of them abort the process.
_MOST_THREADS_PER_CORE = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = add_system_arguments(parser).add_argument
    add("--constraints", choices=CONSTRAINTS, help="bonds that are fixed, and add no energy")
    add("--rigid-water", action="store_true", default=None, help="water adds no bonded energy")
    add_compile_argument(add_computation_arguments(parser))


def add_system_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Each command adds its own options for constraints to the group."""
    parser.add_argument(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="a PDB, mmCIF or Tinker xyz file, or coordinates with a prmtop, a psf, a GROMACS top"
        " or a serialised System (default: a built-in water box)",
    )
    group = parser.add_argument_group("system")
    add = group.add_argument
    add(
        "--forcefield",
        nargs="+",
        action="extend",
        metavar="FILE",
        help="XML, or CHARMM's or Tinker's",
    )
    add("--nonbonded", choices=NONBONDED_METHODS, help="default: pme with a box, else no-cutoff")
    add(
        "--cutoff",
        type=length,
        metavar="NM",
        help=f"default: {DEFAULT_CUTOFF}; AMOEBA: {AMOEBA_CUTOFF}",
    )
    add("--switch-distance", type=length, metavar="NM", help="where Lennard-Jones starts to fade")
    add("--tolerance", type=float, help=f"of Ewald sums, relative (default: {DEFAULT_TOLERANCE})")
    add(
        "--box",
        type=_lengths,
        nargs="+",
        action=_Joined,
        metavar="NM",
        help="1 or 3 edges, or 3 vectors",
    )
    add("--implicit-solvent", type=str.lower, choices=IMPLICIT_SOLVENTS, help="generalized Born")
    molar = positive(concentration, or_zero=True)
    add("--salt", type=molar, metavar="CONCENTRATION", help="such as 0.15M (default: none)")
    add("--solute-dielectric", type=number, metavar="X", help="default: 1")
    add(
        "--solvent-dielectric",
        type=number,
        metavar="X",
        help=f"default: {DEFAULT_SOLVENT_DIELECTRIC}",
    )
    add("--polarization", type=str.lower, choices=POLARIZATIONS, help="of AMOEBA (default: mutual)")
    dipoles = f"of mutual dipoles (default: {DEFAULT_POLARIZATION_TOLERANCE})"
    add("--polarization-tolerance", type=number, metavar="DEBYE", help=dipoles)
    reach = f"of AMOEBA (default: --cutoff if given, else {AMOEBA_VDW_CUTOFF})"
    add("--vdw-cutoff", type=length, metavar="NM", help=reach)
    repeated: dict[str, Any] = {"action": "append", "help": "for a GROMACS top; may be repeated"}
    add("--include-dir", dest="include_dirs", type=Path, metavar="FOLDER", **repeated)
    add("--define", "-D", dest="defines", metavar="NAME[=VALUE]", **repeated)
    add("--repeats", type=positive_integer, metavar="N", help="648·N³ atoms of water (default: 2)")
    return group


def add_computation_arguments(
    parser: argparse.ArgumentParser, precision: str = "single"
) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("computation")
    add = group.add_argument
    add("--precision", choices=PRECISIONS, default=precision, help=f"default: {precision}")
    add("--device", type=_device, default="cpu", help="such as cuda, cuda:1 or mps (default: cpu)")
    add("--threads", type=_thread_count, metavar="N", help="default: PyTorch's choice")
    return group


def add_compile_argument(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--compile-expressions",
        action="store_true",
        default=None,
        help="give custom forces native kernels (needs a C++ compiler)",
    )


def flag(name: str) -> str:
    names = {"files": "the input file", "include_dirs": "--include-dir", "defines": "--define"}
    return names.get(name, f"--{name.replace('_', '-')}")


def given(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {
        name: vars(arguments)[name] for name in names if vars(arguments)[name] not in (None, [])
    }


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a positive integer, got {text!r}")
    return int(text)


def _lengths(text: str) -> list[float]:
    return [length(each) for each in text.strip(",").split(",")]


class _Joined(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        setattr(namespace, self.dest, [each for group in values for each in group])


def _device(text: str) -> torch.device:
    try:
        return torch.device(text)
    except RuntimeError:
        raise argparse.ArgumentTypeError(f"must name a PyTorch device, got {text!r}") from None


def _thread_count(text: str) -> int:
    most = _MOST_THREADS_PER_CORE * (os.cpu_count() or 1)
    if positive_integer(text) > most:
        raise argparse.ArgumentTypeError(f"must be at most {most} on this machine, got {text}")
    return int(text)
