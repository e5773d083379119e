"""Loads the system that a command's arguments name, on their device."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

import torch

from ..io import MolecularSystem, load_model, opening, water_box
from ..io.convert import Route
from ..io.coordinates import COORDINATE_FORMATS, read_coordinates
from ..io.formats import file_format
from ..io.loader import build_system, open_source
from ..io.options import (
    Options,
)
from .flags import PRECISIONS, flag, given

LOAD_OPTIONS = tuple(field.name for field in fields(Options))
_SAVED_MODEL = ".safetensors"


class Input(NamedTuple):
    system: MolecularSystem
    routes: list[Route] | None = None  # None where OpenMM had no part in the model
    added: Sequence[int] = ()  # the virtual sites that the files lacked


def set_up(device: torch.device | str, threads: int | None) -> None:
    if threads:
        torch.set_num_threads(threads)
    _check_available(torch.device(device))


def choose_dtype(precision: str, device: torch.device | str) -> torch.dtype:
    if torch.device(device).type == "mps" and precision == "double":
        raise ValueError("--precision must be single on mps, which has no float64, got double")
    return PRECISIONS[precision]


def check_repeats(arguments: argparse.Namespace) -> None:
    if arguments.files and arguments.repeats:
        raise ValueError("--repeats applies only to the built-in water box, got a file")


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
