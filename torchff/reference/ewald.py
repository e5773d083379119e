"""The plain Ewald sum for point charges."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .geometry import cell_volume, combine, inverse, total


def ewald_energy(
    coords: Tensor,
    box: Tensor,
    charges: Tensor,
    waves: Sequence[int],
    alpha: float,
    coulomb_constant: float = 1.0,
) -> Tensor:
    reciprocal, volume = inverse(box), cell_volume(box)
    axes = [torch.arange(2 * n + 1, device=box.device) - n for n in waves]
    indices = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1).flatten(0, 2).to(box.dtype)
    indices = indices[: len(indices) // 2]  # those before zero, which stand for their opposites too

    turns = combine(coords, reciprocal)
    phases = math.tau * combine(indices, (turns - turns.detach().round()).T)
    power = (charges * phases.cos()).sum(1) ** 2 + (charges * phases.sin()).sum(1) ** 2
    squared = combine(indices, reciprocal.T).square().sum(1)
    half = total(torch.exp(-((math.pi / alpha) ** 2) * squared) / squared * power)

    self_energy = alpha / math.sqrt(math.pi) * total(charges**2)
    background = math.pi / (2 * volume * alpha**2) * total(charges) ** 2
    return coulomb_constant * (half / (math.pi * volume) - self_energy - background)
