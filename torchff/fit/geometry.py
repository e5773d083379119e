"""Checks on coordinates that need no knowledge of the elements, and molecules made whole."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ..connected import connected_labels
from ..io.frames import has_volume
from ..md.molecules import Links, Molecules

if TYPE_CHECKING:
    from .forcefield.molecule import Molecule

_SHORTEST_BOND, _LONGEST_BOND = 0.05, 0.5  # nm


def as_array(name: str, values: Any) -> np.ndarray:
    """In float64. It may hold NaN, and share its memory with `values`."""
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None


def bonds_of(molecule: Molecule) -> np.ndarray:
    return np.array(molecule.bonds, dtype=np.int64).reshape(-1, 2)


def constraints_of(molecule: Molecule) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of real atoms, and their distances."""
    model = molecule._linked.model  # constraints cannot be trained
    pairs = np.searchsorted(molecule.real_atoms.tolist(), model.constraint_pairs.cpu().numpy())
    return pairs, as_array("lengths", model.constraint_lengths)


def joining_shifts(frames: torch.Tensor, boxes: torch.Tensor, bonds: np.ndarray) -> torch.Tensor:
    """The lattice steps (B, N, 3) that bring bonded atoms together."""
    is_atom = torch.ones(frames.shape[1], dtype=torch.bool, device="cpu")
    return Molecules(Links(bonds[:0], bonds[:0], bonds), is_atom).joining_shifts(frames, boxes)


def made_whole(coords: np.ndarray, box: np.ndarray | None, bonds: np.ndarray) -> np.ndarray:
    """With each atom at the image that is nearest to those it is bonded to."""
    if box is None or not len(bonds):
        return coords
    with torch.device("cpu"):
        shifts = joining_shifts(torch.tensor(coords[None]), torch.tensor(box[None]), bonds)
    return coords + shifts[0].numpy() @ box


def gathered(coords: np.ndarray, box: np.ndarray, bonds: np.ndarray) -> np.ndarray:
    """A cluster of whole parts, with its widest vacuum around it. The first part stays put."""
    _, parts = np.unique(connected_labels(len(coords), bonds), return_inverse=True)
    shifts = np.zeros((parts.max() + 1, 3))
    for axis, along in enumerate((coords @ np.linalg.inv(box)).T):
        centers = np.bincount(parts, along) / np.bincount(parts)
        ring = np.sort(centers % 1)
        gaps = np.diff(ring, append=ring[0] + 1)
        shifts[:, axis] = np.floor(centers - ring[gaps.argmax()] - gaps.max() / 2)
    return coords - (shifts - shifts[parts[0]])[parts] @ box


def check_finite(coords: np.ndarray, box: np.ndarray | None) -> None:
    if not (finite := np.isfinite(coords).all(1)).all():
        atom = int(finite.argmin())
        raise ValueError(f"coordinates must be finite, got {coords[atom]} for atom {atom}")
    if box is not None and not has_volume(box):
        raise ValueError(f"a periodic frame needs a cell with a volume, got {box.tolist()}")


def checked_geometry(
    molecule: Molecule, bonds: np.ndarray, coords: np.ndarray, box: np.ndarray | None
) -> np.ndarray:
    """Whole coordinates, from a frame that should be in nm and in the molecule's order."""
    if (box is None) != (molecule.box is None):
        cause = "is periodic, but the frame has no" if box is None else "is in vacuum, but got a"
        raise ValueError(f"{molecule.name} {cause} box")
    check_finite(coords, box)
    coords = made_whole(coords, box, bonds)
    lengths = np.linalg.norm(coords[bonds[:, 0]] - coords[bonds[:, 1]], axis=1)
    if len(odd := np.flatnonzero((lengths < _SHORTEST_BOND) | (lengths > _LONGEST_BOND))):
        first, second = bonds[odd[0]]
        raise ValueError(
            f"the bond of atoms {first} and {second} is {lengths[odd[0]]:.3g} nm long:"
            f" coordinates must be in nm, and in the order of {molecule.name}"
        )
    return coords
