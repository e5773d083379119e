"""What a molecule of a fit is built from."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from ...io.extras import require
from ...io.formats import file_format
from ...io.frames import Frame, checked_values
from ...io.opening import STRUCTURE_READERS
from ...io.options import Options
from ...io.tables import plain
from .links import Structure


def read_structure(given: Any, name: str | None, coords: Any, options: Options) -> Structure:
    options.check_input("")
    if isinstance(given, str | os.PathLike):
        path = Path(given)
        if (kind := file_format(path)) not in STRUCTURE_READERS:
            raise ValueError(
                f"{path}: a molecule must be a PDB or mmCIF file, since a fit trains the entries of"
                f" XML files, got {kind}"
            )
        topology, frame = STRUCTURE_READERS[kind](path)
        name = name or path.stem
    elif isinstance(given, require("openmm.app").Topology):
        topology, frame = given, _stand_in(given)
        name = name or next(given.residues()).name
    else:
        raise ValueError(
            f"a molecule must be a path or an OpenMM Topology, got {type(given).__name__}"
        )
    if coords is not None:
        frame = checked_values(Path(name), _in_nm(coords, frame.coords.shape), frame.box)
    if options.box is not None:
        frame = frame._replace(box=options.box_vectors())
    return Structure(name, topology, frame, options)


def _stand_in(topology: Any) -> Frame:
    """Scattered points, between which OpenMM can place virtual sites."""
    if not topology.getNumAtoms():
        raise ValueError("the topology must hold atoms, got none")
    vectors = topology.getPeriodicBoxVectors()
    box = None if vectors is None else np.array([plain(each) for each in vectors], dtype=np.float64)
    return Frame(np.random.default_rng(0).random((topology.getNumAtoms(), 3)), box)


def _in_nm(coords: Any, shape: tuple[int, ...]) -> np.ndarray:
    if hasattr(coords, "unit"):
        coords = coords.value_in_unit(require("openmm.unit").nanometer)
    values = np.array(coords.tolist() if hasattr(coords, "tolist") else coords, dtype=np.float64)
    if values.shape != shape:
        raise ValueError(f"coords must have shape {shape}, got {values.shape}")
    return values
