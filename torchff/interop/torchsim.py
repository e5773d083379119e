"""A model for TorchSim."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ..io.extras import require
from ..terms import Term
from ..units import ANGSTROM, ELECTRONVOLT
from ._hosted import for_wrapped_atoms, is_periodic, sample

if not TYPE_CHECKING:
    require("torch_sim")

from torch_sim.models.interface import ModelInterface


class TorchffModel(ModelInterface):
    """Energy, forces and stress in eV and Å, from a model in kJ/mol and nm.

    Each system of a state is a replica of the model's. With the `batch` that `concatenate` gives,
    the state holds the joined systems instead, in their order.
    """

    batch: Tensor | None

    def __init__(
        self, model: Term, batch: Tensor | None = None, *, compute_stress: bool = False
    ) -> None:
        super().__init__()
        self.model = for_wrapped_atoms(model)
        self.register_buffer("batch", batch)
        self.requires_fixed_batch = batch is not None
        self._device, self._dtype = sample(model).device, sample(model).dtype
        self._compute_forces, self._compute_stress = True, compute_stress

    def forward(self, state: Any, **_: Any) -> dict[str, Tensor]:
        systems = state.n_systems
        coords = state.positions * ANGSTROM
        periodic = is_periodic(state.pbc.flatten().tolist())
        box = state.row_vector_cell * ANGSTROM if periodic else None
        self._check_systems(state.system_idx, systems)
        options: dict[str, Any] = {"batch": self.batch, "systems": systems}
        if self.batch is None:
            coords, options = coords.reshape(systems, -1, 3), {}

        if self._compute_stress and box is not None:
            energy, forces, stress = self.model.energy_forces_and_stress(coords, box, **options)
        else:
            energy, forces = self.model.energy_and_forces(coords, box, **options)
            stress = energy.new_zeros(systems, 3, 3)  # as TorchSim has it for an open system
        found = {"energy": energy, "forces": forces.reshape(-1, 3) * ANGSTROM}
        if self._compute_stress:
            found["stress"] = stress * ANGSTROM**3
        return {name: value / ELECTRONVOLT for name, value in found.items()}

    def _check_systems(self, given: Tensor, systems: int) -> None:
        expected, kind = self.batch, "the systems of batch, in order"
        if expected is None:
            expected = torch.arange(systems, device=given.device)
            expected = expected.repeat_interleave(len(given) // systems)
            kind = "replicas of one system, unless batch is given"
        if not torch.equal(given, expected):
            raise ValueError(
                f"the state must hold {kind}, got systems of {given.bincount().tolist()} atoms"
            )
