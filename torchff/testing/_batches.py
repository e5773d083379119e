"""One call on a batch, against a call on each of its systems."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ._compare import Arguments, Energy, assert_agree, assert_near, evaluate, real_names
from ._derivatives import EXACT_TOLERANCE
from ._invariances import renumbered
from ._sample import Sample

_SYSTEMS = 3


@dataclass
class Batch:
    arguments: Arguments
    singles: list[Arguments]  # the arguments of each system
    # For each real argument, what makes its gradient from those of the systems.
    join: dict[str, Callable[..., Any]]


def varied(arguments: Arguments, names: list[str], step: int, jitter: float = 0.004) -> Arguments:
    """Atoms move with the box, so that no two come together."""
    stretched = {name: arguments[name] * (1 + 0.01 * step) for name in names}
    if "coords" in names:
        stretched["coords"] = stretched["coords"] + jitter * (step * arguments["coords"]).sin()
    return arguments | stretched


def system_weights(count: int) -> list[float]:
    """Of both signs, so that a gradient which is scaled for the wrong system shows."""
    return [1.5 + (-1) ** system * (1 + system % 5) for system in range(count)]


def energy_loss(operator: Energy, weights: Tensor | float) -> Energy:
    return lambda **given: (operator(**given) * weights).sum()


def assert_same_as_loop(
    operator: Energy,
    batch: Batch,
    tolerance: float,
    loss: Callable[[Energy, Tensor], Energy] = energy_loss,
    least_energy: float = 0.0,
) -> None:
    """The energies, and the gradients of a loss that gives each system a weight of its own."""
    energies = torch.stack([operator(**each) for each in batch.singles])
    assert_near(operator(**batch.arguments), energies, tolerance, "energy", least_energy)
    weights = energies.new_tensor(system_weights(len(energies)), dtype=torch.float64)
    weighted = zip(weights, batch.singles, strict=True)
    parts = [evaluate(loss(operator, weight), each) for weight, each in weighted]
    expected = {name: join([part[name] for part in parts]) for name, join in batch.join.items()}
    assert_agree(evaluate(loss(operator, weights), batch.arguments), expected, tolerance)


def _batch(sample: Sample, join: dict[str, Callable[..., Any]]) -> Batch:
    """The systems share all the arguments that `join` does not name."""
    reals = real_names(sample.arguments)
    own = [name for name in reals if name in join]
    singles = [varied(sample.arguments, own, step, jitter=0.0) for step in range(_SYSTEMS)]
    joined = {name: join[name]([each[name] for each in singles]) for name in join}
    return Batch(sample.arguments | joined, singles, {n: join.get(n, sum) for n in reals})


def check_batch(sample: Sample) -> None:
    """As frames, and as concatenated systems."""
    boxes = {"box": torch.stack} if sample.has("box") else {}
    frames = _batch(sample, boxes | {"coords": torch.stack})

    joined = _batch(sample, boxes | dict.fromkeys(sample.per_atom + sample.per_row, torch.cat))
    coords = sample.arguments["coords"]
    numbers = torch.arange(_SYSTEMS * len(coords), device=coords.device).reshape(_SYSTEMS, -1)
    joined.arguments["offsets"] = len(coords) * torch.arange(_SYSTEMS + 1, device=coords.device)
    for name in sample.index_tables:
        joined.arguments[name] = torch.cat([renumbered(sample.arguments[name], n) for n in numbers])

    tolerance, least = sample.slack * EXACT_TOLERANCE, sample.least["energy"]
    for batch in (frames, joined):
        assert_same_as_loop(sample.energy, batch, tolerance, least_energy=least)
