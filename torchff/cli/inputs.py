"""The arguments that choose a system and how it is computed."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

import torch

from ..io import MolecularSystem, load, water_box
from ..io.forcefield_files import read_documents
from ..io.loader import is_prmtop
from ..io.options import CONSTRAINTS, DEFAULT_CUTOFF, DEFAULT_TOLERANCE, NONBONDED_METHODS
from .quantities import length

_PRECISIONS = {"single": torch.float32, "double": torch.float64}
_LOAD_OPTIONS = (
    "forcefield",
    "nonbonded",
    "cutoff",
    "switch_distance",
    "tolerance",
    "constraints",
    "rigid_water",
)
# Far more threads than cores only waste time, and enough of them abort the process.
_MOST_THREADS_PER_CORE = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = add_system_arguments(parser).add_argument
    add("--constraints", choices=CONSTRAINTS, help="bonds that are fixed, and add no energy")
    add("--rigid-water", action="store_true", default=None, help="water adds no bonded energy")
    add_computation_arguments(parser)


def add_system_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Each command adds its own options for constraints to the group."""
    parser.add_argument(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="a PDB or mmCIF file, or a prmtop and its coordinates (default: a built-in water box)",
    )
    group = parser.add_argument_group("system")
    add = group.add_argument
    add("--forcefield", nargs="+", action="extend", metavar="XML", help="force-field files")
    add("--nonbonded", choices=NONBONDED_METHODS, help="default: pme with a box, else no-cutoff")
    add("--cutoff", type=length, metavar="NM", help=f"default: {DEFAULT_CUTOFF}")
    add("--switch-distance", type=length, metavar="NM", help="where Lennard-Jones starts to fade")
    add("--tolerance", type=float, help=f"PME's relative error (default: {DEFAULT_TOLERANCE})")
    add("--repeats", type=positive_integer, metavar="N", help="648·N³ atoms of water (default: 2)")
    return group


def add_computation_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("computation").add_argument
    add("--precision", choices=_PRECISIONS, default="single", help="default: single")
    add("--device", type=_device, default="cpu", help="such as cuda, cuda:1 or mps (default: cpu)")
    add("--threads", type=_thread_count, metavar="N", help="default: PyTorch's choice")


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


def load_system(arguments: argparse.Namespace, trajectory: Path | None = None) -> MolecularSystem:
    """A prmtop that comes alone takes its coordinates and box from `trajectory`."""
    set_up(arguments.device, arguments.threads)
    dtype, device = choose_dtype(arguments.precision, arguments.device), arguments.device
    check_repeats(arguments)
    given = {name: vars(arguments)[name] for name in _LOAD_OPTIONS}
    options = {name: value for name, value in given.items() if value is not None}
    if arguments.files:
        paths = list(arguments.files)
        if trajectory and len(paths) == 1 and is_prmtop(paths[0]):
            paths.append(trajectory)
        return load(*paths, **options, dtype=dtype, device=device)
    for name in options:
        hint = ": name it before --forcefield" if name == "forcefield" else ", got none"
        raise ValueError(f"--{name.replace('_', '-')} needs a structure file{hint}")
    size = {"repeats": arguments.repeats} if arguments.repeats else {}
    return water_box(**size, dtype=dtype, device=device)


def files_read(arguments: argparse.Namespace) -> list[Path]:
    """With the force-field files that others include."""
    has_forcefield = arguments.files and arguments.forcefield
    return [*arguments.files, *(read_documents(arguments.forcefield) if has_forcefield else ())]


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
