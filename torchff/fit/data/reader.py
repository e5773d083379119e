"""Reads reference data from extended XYZ files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...io import files
from ...io.files import FilePath
from ...io.units import Units, stated_units
from ..geometry import bonds_of, check_finite, gathered, made_whole
from .dataset import Dataset, Sample, checked_weight
from .labels import check_keys, find_labels, numbers_of
from .matching import Matcher
from .xyz import RawFrame, read_xyz

if TYPE_CHECKING:
    from ..forcefield.molecule import Molecule

_VACUUM = 0.6  # nm between a molecule and its images, for it to count as alone


def read_data(
    path: FilePath | Sequence[FilePath], molecules: Molecule | Sequence[Molecule], *,
    energy_unit: str, length_unit: str, force_unit: str | None = None,
    stress_unit: str | None = None, dipole_unit: str | None = None,
    energy_key: str | None = None, interaction_key: str | None = None,
    forces_key: str | None = None, gradient_key: str | None = None, stress_key: str | None = None,
    virial_key: str | None = None, dipole_key: str | None = None, weight_key: str | None = None,
    molecule_key: str | None = None, match_atoms: bool = True,
) -> Dataset:  # fmt: skip
    """The frames of one or more extended XYZ files, each matched to one of `molecules`.

    Forces, stress and dipoles are in the units that follow from `energy_unit` and `length_unit`,
    unless theirs are given. A label whose key is not given is found under its usual names.
    `weight_key` holds a frame's weight, and `molecule_key` the name of its molecule.

    Atoms may be in any order: they are matched by the bonds that their distances show. Without
    `match_atoms`, they must be in the molecule's order, and bonds may have any length.
    """
    paths = [Path(each) for each in files.one_or_more(path)]
    listed = list(molecules) if isinstance(molecules, Sequence) else [molecules]
    if not paths or not listed:
        raise ValueError("read_data needs at least one file and one molecule")
    if strange := [each for each in listed if not hasattr(each, "predict")]:
        raise ValueError(f"molecules must come from Parameters.add, got {strange[0]!r}")
    if not isinstance(match_atoms, bool):
        raise ValueError(f"match_atoms must be true or false, got {match_atoms!r}")
    units = stated_units(energy_unit, length_unit, force_unit, stress_unit, dipole_unit)
    keys = {
        "energy_key": energy_key,
        "interaction_key": interaction_key,
        "forces_key": forces_key,
        "gradient_key": gradient_key,
        "stress_key": stress_key,
        "virial_key": virial_key,
        "dipole_key": dipole_key,
        "weight_key": weight_key,
        "molecule_key": molecule_key,
    }
    check_keys(keys)
    matcher = Matcher(list({id(each): each for each in listed}.values()), match_atoms, units.length)
    samples = []
    for each in paths:
        for frame in read_xyz(each):
            with files.blame(frame.origin):
                samples.append(_sample(frame, matcher, keys, units))
    for argument, key in keys.items():
        if key and not any(key in each.keys for each in samples):
            raise ValueError(
                f"{samples[0].origin}: {argument} is {key!r}, which neither this frame nor another"
                f" has; its keys are: {', '.join(samples[0].keys) or 'none'}"
            )
    name = paths[0].name + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    return Dataset._of_samples(name, samples)


def _sample(
    frame: RawFrame, matcher: Matcher, keys: Mapping[str, str | None], units: Units
) -> Sample:
    coords = frame.coords * units.length
    box = frame.cell * units.length if frame.pbc.any() else None
    if box is not None and not frame.pbc.all():
        raise ValueError(f"expected pbc along all axes or none, got {frame.pbc.tolist()}")
    check_finite(coords, box)
    name, weight = None, 1.0
    if (key := keys["molecule_key"]) in frame.values:
        name = str(frame.values[key])
    if (key := keys["weight_key"]) in frame.values:
        weight = checked_weight(numbers_of(key, frame.values[key], "one number", 1)[0])
    labels, faults = find_labels(frame, keys, units)
    molecule, order = matcher.match(frame.numbers, coords, box, name)
    coords = made_whole(coords[order], box, bonds_of(molecule))
    if "forces" in labels:
        labels["forces"] = labels["forces"][order]
    if box is not None and molecule.box is None:
        coords = gathered(coords, box, bonds_of(molecule))
        _check_alone(molecule, coords, box)
        labels.pop("stress", None)
        box = None
    present = (*frame.values, *frame.columns)
    return Sample(frame.origin, molecule, coords, box, labels, weight, present, faults)


def _check_alone(molecule: Molecule, coords: np.ndarray, box: np.ndarray) -> None:
    """Plane-wave programs put a lone molecule in a large cell."""
    inverse = np.linalg.inv(box)
    gaps = (1 - np.ptp(coords @ inverse, axis=0)) / np.linalg.norm(inverse, axis=0)
    if gaps.min() < _VACUUM:
        raise ValueError(
            f"the frame is periodic, with less than {_VACUUM} nm of vacuum between its images, but"
            f' {molecule.name} is not: add it with a box, or set pbc="F F F" in the file'
        )
