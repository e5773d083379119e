"""Reads what `torchff run` wrote."""

import csv
from pathlib import Path

import mdtraj
import numpy as np

from torchff.md import checkpoint

ETHANOL = "run ethanol.pdb --forcefield ethanol.xml --minimize-iterations 20 --seed 7 --quiet"


def read_log(folder):
    """Columns by the first word of their names."""
    with Path(folder, "log.csv").open() as stream:
        names, *rows = csv.reader(stream)
    columns = np.array(rows, dtype=float).T
    return {name.split()[0]: column for name, column in zip(names, columns, strict=True)}


def read_trajectory(folder, suffix="xtc"):
    return mdtraj.load(f"{folder}/trajectory.{suffix}", top=f"{folder}/topology.pdb")


def read_checkpoint(folder):
    return checkpoint.read(Path(folder, "checkpoint.safetensors"))


def saved_step(folder):
    return int(read_checkpoint(folder).state["step"])


def results(folder):
    """Every bit of a finished run, less the dates in its files."""
    (trajectory,) = Path(folder).glob("trajectory.*")
    frames = trajectory.read_bytes()
    return {
        "log": Path(folder, "log.csv").read_bytes(),
        "frames": frames[:180] + frames[260:] if trajectory.suffix == ".dcd" else frames,
        "final": Path(folder, "final.pdb").read_text().partition("\n")[2],
        **{name: each.numpy().tobytes() for name, each in read_checkpoint(folder).state.items()},
    }
