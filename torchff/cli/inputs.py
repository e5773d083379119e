"""The arguments that choose a system and how it is computed."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..io import MolecularSystem, load_model, opening, water_box
from ..io.convert import Route
from ..io.coordinates import COORDINATE_FORMATS, read_coordinates
from ..io.formats import file_format
from ..io.loader import build_system, open_source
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
    Options,
)
from ..terms.polarizable import POLARIZATIONS
from .quantities import concentration, length, number, positive

_PRECISIONS = {"single": torch.float32, "double": torch.float64}
LOAD_OPTIONS = tuple(field.name for field in fields(Options))
_SAVED_MODEL = ".safetensors"
# Far more threads than cores only waste time, and enough of them abort the process.
_MOST_THREADS_PER_CORE = 8


class Input(NamedTuple):
    system: MolecularSystem
    routes: list[Route] | None = None  # None where OpenMM had no part in the model
    added: Sequence[int] = ()  # the virtual sites that the files lacked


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
    add("--precision", choices=_PRECISIONS, default=precision, help=f"default: {precision}")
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


def set_up(device: torch.device | str, threads: int | None) -> None:
    if threads:
        torch.set_num_threads(threads)
    _check_available(torch.device(device))


def choose_dtype(precision: str, device: torch.device | str) -> torch.dtype:
    if torch.device(device).type == "mps" and precision == "double":
        raise ValueError("--precision must be single on mps, which has no float64, got double")
    return _PRECISIONS[precision]


def check_repeats(arguments: argparse.Namespace) -> None:
    if arguments.files and arguments.repeats:
        raise ValueError("--repeats applies only to the built-in water box, got a file")


def flag(name: str) -> str:
    names = {"files": "the input file", "include_dirs": "--include-dir", "defines": "--define"}
    return names.get(name, f"--{name.replace('_', '-')}")


def given(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {
        name: vars(arguments)[name] for name in names if vars(arguments)[name] not in (None, [])
    }


def load_system(arguments: argparse.Namespace, trajectory: Path | None = None) -> Input:
    """A topology that comes alone takes its coordinates and box from `trajectory`."""
    set_up(arguments.device, arguments.threads)
    dtype, device = choose_dtype(arguments.precision, arguments.device), arguments.device
    check_repeats(arguments)
    paths = list(arguments.files)
    if not paths:
        for name in given(arguments, ["forcefield", *LOAD_OPTIONS]):
            hint = ": name it before --forcefield" if name == "forcefield" else ", got none"
            raise ValueError(f"{flag(name)} needs a structure file{hint}")
        return Input(water_box(**given(arguments, ["repeats"]), dtype=dtype, device=device))
    if any(map(is_saved_model, paths)):
        return Input(_saved_system(arguments, trajectory, dtype))
    if trajectory and opening.lacks_coordinates(paths):
        paths.append(trajectory)
    options = Options(**given(arguments, LOAD_OPTIONS))
    source = open_source(paths, arguments.forcefield or (), options)
    built = build_system(source, options, ", ".join(map(str, paths)), dtype, device)
    return Input(*built, source.added)


def is_saved_model(path: Path) -> bool:
    return path.suffix.lower() == _SAVED_MODEL


def _saved_system(
    arguments: argparse.Namespace, trajectory: Path | None, dtype: torch.dtype
) -> MolecularSystem:
    path, *others = sorted(arguments.files, key=is_saved_model, reverse=True)
    others = others or [each for each in [trajectory] if each]
    if len(others) != 1 or (kind := file_format(others[0])) not in COORDINATE_FORMATS:
        raise ValueError(f"{path}: a saved model needs one PDB, mmCIF, gro or trajectory file")
    for name in given(arguments, ["forcefield", *LOAD_OPTIONS]).keys() - {"box"}:
        raise ValueError(f"{flag(name)} cannot be given: a saved model has fixed it")
    model = load_model(path).to(dtype).to(arguments.device)
    if model.masses is None:
        raise ValueError(f"{path}: the model must have masses, which count its atoms, got none")
    coords, box = read_coordinates(others[0], kind, path, len(model.masses)).frame
    if arguments.box:
        box = Options(box=arguments.box).box_vectors()
    if all(getattr(term, "periodic", None) is False for term in model.terms.values()):
        if arguments.box:
            raise ValueError(f"{path}: --box does not apply, since the model is not periodic")
        box = None
    as_tensor = model.masses.new_tensor
    return MolecularSystem(model, as_tensor(coords), None if box is None else as_tensor(box), None)


def files_read(arguments: argparse.Namespace) -> list[Path]:
    """With those that others include."""
    if not arguments.files or any(map(is_saved_model, arguments.files)):
        return list(arguments.files)
    options = Options(**given(arguments, ["rigid_water", "include_dirs", "defines"]))
    return opening.files_read(arguments.files, arguments.forcefield or (), options)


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


def _check_available(device: torch.device) -> None:
    if device.type == "cpu":
        return
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    kind = accelerator.type if accelerator else None
    names = [f"{kind}:{index}" for index in range(torch.accelerator.device_count() if kind else 0)]
    if f"{device.type}:{device.index or 0}" not in names:
        raise ValueError(
            f"--device must be one that PyTorch {torch.__version__} finds here"
            f" ({', '.join(['cpu', *names])}), got {device}"
        )


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a positive integer, got {text!r}")
    return int(text)


def _thread_count(text: str) -> int:
    most = _MOST_THREADS_PER_CORE * (os.cpu_count() or 1)
    if positive_integer(text) > most:
        raise argparse.ArgumentTypeError(f"must be at most {most} on this machine, got {text}")
    return int(text)
