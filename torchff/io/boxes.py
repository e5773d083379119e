"""Lattice vectors: from what a user gives, and in the form that files and OpenMM need."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from .extras import require
from .frames import Frame, has_volume


def box_vectors(box: Any) -> np.ndarray:
    """From one edge, three edges, or three vectors. Angles would leave the orientation open."""
    try:
        values = np.array(box.tolist() if hasattr(box, "tolist") else box, dtype=np.float64)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if values.shape in ((), (1,), (3,)) and (values > 0).all():
        values = np.diag(np.broadcast_to(values, 3))
    if values.shape in ((9,), (3, 3)) and has_volume(values.reshape(3, 3)):
        return values.reshape(3, 3)
    raise ValueError(
        f"box must be one edge, three edges or three vectors with a volume, in nm, got {box!r}"
    )


def standard_box(box: np.ndarray) -> np.ndarray:
    """The same lattice as files and OpenMM need it: turned to a lower triangle, and reduced."""
    cell = np.tril(box @ _turn(box))
    for row, other in ((2, 1), (2, 0), (1, 0)):
        if abs(ratio := cell[row, other] / cell[other, other]) > 0.5:
            cell[row] -= round(ratio) * cell[other]
    return cell


def standard_frame(frame: Frame) -> Frame:
    if frame.box is None:
        return frame
    return Frame(frame.coords @ _turn(frame.box), standard_box(frame.box))


def _turn(box: np.ndarray) -> np.ndarray:
    if np.linalg.det(box) < 0:
        raise ValueError("the box must be right-handed: change the sign of one of its vectors")
    if not np.triu(box, 1).any() and (box.diagonal() > 0).all():
        return np.eye(3)
    turn, triangle = np.linalg.qr(box.T)
    return turn * np.sign(triangle.diagonal())


def openmm_vectors(rows: np.ndarray) -> list[Any]:
    vector = require("openmm").Vec3
    return [vector(*row) for row in rows.tolist()]


def set_box(topology: Any, box: np.ndarray | None) -> None:
    topology.setPeriodicBoxVectors(None if box is None else openmm_vectors(box))


def with_box(topology: Any, box: np.ndarray | None) -> Any:
    """A topology that shares the atoms of this one. OpenMM's writers take the box from it."""
    boxed = copy.copy(topology)
    set_box(boxed, box)
    return boxed
