"""The case of local frames."""

import numpy as np
from ops.case import Case
from ops.systems import index

from torchff.reference import frames as reference

# The atoms that each row uses. The last is Z-then-X without chirality.
TYPES, USED = np.array([[5, 0, 1, 2, 3, 4, 0], [0, 3, 2, 3, 3, 1, 2]])


def draw_frames(system):
    """Every axis type in turn, on near neighbors that are far from one plane with the atom."""
    atoms = np.arange(len(system.coords))
    starts, stops = (np.searchsorted(system.links[:, 0], atoms + step) for step in (0, 1))
    near = np.minimum(starts[:, None] + np.arange(6), stops[:, None] - 1)
    vectors = system.link_vectors[near]
    normals = np.cross(vectors[:, :1], vectors)
    second = np.linalg.norm(normals, axis=2).argmax(1)
    third = abs((vectors * normals[atoms, second, None]).sum(2)).argmax(1)
    ends = system.links[near[atoms[:, None], np.column_stack([0 * atoms, second, third])], 1]
    ends = np.where(np.arange(3) < USED[atoms % 7, None], ends, -1)
    return index(np.column_stack([TYPES[atoms % 7], ends]))


def _draw(inputs):
    moments = inputs.draw((inputs.atoms, 10), local=(-1, 1), weights=(-1, 2))
    return inputs.geometry | {"frames": draw_frames(inputs.system)} | moments


CASES = [Case("compute_rotated_moment_sum", reference.rotated_moment_sum, _draw, irregular=True)]
