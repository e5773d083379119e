"""Finds how the tensors of a model follow from the numbers of a force-field file.

A system is built twice, and the second time each number is multiplied by a factor of its own. The
ratio of a model's two values then tells which number it came from. So OpenMM's rules for wildcards,
impropers, patches and units are not repeated here, and any other dependence shows and is refused.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...io.forcefield.source import ForceFieldSource
from ...io.frames import Frame
from ...io.loader import Built, build_system
from ...io.options import Options
from .document import Document, Slot

_SPREAD = 0.01  # of the factors, which are below 1 so that no angle passes π
_ROUNDING = 1e-12


class Link(NamedTuple):
    """An array whose entries are `constant + factor * values[places]`, for the slots' values."""

    places: Tensor
    factor: Tensor
    constant: Tensor

    def __call__(self, values: Tensor) -> Tensor:
        return torch.addcmul(self.constant, self.factor, values[self.places])

    def slots(self) -> set[int]:
        return set(self.places[self.factor != 0].tolist())


class Rule(NamedTuple):
    """A tensor of a model as a function of the slots' values, and the slots that it reads."""

    compute: Callable[[Tensor], Tensor]
    slots: set[int]


class Structure(NamedTuple):
    name: str
    topology: Any
    frame: Frame
    options: Options


class Probe(NamedTuple):
    built: Built
    source: ForceFieldSource


class Prober:
    def __init__(self, document: Document, slots: list[Slot], selected: Collection[Slot]) -> None:
        self.document, self.slots = document, slots
        self.selected = {place for place, slot in enumerate(slots) if slot in selected}
        # OpenMM drops a row whose constant is zero.
        self.plain = np.array([slot.value or slot.kind.scale for slot in slots], dtype=np.float64)
        # Irregular, so that no mean or product of two passes for a third.
        jitter = np.random.default_rng(0).uniform(0.25, 0.75, len(slots))
        self.factors = 1 - _SPREAD * (np.arange(len(slots)) + jitter) / len(slots)
        self._plain = document.forcefield(
            {slot: slot.kind.scale for slot in slots if not slot.value}
        )
        self._marked = self._marking(range(len(slots)))

    def probes(self, structure: Structure) -> tuple[Probe, Probe]:
        """With the files' values in place of all but zeros, and with the factors."""
        plain = self._build(self._plain, structure)
        return plain, self._build(self._marked, structure)

    def with_selected_marked(self, structure: Structure) -> Probe:
        return self._build(self._selected_marked, structure)

    def link(self, plain: Any, marked: Any, what: str) -> Link:
        """From the same array of the two probes."""
        plain, marked = (np.asarray(each, dtype=np.float64) for each in (plain, marked))
        moved = np.abs(marked - plain) > _ROUNDING * np.abs(plain)
        ratios = marked / np.where(plain == 0, np.inf, plain)
        places = np.where(moved, (1 - ratios) / _SPREAD * len(self.slots), 0)
        index = places.clip(0, len(self.slots) - 1).astype(np.int64)
        if (moved & ~(np.abs(ratios - self.factors[index]) < _ROUNDING)).any():
            raise self.refusal(what)
        factor = np.where(moved, plain / self.plain[index], 0)
        arrays = (index, factor, np.where(moved, 0, plain))
        return Link(*(torch.from_numpy(np.asarray(each)) for each in arrays))

    def links(
        self, plain: Mapping[str, Tensor], marked: Mapping[str, Tensor], free: Collection[str]
    ) -> dict[str, Link]:
        """From two states, of which only the tensors named in `free` may differ."""
        found = {}
        for name in dict.fromkeys([*plain, *marked]):
            if name not in plain or name not in marked or plain[name].shape != marked[name].shape:
                raise self.refusal(name)
            if not torch.equal(plain[name], marked[name]):
                if name not in free:
                    raise self.refusal(name)
                found[name] = self.link(plain[name], marked[name], name)
        return found

    def refusal(self, what: str) -> ValueError:
        parameters = ", ".join(dict.fromkeys(slot.kind.parameter for slot in self.slots))
        return ValueError(
            f"{self.document.title}: the model's {what.removeprefix('terms.')} depends on one of"
            f" {parameters} in a way that cannot be trained and written back"
        )

    @cached_property
    def _selected_marked(self) -> Any:
        return self._marking(self.selected)

    def _marking(self, places: Collection[int]) -> Any:
        values, chosen = self.plain.copy(), list(places)
        values[chosen] *= self.factors[chosen]
        return self.document.forcefield(dict(zip(self.slots, values, strict=True)))

    def _build(self, forcefield: Any, structure: Structure) -> Probe:
        name, topology, frame, options = structure
        own = copy.copy(forcefield)  # a source adds its recorder, and any implicit solvent
        own._forces, own._scripts = list(own._forces), list(own._scripts)
        kind = ForceFieldSource if forcefield is self._plain else _Unnamed
        source = kind(
            copy.copy(topology), frame, self.document.names, options.implicit_solvent, own
        )
        return Probe(build_system(source, options, name, torch.float64, "cpu"), source)


class _Unnamed(ForceFieldSource):
    def name_parameters(self, converted: Any) -> None:
        """It would take time, and repeat the first probe's warnings."""
