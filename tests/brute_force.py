"""Pairs and their energies in NumPy, by trying every image. It shares no code with torchff.

A list of pairs is an integer array with the rows (i, j, shift along a, b and c).
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

erf = np.vectorize(math.erf, otypes=[float])
erfc = np.vectorize(math.erfc, otypes=[float])


def in_order(rows):
    """Sorted, and with one sign for the shift from an atom to its own image."""
    rows = np.array(rows, dtype=np.int64).reshape(-1, 5)
    backward = (rows[:, 0] == rows[:, 1]) & (np.sign(rows[:, 2:]) @ [4, 2, 1] < 0)
    rows[backward, 2:] *= -1
    return rows[np.lexsort(rows.T[::-1])]


def as_rows(pairs, shifts):
    return np.hstack([pairs.cpu().numpy(), shifts.cpu().numpy()])


def vectors(coords, box, rows):
    direct = coords[rows[:, 1]] - coords[rows[:, 0]]
    return direct if box is None else direct + rows[:, 2:] @ box


def pairs_within(coords, box, cutoff, exclusions=(), periodic=(True, True, True)):
    """Each pair and image once, with i ≥ j, less the nearest image of each excluded pair."""
    lattice = np.zeros((3, 3)) if box is None else np.where(np.c_[list(periodic)], box, 0.0)
    dual = np.linalg.pinv(lattice) * lattice.any(1)
    first, second = np.tril_indices(len(coords))
    direct = coords[second] - coords[first]
    central = -np.rint(direct @ dual)
    wrapped = direct + central @ lattice

    reach = [
        int(cutoff * length + 0.501) if length else 0 for length in np.linalg.norm(dual.T, axis=1)
    ]
    found = []
    for step in itertools.product(*(range(-n, n + 1) for n in reach)):
        image = wrapped + step @ lattice
        near = np.einsum("pk,pk->p", image, image) <= cutoff**2
        if step <= (0, 0, 0):
            near &= first != second
        found.append(np.column_stack([first[near], second[near], central[near] + step]))
    rows = in_order(np.concatenate(found))
    if len(exclusions) == 0:
        return rows

    excluded = np.zeros((len(coords), len(coords)), dtype=bool)
    excluded[tuple(np.transpose(exclusions))] = True
    excluded = (excluded | excluded.T)[rows[:, 0], rows[:, 1]]
    return rows[~(excluded & is_nearest(coords, lattice, rows))]


def is_nearest(coords, box, rows):
    """Marks the shortest row of each pair of different atoms."""
    order = np.argsort(np.linalg.norm(vectors(coords, box, rows), axis=1))
    _, firsts = np.unique(rows[order, 0] * len(coords) + rows[order, 1], return_index=True)
    nearest = np.zeros(len(rows), dtype=bool)
    nearest[order[firsts]] = True
    return nearest & (rows[:, 0] != rows[:, 1])


class Sum(NamedTuple):
    energy: float
    gradient: np.ndarray
    box_gradient: np.ndarray
    scale: float  # the energy if nothing cancelled, against which rounding is measured


def pair_sum(coords, box, rows, formula):
    """`formula(r, i, j)` gives each pair's energy and its derivative for r."""
    d = vectors(coords, box, rows)
    r = np.linalg.norm(d, axis=1)
    energies, slopes = formula(r, rows[:, 0], rows[:, 1])
    pull = d * np.divide(slopes, r, out=np.zeros_like(r), where=r > 0)[:, None]
    gradient = np.zeros_like(coords)
    np.add.at(gradient, rows[:, 1], pull)
    np.add.at(gradient, rows[:, 0], -pull)
    return Sum(energies.sum(), gradient, rows[:, 2:].T @ pull, np.abs(energies).sum())


def coulomb_and_lennard_jones(charges, sigma, epsilon, constant=1.0, lj_scale=1.0):
    def formula(r, i, j):
        coulomb = constant * charges[i] * charges[j] / r
        depth = 4 * lj_scale * np.sqrt(epsilon[i] * epsilon[j])
        sixth = ((sigma[i] + sigma[j]) / 2 / r) ** 6
        energy = coulomb + depth * sixth * (sixth - 1)
        return energy, -(coulomb + depth * sixth * (12 * sixth - 6)) / r

    return formula


def ewald(coords, box, charges, exclusions=()):
    """The energy and gradient of point charges in a conductor, converged to about 1e-11."""
    volume = abs(np.linalg.det(box))
    alpha = 6 / volume ** (1 / 3)

    def screened(part, sign):
        def formula(r, i, j):
            product = charges[i] * charges[j]
            energy = sign * product * part(alpha * r) / r
            bell = 2 * alpha / math.sqrt(math.pi) * np.exp(-((alpha * r) ** 2))
            return energy, -(energy + product * bell) / r

        return formula

    rows = pairs_within(coords, box, 5 / alpha)
    listed = {(max(pair), min(pair)) for pair in np.reshape(exclusions, (-1, 2)).tolist()}
    excluded = np.array([(i, j) in listed for i, j in rows[:, :2].tolist()], dtype=bool)
    excluded &= is_nearest(coords, box, rows)
    assert excluded.sum() == len(listed)
    direct = pair_sum(coords, box, rows[~excluded], screened(erfc, 1))
    removed = pair_sum(coords, box, rows[excluded], screened(erf, -1))

    # Half of the reciprocal lattice is the list of one point's images in it.
    reciprocal = math.tau * np.linalg.inv(box).T
    waves = pairs_within(np.zeros((1, 3)), reciprocal, 10 * alpha)[:, 2:] @ reciprocal
    squares = (waves**2).sum(1)
    weights = 4 * math.pi / volume * np.exp(-squares / (4 * alpha**2)) / squares
    phases = charges[:, None] * np.exp(1j * (coords @ waves.T))
    structure = phases.sum(0)
    smooth = weights @ np.abs(structure) ** 2
    smooth_gradient = -2 * (weights * (phases * structure.conj()).imag) @ waves

    own = alpha / math.sqrt(math.pi) * charges @ charges
    background = math.pi / (2 * volume * alpha**2) * charges.sum() ** 2
    energy = direct.energy + removed.energy + smooth - own - background
    return energy, direct.gradient + removed.gradient + smooth_gradient
