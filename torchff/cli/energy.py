"""Compute the energy and forces of a structure, or the energy of each frame of a trajectory."""

from __future__ import annotations

import argparse
import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from ..io import MolecularSystem, read_frames
from ..io.atomic import atomic_writer
from ..io.files import blame
from ..terms import PME, Nonbonded
from . import inputs
from .evaluation import evaluate
from .outputs import check_targets

_UNITS = {"energy": "kJ/mol", "force": "kJ/mol/nm", "length": "nm"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_arguments(parser)
    add = parser.add_argument_group("results").add_argument
    add("--json", action="store_true", help="print JSON in place of the table")
    add("--forces", type=Path, metavar="FILE", help="write the forces: .npy, .csv, or else text")
    add(
        "--trajectory", type=Path, metavar="FILE", help="a DCD or XTC file: give CSV, a row a frame"
    )
    add("--output", type=Path, metavar="FILE", help="write the table, JSON or CSV here")


def run(arguments: argparse.Namespace) -> None:
    trajectory = arguments.trajectory
    if trajectory and (arguments.json or arguments.forces):
        raise ValueError("--trajectory gives a CSV of energies, and takes no --json or --forces")
    if targets := [path for path in (arguments.output, arguments.forces) if path]:
        check_targets(targets, inputs.files_read(arguments) + ([trajectory] if trajectory else []))
    system = inputs.load_system(arguments, trajectory)

    with ExitStack() as stack:
        output = arguments.output
        stream = stack.enter_context(atomic_writer(output)) if output else sys.stdout
        if trajectory:
            _write_frames(system, trajectory, stream)
            return
        with blame(", ".join(map(str, arguments.files)) or "the water box"):
            energies, forces = evaluate(system)
        if arguments.forces:
            _write_forces(forces, arguments.forces)
        report = _report(system, energies, forces)
        print(json.dumps(report, indent=2) if arguments.json else _table(report), file=stream)


def _report(system: MolecularSystem, energies: dict[str, float], forces: Tensor) -> dict[str, Any]:
    magnitudes = forces.double().norm(dim=1)
    return {
        "atoms": len(system.coords),
        "box": None if system.box is None else system.box.tolist(),
        "method": describe_method(system),
        "precision": "double" if forces.dtype == torch.float64 else "single",
        "units": _UNITS,
        "terms": energies,
        "total": sum(energies.values()),
        "rms_force": float(magnitudes.square().mean().sqrt()),
        "max_force": float(magnitudes.max()),
        "max_force_atom": int(magnitudes.argmax()),
    }


def describe_method(system: MolecularSystem) -> str:
    for term in system.model.terms.values():
        if isinstance(term, Nonbonded) and (method := term.electrostatics):
            name = "PME" if isinstance(method, PME) else "reaction field"
            return f"{name}, cutoff {term.cutoff:g} nm"
    return "no cutoff"


def describe_box(vectors: list[list[float]] | None) -> str:
    if vectors is None:
        return "no box"
    return f"box {' x '.join(f'{edge:.3f}' for edge in np.linalg.norm(vectors, axis=1))} nm"


def _table(report: dict[str, Any]) -> str:
    box = describe_box(report["box"])
    energies = {**report["terms"], "total": report["total"]}
    return "\n".join(
        [
            f"{report['atoms']} atoms, {box}, {report['method']}, {report['precision']} precision",
            "",
            f"{'term':12}{'energy (kJ/mol)':>18}",
            *(f"{name:11} {energy:18.3f}" for name, energy in energies.items()),
            "",
            f"forces (kJ/mol/nm): RMS {report['rms_force']:.1f},"
            f" largest {report['max_force']:.1f} on atom {report['max_force_atom']}",
        ]
    )


def _write_forces(forces: Tensor, path: Path) -> None:
    suffix, values = path.suffix.lower(), forces.numpy()
    digits = "%.17g" if forces.dtype == torch.float64 else "%.9g"  # enough to read back exactly
    columns = [f"f{axis} ({_UNITS['force']})" for axis in "xyz"]
    with atomic_writer(path, binary=True) as stream:
        if suffix == ".npy":
            np.save(stream, values)
        elif suffix == ".csv":
            np.savetxt(stream, values, digits, ",", header=",".join(columns), comments="")
        else:
            np.savetxt(stream, values, digits, header=" ".join(columns))


def _write_frames(system: MolecularSystem, path: Path, stream: IO[str]) -> None:
    as_tensor = system.coords.new_tensor
    meshes = {
        term: term.electrostatics
        for term in system.model.terms.values()
        if isinstance(term, Nonbonded) and isinstance(term.electrostatics, PME)
    }
    for index, frame in enumerate(read_frames(path, len(system.coords))):
        with blame(f"{path}, frame {index}"):
            if system.box is not None and frame.box is None:
                raise ValueError("expected a box, since the system is periodic, got none")
            box = None if system.box is None else as_tensor(frame.box)
            if frame.box is not None:
                for term, method in meshes.items():  # a model cannot read a box on a GPU
                    term.electrostatics = method.for_box(frame.box)
            coords = as_tensor(frame.coords)
            energies, _ = evaluate(system._replace(coords=coords, box=box))
        energies["total"] = sum(energies.values())
        if index == 0:
            header = [f"{name} ({_UNITS['energy']})" for name in energies]
            print("frame", *header, sep=",", file=stream)
        print(index, *(f"{energy:.6f}" for energy in energies.values()), sep=",", file=stream)
