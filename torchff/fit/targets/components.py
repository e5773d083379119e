"""Forces, stress and dipoles as targets."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from ...units import BAR
from ..data.dataset import Dataset, Sample
from .per_frame import FrameTarget, predict_samples

if TYPE_CHECKING:
    pass


class Forces(FrameTarget):
    """The components of the force on each atom. `scale` is in kJ/(mol·nm)."""

    _unit = "kJ/mol/nm"

    def __init__(
        self, data: Dataset, *, weight: float = 1.0, scale: float = 100.0, name: str | None = None
    ) -> None:
        super().__init__(data, "forces", "forces", weight, scale, name)
        self._report_constraints()

    def _predict(self, samples: list[Sample]) -> Tensor:
        forces = predict_samples(samples, forces=True).forces
        assert forces is not None
        return forces


class Stress(FrameTarget):
    """The six components of the stress, without a kinetic part. `scale` is in bar."""

    _unit = "bar"
    _ROWS, _COLUMNS = [0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]

    def __init__(
        self, data: Dataset, *, weight: float = 1.0, scale: float = 1000.0, name: str | None = None
    ) -> None:
        super().__init__(data, "stress", "stress", weight, scale, name)
        self._report_constraints()

    def _predict(self, samples: list[Sample]) -> Tensor:
        stress = predict_samples(samples, stress=True).stress
        assert stress is not None
        return stress[:, self._ROWS, self._COLUMNS] / BAR

    def _reference(self, sample: Sample) -> np.ndarray:
        stress = sample.labels["stress"]
        return (stress + stress.T)[self._ROWS, self._COLUMNS] / (2 * BAR)


class Dipoles(FrameTarget):
    """The components of the total dipole, about the origin. `scale` is in e·nm (about 0.1 D)."""

    _unit = "e nm"

    def __init__(
        self, data: Dataset, *, weight: float = 1.0, scale: float = 0.002, name: str | None = None
    ) -> None:
        super().__init__(data, "dipole", "dipoles", weight, scale, name)

    def _predict(self, samples: list[Sample]) -> Tensor:
        dipole = predict_samples(samples, dipole=True).dipole
        assert dipole is not None
        return dipole
