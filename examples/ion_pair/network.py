"""A small message-passing potential, with or without long-range electrostatics."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from torchff import ml

ENERGY_SCALE = 100.0  # kJ/mol for an output of one


class Network(nn.Module):
    """Each atom hears from its neighbors, and then gives an energy and a charge."""

    def __init__(self, species: int, cutoff: float, long_range: bool, width: int = 16) -> None:
        super().__init__()
        self.cutoff = cutoff
        self.centers = nn.Parameter(torch.linspace(0, cutoff, width), requires_grad=False)
        self.embedding = nn.Embedding(species, width)
        self.filter = nn.Linear(width, width, bias=False)
        self.readout = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 2))
        self.electrostatics = ml.Electrostatics(accuracy=1e-5) if long_range else None

    def forward(self, coords: Tensor, species: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
        """The energy (B,) of each neutral system, and the charges (N,)."""
        edges = ml.neighbor_list(coords, None, self.cutoff, batch=batch)
        receivers, senders = edges.pairs.unbind(1)
        distances = edges.distances[:, None]
        bells = torch.exp(-(((distances - self.centers) / (2 * self.centers[1])) ** 2))
        envelope = torch.cos(distances * (torch.pi / 2 / self.cutoff)) ** 2

        features = self.embedding(species)
        messages = self.filter(bells * envelope) * features[senders]
        energies, charges = self.readout(features.index_add(0, receivers, messages)).unbind(1)

        sizes = batch.bincount()
        zeros = coords.new_zeros(len(sizes))
        charges = charges - (zeros.index_add(0, batch, charges) / sizes)[batch]
        energy = zeros.index_add(0, batch, ENERGY_SCALE * energies)
        if self.electrostatics is not None:
            energy = energy + self.electrostatics(coords, None, charges, batch=batch)
        return energy, charges
