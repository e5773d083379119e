"""Changes to a system that must leave its energy and gradients alone."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ._compare import Arguments, assert_agree, assert_near, evaluate
from ._derivatives import DIFFERENCE_TOLERANCE, EXACT_TOLERANCE, STEP, magnitude
from ._sample import Sample, connected, with_neighbors
from ._systems import ROTATION


def check_translation(sample: Sample) -> None:
    coords = sample.arguments["coords"]
    move = coords.new_tensor([0.7, -1.3, 0.4]) * magnitude(coords)
    sample.assert_unchanged_by(lambda given: {"coords": given["coords"] + move})


def _mapped(arguments: Arguments, matrix: Tensor) -> Arguments:
    names = [name for name in ("coords", "box") if arguments.get(name) is not None]
    return {name: arguments[name] @ matrix for name in names}


def check_rotation(sample: Sample) -> None:
    rotation = sample.arguments["coords"].new_tensor(ROTATION)
    sample.assert_unchanged_by(lambda given: _mapped(given, rotation))


def renumbered(rows: Tensor, numbers: Tensor) -> Tensor:
    """Negative indices are padding, and stay."""
    return torch.where(rows < 0, rows, numbers[rows.clamp(min=0)])


def check_permutation(sample: Sample) -> None:
    coords = sample.arguments["coords"]
    order = torch.tensor(np.random.default_rng(0).permutation(len(coords)), device=coords.device)
    numbers = order.argsort()
    tables = {name: renumbered(sample.arguments[name], numbers) for name in sample.index_tables}
    sample.assert_unchanged_by(lambda given: tables | {n: given[n][order] for n in sample.per_atom})


def check_lattice(sample: Sample) -> None:
    """Each atom moves by lattice vectors of its own."""
    coords = sample.arguments["coords"]
    cells = coords.new_tensor(np.random.default_rng(0).integers(-2, 3, coords.shape))

    def moved(given: Arguments) -> Arguments:
        changes = {"coords": given["coords"] + cells @ given["box"]}
        if sample.has("shifts"):
            first, second = cells.long()[given["pairs"]].unbind(1)
            changes["shifts"] = given["shifts"] + first - second
        return changes

    sample.assert_unchanged_by(moved)


def check_strain(sample: Sample) -> None:
    """The virial from the gradients for the box and the atoms, against a strain of both."""
    arguments = sample.arguments
    gradients = sample.results
    virial = arguments["coords"].T @ gradients["coords"] + arguments["box"].T @ gradients["box"]
    identity = torch.eye(3, dtype=torch.float64, device=virial.device)

    def energy(strain: Tensor) -> Tensor:
        return sample.energy(**arguments | _mapped(arguments, identity + strain))

    step = 0.1 * STEP  # as far as a Line moves
    strains = step * torch.eye(9).to(identity).reshape(9, 3, 3)
    slopes = torch.stack([energy(each) - energy(-each) for each in strains]) / (2 * step)
    least = 0.1 * (abs(sample.results["energy"].item()) + sample.variation)
    assert_near(virial.flatten(), slopes, sample.slack * DIFFERENCE_TOLERANCE, "virial", least)


def check_flat(sample: Sample) -> None:
    """The sum over a cluster list, against one over a flat list from a brute-force search. There
    each pair is a system of its own, with no box."""
    pairs, shifts = with_neighbors(sample.arguments)["neighbors"]

    def pair_by_pair(**given: Tensor) -> Tensor:
        own = {name: given[name][pairs.flatten()] for name in sample.per_atom}
        vectors = own["coords"][1::2] - own["coords"][::2]
        if sample.has("box"):
            vectors = vectors + shifts.to(vectors) @ given["box"]
        own["coords"] = torch.stack([torch.zeros_like(vectors), vectors], 1).flatten(0, 1)
        offsets = 2 * torch.arange(len(pairs) + 1, device=pairs.device)
        alone = {"box": None, "exclusions": None, "offsets": offsets}
        energies = sample.energy(**given | own | alone)
        return connected(energies.sum(), given)

    expected = evaluate(pair_by_pair, sample.arguments)
    assert_agree(sample.results, expected, sample.slack * EXACT_TOLERANCE, sample.least)
