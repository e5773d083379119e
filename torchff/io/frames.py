"""Coordinates with their box, as every reader gives them."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .tables import plain

# Entries from NMR and electron microscopy carry a 1 Å cube to say that there is no cell.
_PLACEHOLDER_EDGE = 0.1001


class Frame(NamedTuple):
    """Coordinates and lattice vectors as rows, in nm."""

    coords: np.ndarray
    box: np.ndarray | None


def has_volume(box: np.ndarray) -> bool:
    edges = np.linalg.norm(box, axis=1)
    return bool(np.isfinite(box).all() and abs(np.linalg.det(box)) > 1e-6 * edges.prod())


def checked_frame(path: Path, positions: Any, vectors: Any) -> Frame:
    """From the positions and box vectors of one of OpenMM's readers."""
    unit = positions.unit
    coords = np.array(positions.value_in_unit(unit), dtype=np.float64).reshape(-1, 3)
    box = np.array([plain(vector) for vector in vectors], dtype=np.float64) if vectors else None
    return checked_values(path, coords * plain(1.0 * unit), box)


def checked_values(path: Path, coords: np.ndarray, box: np.ndarray | None) -> Frame:
    if not len(coords):
        raise ValueError(f"{path}: the file holds no atoms")
    if not (finite := np.isfinite(coords).all(1)).all():
        atom = int(np.argmin(finite))
        raise ValueError(f"{path}: coordinates must be finite, got {coords[atom]} for atom {atom}")
    if box is None:
        return Frame(coords, None)
    if (np.linalg.norm(box, axis=1) < _PLACEHOLDER_EDGE).all():
        return Frame(coords, None)
    if not has_volume(box):
        raise ValueError(f"{path}: the box must have a volume, got {box.round(4).tolist()} nm")
    return Frame(coords, box)
