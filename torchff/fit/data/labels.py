"""Finds a frame's labels under the names that programs give them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...io.units import Units
from .xyz import RawFrame


class _Source(NamedTuple):
    label: str
    names: tuple[str, ...]
    per_atom: bool = False


# By the argument of `read_data` that names the key.
_SOURCES = {
    "energy_key": _Source("energy", ("energy", "totenergy", "totalenergy", "etot", "epot")),
    "interaction_key": _Source("interaction", ("interaction energy", "e int", "eint")),
    "forces_key": _Source("forces", ("forces", "force"), True),
    "gradient_key": _Source("forces", ("gradient", "gradients", "grad"), True),
    "stress_key": _Source("stress", ("stress",)),
    "virial_key": _Source("stress", ("virial", "virials")),
    "dipole_key": _Source("dipole", ("dipole", "dipole moment")),
}
# Any other word may change the meaning, as in kinetic_energy, so the user must name such a key.
_NEUTRAL_WORDS = {"ref", "reference", "target", "dft", "qm", "scf", "total", "potential"}
_NO_VALUE = {"", "none", "null", "na", "n/a"}
_VOIGT = [[0, 5, 4], [5, 1, 3], [4, 3, 2]]


def check_keys(keys: Mapping[str, str | None]) -> None:
    for argument, key in keys.items():
        if key is not None and not isinstance(key, str):
            raise ValueError(f"{argument} must be the name of a key, got {key!r}")
    for first, second in [("forces_key", "gradient_key"), ("stress_key", "virial_key")]:
        if keys[first] and keys[second]:
            raise ValueError(f"{first} and {second} give the same label: pass only one")


def key_arguments(label: str) -> str:
    return " or ".join(name for name, source in _SOURCES.items() if source.label == label)


def find_labels(
    frame: RawFrame, keys: Mapping[str, str | None], units: Units
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The labels, in torchff's units and the file's order of atoms, and what is wrong with others.

    A stress or a dipole that nobody has asked for yet must not keep a file from being read.
    """
    named = {source.label for argument, source in _SOURCES.items() if keys[argument]}
    found: dict[str, dict[str, tuple[str, Any]]] = {}
    for argument, source in _SOURCES.items():
        if source.label == "stress" and not frame.pbc.all():
            continue
        for key, value in (frame.columns if source.per_atom else frame.values).items():
            if source.label in named:
                is_wanted = key == keys[argument]
            else:
                is_wanted = _plain_name(key) in source.names and key not in keys.values()
            if is_wanted and not _is_blank(value):
                found.setdefault(source.label, {})[key] = argument, value
    labels, faults = {}, {}
    for label, own in found.items():
        try:
            candidates = {key: _converted(key, *own[key], frame, units) for key in own}
            labels[label] = _only(label, candidates)
        except ValueError as error:
            if label in named or label not in ("stress", "dipole"):
                raise
            faults[label] = str(error)
    return labels, faults


def numbers_of(key: str, value: Any, expected: str, *sizes: int) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or array.size not in sizes:
        got = f"an array of shape {array.shape}" if array.size > 9 else repr(array.tolist())
        raise ValueError(f"{key} must be {expected}, got {got}")
    return array.astype(np.float64).ravel()


def _is_blank(value: Any) -> bool:
    return value.lower() in _NO_VALUE if isinstance(value, str) else np.size(value) == 0


def _plain_name(key: str) -> str:
    words = re.split(r"[_\-:. ]+", key.lower())
    return " ".join(word for word in words if word not in _NEUTRAL_WORDS)


def _converted(key: str, argument: str, value: Any, frame: RawFrame, units: Units) -> np.ndarray:
    label = _SOURCES[argument].label
    if label == "forces":
        rows = numbers_of(key, value, "three numbers for each atom", frame.coords.size)
        return rows.reshape(-1, 3) * (units.force if argument == "forces_key" else -units.force)
    if label == "dipole":
        return numbers_of(key, value, "three numbers", 3) * units.dipole
    if label == "stress":
        flat = numbers_of(key, value, "nine numbers, or six as xx yy zz yz xz xy", 9, 6)
        tensor = flat.reshape(3, 3) if len(flat) == 9 else flat[_VOIGT]
        if argument == "stress_key":
            return tensor * units.stress
        return -tensor * units.energy / abs(np.linalg.det(frame.cell * units.length))
    return np.asarray(numbers_of(key, value, "one number", 1)[0] * units.energy)


def _only(label: str, candidates: dict[str, np.ndarray]) -> np.ndarray:
    first, *others = candidates.values()
    if not others:
        return first
    # A stress and a virial agree only to the digits that were printed.
    slack = 1e-4 * np.abs(np.nan_to_num(first)).max() if label == "stress" else 0.0
    if not all(np.allclose(each, first, 1e-12, slack + 1e-5, equal_nan=True) for each in others):
        raise ValueError(
            f"the {label} could be {' or '.join(map(repr, candidates))}, which differ:"
            f" choose with {key_arguments(label)}"
        )
    return first
