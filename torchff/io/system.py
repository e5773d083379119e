"""What the loaders return."""

from __future__ import annotations

from typing import Any, NamedTuple

from torch import Tensor

from ..model import Model


class MolecularSystem(NamedTuple):
    """A model, and one frame to call it with: `model(coords, box)`."""

    model: Model
    coords: Tensor  # (N, 3), nm
    box: Tensor | None  # lattice vectors as rows, nm; None where the model is not periodic
    topology: Any | None  # an openmm.app.Topology, where the system came from files
