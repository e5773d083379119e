"""What `load` asks of each kind of input."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ..terms import ScaledPairs
from .convert import Converted
from .options import Options
from .tables import plain

# Entries from NMR and electron microscopy carry a 1 Å cube to say that there is no cell.
_PLACEHOLDER_EDGE = 0.1001


class Frame(NamedTuple):
    """Coordinates and lattice vectors as rows, in nm."""

    coords: np.ndarray
    box: np.ndarray | None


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
    edges = np.linalg.norm(box, axis=1)
    if (edges < _PLACEHOLDER_EDGE).all():
        return Frame(coords, None)
    if not np.isfinite(box).all() or abs(np.linalg.det(box)) <= 1e-6 * edges.prod():
        raise ValueError(f"{path}: the box must have a volume, got {box.round(4).tolist()} nm")
    return Frame(coords, box)


class Source(ABC):
    """Files that together describe one system. The methods are called in this order."""

    topology: Any
    frame: Frame
    takes_options = True  # or else the files have fixed the nonbonded method and the constraints
    knows_its_box = True  # or else the files may lack the box of a periodic system
    has_implicit_solvent = False  # whatever the options say
    is_amoeba = False
    added: Sequence[int] = ()  # the virtual sites that the coordinates lacked
    global_values: Mapping[str, float] = MappingProxyType({})  # in place of the System's defaults

    def complete(self, options: Options) -> Options:
        """With what the files choose where the options leave it open."""
        return options

    @abstractmethod
    def create_system(self, **arguments: Any) -> Any:
        """An `openmm.System`, given the arguments that OpenMM's readers have in common."""

    def one_four(self) -> ScaledPairs | None:
        """The 1-4 pairs of that system, and their scale factors."""
        return None

    def name_parameters(self, converted: Converted) -> None:  # noqa: B027
        """Fills `types` in the terms of the model that was made from that system."""
