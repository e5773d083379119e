"""`torchff energy`: one structure, or each frame of a trajectory."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from ..io import MolecularSystem, read_frames
from ..io.atomic import atomic_writer
from ..io.convert import compile_generic
from ..io.files import blame
from ..terms import PME
from ..terms.custom import compile_expressions
from . import explanation, flags, inputs
from .describing import describe_box, describe_method
from .evaluation import evaluate
from .outputs import check_targets

_UNITS = {"energy": "kJ/mol", "force": "kJ/mol/nm", "length": "nm"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_arguments(parser)
    add = parser.add_argument_group("results").add_argument
    add("--json", action="store_true", help="print JSON in place of the table")
    add("--explain", action="store_true", help="show the path that each force took")
    add("--forces", type=Path, metavar="FILE", help="write the forces: .npy, .csv, or else text")
    add("--trajectory", type=Path, metavar="FILE", help="DCD, XTC or arc: give CSV, a row a frame")
    add("--output", "-o", type=Path, metavar="FILE", help="write the table, JSON or CSV here")


def run(arguments: argparse.Namespace) -> None:
    trajectory = arguments.trajectory
    if trajectory and (arguments.json or arguments.forces):
        raise ValueError("--trajectory gives a CSV of energies, and takes no --json or --forces")
    if trajectory and arguments.explain:
        raise ValueError("--trajectory gives a CSV of energies, and takes no --explain")
    if targets := [path for path in (arguments.output, arguments.forces) if path]:
        check_targets(targets, inputs.files_read(arguments) + ([trajectory] if trajectory else []))
    system, routes, added = inputs.load_system(arguments, trajectory)
    if arguments.compile_expressions and routes:
        compile_generic(system.model, routes)
    elif arguments.compile_expressions:
        compile_expressions(system.model)

    with ExitStack() as stack:
        output = arguments.output
        stream = stack.enter_context(atomic_writer(output)) if output else sys.stdout
        if trajectory:
            _write_frames(system, trajectory, added or _sites(system), bool(arguments.box), stream)
            return
        with blame(", ".join(map(str, arguments.files)) or "the water box"):
            energies, forces = evaluate(system)
        if arguments.forces:
            _write_forces(forces, arguments.forces)
        report = _report(system, energies, forces)
        if arguments.explain:
            report["routes"] = explanation.rows(system.model, routes)
        print(json.dumps(report, indent=2) if arguments.json else _table(report), file=stream)


def _sites(system: MolecularSystem) -> list[int]:
    sites = system.model.virtual_sites
    return [] if sites is None else sites.atoms.tolist()


def _report(system: MolecularSystem, energies: dict[str, float], forces: Tensor) -> dict[str, Any]:
    magnitudes, sites = forces.double().norm(dim=1), len(_sites(system))  # theirs are zero
    return {
        "atoms": len(system.coords),
        "virtual_sites": sites,
        "box": None if system.box is None else system.box.tolist(),
        "method": describe_method(system),
        "precision": "double" if forces.dtype == torch.float64 else "single",
        "units": _UNITS,
        "terms": energies,
        "total": sum(energies.values()),
        "rms_force": float((magnitudes.square().sum() / (len(magnitudes) - sites)).sqrt()),
        "max_force": float(magnitudes.max()),
        "max_force_atom": int(magnitudes.argmax()),
    }


def _table(report: dict[str, Any]) -> str:
    sites = f" ({report['virtual_sites']} of them virtual sites)" * bool(report["virtual_sites"])
    contents = f"{report['atoms']} atoms{sites}, {describe_box(report['box'])}"
    energies = {**report["terms"], "total": report["total"]}
    width = max(11, *map(len, energies))
    return "\n".join(
        [
            f"{contents}, {report['method']}, {report['precision']} precision",
            "",
            f"{'term':{width}} {'energy (kJ/mol)':>18}",
            *(f"{name:{width}} {energy:18.3f}" for name, energy in energies.items()),
            "",
            f"forces (kJ/mol/nm): RMS {report['rms_force']:.1f},"
            f" largest {report['max_force']:.1f} on atom {report['max_force_atom']}",
            *(["", *explanation.table(report["routes"])] if "routes" in report else []),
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


def _write_frames(
    system: MolecularSystem, path: Path, sites: Sequence[int], keeps_box: bool, stream: IO[str]
) -> None:
    as_tensor = system.coords.new_tensor
    meshes = [
        (term, name, method)
        for term in system.model.terms.values()
        for name in ("electrostatics", "dispersion_pme")
        if isinstance(method := getattr(term, name, None), PME)
    ]
    for index, frame in enumerate(read_frames(path, len(system.coords), sites=sites)):
        if keeps_box and system.box is not None:
            frame = frame._replace(box=system.box.cpu().double().numpy())
        with blame(f"{path}, frame {index}"):
            if system.box is not None and frame.box is None:
                raise ValueError("expected a box, since the system is periodic, got none")
            box = None if system.box is None else as_tensor(frame.box)
            if frame.box is not None:
                for term, name, method in meshes:  # a model cannot read a box on a GPU
                    setattr(term, name, method.for_box(frame.box))
            coords = as_tensor(frame.coords)
            energies, _ = evaluate(system._replace(coords=coords, box=box))
        energies["total"] = sum(energies.values())
        if index == 0:
            header = [f"{each} ({_UNITS['energy']})" for each in energies]
            print("frame", *header, sep=",", file=stream)
        print(index, *(f"{energy:.6f}" for energy in energies.values()), sep=",", file=stream)
