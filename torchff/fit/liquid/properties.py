"""Properties of a liquid as targets, by reweighting its trajectory."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...connected import connected_labels
from ...md.integrators import BOLTZMANN
from ...md.observables import AMU_PER_NM3
from ...terms.arrays import checked_positive
from ...units import BAR
from ..data.dataset import digest
from ..geometry import bonds_of, constraints_of
from ..targets.base import Comparison, Target, checked_pieces
from ..targets.per_frame import predict
from .ensemble import Ensemble

if TYPE_CHECKING:
    from ..forcefield.molecule import Molecule

_WALL = 10.0  # half the least effective size then costs as much as an error of 7 scales
_BLOCKS = 10
_SAME_VOLUME = 1e-6


class _Average(NamedTuple):
    ensemble: Ensemble
    weights: Tensor
    values: Tensor

    @property
    def mean(self) -> Tensor:
        return self.weights @ self.values

    @property
    def effective_size(self) -> Tensor:
        return 1 / self.weights.square().sum()

    @property
    def variance(self) -> float:
        """Of the mean, from consecutive blocks, since frames are correlated."""
        blocks = (self.weights * (self.values - self.mean)).tensor_split(
            min(_BLOCKS, len(self.values))
        )
        return sum(float(each.sum()) ** 2 for each in blocks) * len(blocks) / (len(blocks) - 1)


class _LiquidTarget(Target):
    """weight · ((estimate − value) / scale)², and a wall where too few frames count."""

    _quantity: ClassVar[str]
    _unit: ClassVar[str]

    def __init__(
        self, liquid: Ensemble, value: float, weight: float, scale: float, min_effective: float,
        name: str | None,
    ) -> None:  # fmt: skip
        if not isinstance(liquid, Ensemble):
            raise ValueError(f"liquid must be an Ensemble, got {liquid!r}")
        if liquid.pressure is None:
            raise ValueError(
                f"the {self._quantity} needs a liquid that was sampled at constant pressure, but"
                f" the ensemble of {liquid.molecule.name} has no pressure"
            )
        self.name = name or (
            f"{self._quantity} of {liquid.molecule.name} at {liquid.temperature:g} K and"
            f" {liquid.pressure:g} bar"
        )
        self.value = checked_positive("value", value)
        self.weight = checked_positive("weight", weight, or_zero=True)
        self.scale = checked_positive("scale", scale)
        self.min_effective = checked_positive("min_effective", min_effective)
        if self.min_effective >= 1:
            raise ValueError(f"min_effective must be a share below 1, got {min_effective}")
        self._ensembles, self._warned_of = [liquid], ""

    def __len__(self) -> int:
        return 1

    def estimate(self) -> Tensor:
        """At the present parameters, for which it can be differentiated once."""
        return self._estimate()[0]

    def loss(self, pieces: Sequence[int]) -> Tensor:
        if not (count := len(checked_pieces(self, pieces))):
            return torch.zeros((), dtype=torch.float64)
        estimate, averages = self._estimate()
        loss = ((estimate - self.value) / self.scale).square()
        for each in averages:
            # Without it, an optimizer would meet any value with one odd frame.
            lack = (self.min_effective * len(each.ensemble) / each.effective_size).log().relu()
            loss = loss + (_WALL * lack).square()
        return count * self.weight * loss

    def compare(self) -> list[Comparison]:
        with torch.no_grad():
            estimate, averages = self._estimate(always_warn=True)
        notes = {"standard error": sum(each.variance for each in averages) ** 0.5}
        for phase, each in zip(["", "gas "], averages, strict=False):
            notes[f"{phase}effective sample size"] = float(each.effective_size)
            notes[f"{phase}frames"] = float(len(each.ensemble))
        predicted, reference = np.array([float(estimate)]), np.array([self.value])
        return [Comparison(self._quantity, self._unit, predicted, reference, notes)]

    def fingerprint(self) -> str:
        options = self._quantity, self.value, self.weight, self.scale, self.min_effective
        return digest([*options, *(each._fingerprint() for each in self._ensembles)])

    def _sample(self) -> str | None:
        sampled = [each._frames.digest for each in self._ensembles if each._recipe is not None]
        return digest(sampled) if sampled else None

    def _first_energies(self) -> list[float]:
        return [each._first_energy for each in self._ensembles if each._recipe is not None]

    @abstractmethod
    def _averages(self) -> tuple[Tensor, list[_Average]]:
        """The property, and the averages that it is made of."""

    def _estimate(self, always_warn: bool = False) -> tuple[Tensor, list[_Average]]:
        estimate, averages = self._averages()
        for each in averages:
            size, frames = float(each.effective_size.detach()), each.ensemble._frames
            is_news = always_warn or frames.digest != self._warned_of
            if size < self.min_effective * len(frames) and is_news:
                self._warned_of = frames.digest
                where = "the present parameters" if always_warn else "parameters that were tried"
                warnings.warn(
                    f"{self.name}: the effective sample size is only {size:.1f} of the"
                    f" {len(frames)} frames of {frames.source} at {where}, so the estimate there is"
                    " unreliable and the fit is held back: resample, and fit again",
                    stacklevel=3,
                )
        return estimate, averages


class Density(_LiquidTarget):
    """⟨M / V⟩. `value` and `scale` are in g/cm³.

    The loss rises steeply where the effective sample size is below `min_effective` of the frames.
    """

    _quantity, _unit = "density", "g/cm³"

    def __init__(
        self, liquid: Ensemble, value: float, *, weight: float = 1.0, scale: float = 0.01,
        min_effective: float = 0.1, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(liquid, value, weight, scale, min_effective, name)
        if len(liquid) and (volumes := liquid._frames.volumes).std() < _SAME_VOLUME * volumes[0]:
            raise ValueError(
                f"{liquid._frames.source}: all frames have the same volume, so they tell nothing of"
                " the density: sample with a barostat"
            )

    def _averages(self) -> tuple[Tensor, list[_Average]]:
        (liquid,) = self._ensembles
        densities = AMU_PER_NM3 * liquid.molecule.mass / liquid._frames.volumes
        average = _Average(liquid, liquid._reweighted()[1], densities)
        return average.mean, [average]


class HeatOfVaporization(_LiquidTarget):
    """⟨U⟩ of the gas + RT − ⟨U + pV⟩ / n of the liquid. `value` and `scale` are in kJ/mol.

    `gas` is an ensemble of one molecule in vacuum, or None if constraints make the molecule rigid.
    The loss rises steeply where the effective sample size is below `min_effective` of the frames.
    """

    _quantity, _unit = "heat of vaporisation", "kJ/mol"

    def __init__(
        self, liquid: Ensemble, gas: Ensemble | None, value: float, *, weight: float = 1.0,
        scale: float = 0.5, min_effective: float = 0.1, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(liquid, value, weight, scale, min_effective, name)
        kinds = _kinds_of_parts(liquid.molecule)
        if len(kinds) > 1:
            raise ValueError(
                f"{self.name}: the liquid must be pure, got {len(kinds)} kinds of molecules"
            )
        (((elements, constraints), self._count),) = kinds.items()
        if gas is None:
            if constraints < max(3 * len(elements) - 6, len(elements) - 1):
                raise ValueError(
                    f"{self.name}: the molecule is flexible, so gas must be an Ensemble of it in"
                    " vacuum; or else add the liquid with the constraints that make it rigid"
                )
            self._rigid = liquid.molecule.fragments()[0]
            return
        if not isinstance(gas, Ensemble) or gas.molecule.box is not None:
            raise ValueError(f"{self.name}: gas must be None or an Ensemble in vacuum")
        if _kinds_of_parts(gas.molecule) != {(elements, constraints): 1}:
            raise ValueError(
                f"{self.name}: {gas.molecule.name} must be one of the liquid's molecules, with"
                f" {len(elements)} atoms of the same elements and {constraints} constraints"
            )
        if abs(gas.temperature - liquid.temperature) > 1e-6 * liquid.temperature:
            raise ValueError(
                f"{self.name}: the gas must be at the liquid's temperature, got {gas.temperature} K"
            )
        self._ensembles.append(gas)

    def _averages(self) -> tuple[Tensor, list[_Average]]:
        liquid, *gases = self._ensembles
        assert liquid.pressure is not None
        energies, weights = liquid._reweighted()
        enthalpies = energies + liquid.pressure * BAR * liquid._frames.volumes
        averages = [_Average(liquid, weights, enthalpies / self._count)]
        if gases:
            energies, weights = gases[0]._reweighted()
            averages.append(_Average(gases[0], weights, energies))
            alone = averages[1].mean
        else:
            atoms, fragment = self._rigid
            coords = liquid._frames.read(0, 1)[0][:, list(atoms)]
            alone = predict(fragment, coords, None).energy[0].cpu().double()
        return alone + BOLTZMANN * liquid.temperature - averages[0].mean, averages


def _kinds_of_parts(molecule: Molecule) -> Counter[tuple[tuple[int, ...], int]]:
    """How many connected parts have each set of elements and number of constraints."""
    numbers = molecule.atomic_numbers
    labels = connected_labels(len(numbers), bonds_of(molecule))
    constraints = Counter(labels[constraints_of(molecule)[0][:, 0]].tolist())
    elements: dict[int, list[int]] = {}
    for label, element in zip(labels.tolist(), numbers, strict=True):
        elements.setdefault(label, []).append(element)
    return Counter((tuple(sorted(own)), constraints[label]) for label, own in elements.items())
