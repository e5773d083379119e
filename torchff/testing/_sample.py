"""An operator with the arguments of one call, and what those arguments are to each other."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import ops
from ..reference import neighbor_list
from ._compare import Arguments, Energy, assert_agree, evaluate, real_names
from ._derivatives import EXACT_TOLERANCE, Line, magnitude
from ._opcheck import overload


def argument_names(operator: Energy) -> list[str]:
    if overload(operator) is None:
        return list(inspect.signature(operator).parameters)
    return [argument.name for argument in overload(operator)._schema.arguments]


def with_clusters(arguments: Arguments) -> Arguments:
    """Puts a cluster list in the place of `exclusions`."""
    rest = dict(arguments)
    exclusions, box = rest.pop("exclusions", None), rest.get("box")
    clusters = ops.cluster_list(
        rest["coords"].detach(),
        None if box is None else box.detach(),
        rest["cutoff"],
        skin=0.07 * rest["cutoff"],
        exclusions=exclusions,
        offsets=rest.get("offsets"),
    )
    return rest | {"clusters": clusters}


def with_neighbors(arguments: Arguments) -> Arguments:
    """Puts the pairs and shifts from a brute-force search in the place of `exclusions`."""
    rest = dict(arguments)
    exclusions = rest.pop("exclusions", None)
    found = neighbor_list(rest["coords"], rest.get("box"), rest["cutoff"], exclusions)
    return rest | {"neighbors": found}


def connected(energy: Tensor, arguments: Arguments) -> Tensor:
    """Makes a derivative that autograd cannot reach a zero, which a check can then measure."""
    nothing = sum((0 * arguments[name]).square().sum() for name in real_names(arguments))
    return energy + torch.as_tensor(nothing).to(energy.dtype)


@dataclass(frozen=True)
class Sample:
    """`arguments` are for one system, in float64. They never hold a cluster list, since a check
    that moves the atoms needs a new one. `reference` takes them as they are."""

    operator: Energy
    arguments: Arguments
    reference: Energy | None = None
    slack: float = 1.0

    @cached_property
    def names(self) -> list[str]:
        return argument_names(self.operator)

    def complete(self, arguments: Arguments) -> Arguments:
        return with_clusters(arguments) if "clusters" in self.names else arguments

    def energy(self, **arguments: Any) -> Tensor:
        return connected(self.operator(**self.complete(arguments)), arguments)

    def has(self, name: str) -> bool:
        return self.arguments.get(name) is not None

    @cached_property
    def results(self) -> dict[str, Tensor]:
        return evaluate(self.energy, self.arguments)

    @cached_property
    def variation(self) -> float:
        """A measure of the energy's parts, whose rounding remains where their sum cancels."""
        return Line(self.energy, self.arguments, np.random.default_rng(0)).variation()

    @cached_property
    def least(self) -> dict[str, float]:
        """For the results that are sums which may cancel. That for the box is one of forces."""
        force = self.results["coords"].abs().max().item() if self.has("coords") else 0.0
        return {"energy": 0.1 * self.variation, "box": force}

    @cached_property
    def line(self) -> Line:
        """In units that make the energy and each argument about 1, because the tolerances of
        gradcheck are absolute."""
        units = {name: magnitude(self.arguments[name]) for name in real_names(self.arguments)}
        unit = abs(self.results["energy"].item()) + self.variation or 1.0

        def energy(**scaled: Tensor) -> Tensor:
            return self.energy(**self.arguments | {n: scaled[n] * units[n] for n in units}) / unit

        scaled = {name: self.arguments[name] / units[name] for name in units}
        return Line(energy, scaled, np.random.default_rng(0), self.slack)

    def assert_unchanged_by(self, change: Callable[[Arguments], Arguments]) -> None:
        """Autograd goes back through `change`, so the gradients must stay as well."""
        changed = evaluate(lambda **given: self.energy(**given | change(given)), self.arguments)
        assert_agree(changed, self.results, self.slack * EXACT_TOLERANCE, self.least)

    @cached_property
    def index_tables(self) -> list[str]:
        return [
            name
            for name, value in self.arguments.items()
            if isinstance(value, Tensor)
            and (value.dtype, value.dim()) == (torch.int64, 2)
            and name != "shifts"
        ]

    @cached_property
    def _row_counts(self) -> set[int]:
        return {len(self.arguments[name]) for name in self.index_tables if name != "exclusions"}

    def _of_length(self, lengths: set[int]) -> list[str]:
        """The arguments that hold values, other than the box and tables of types."""
        return [
            name
            for name, value in self.arguments.items()
            if isinstance(value, Tensor)
            and value.dim() > 0
            and len(value) in lengths
            and name not in ("box", *self.index_tables)
            and not (self.has("atom_types") and name != "coords" and _is_square(value))
        ]

    @cached_property
    def per_atom(self) -> list[str]:
        atoms = len(self.arguments["coords"])
        if atoms in self._row_counts:
            raise ValueError(
                f"the sample has as many rows as atoms ({atoms}), so values for rows cannot be"
                " told from values for atoms: add or remove a row"
            )
        return self._of_length({atoms})

    @cached_property
    def per_row(self) -> list[str]:
        return self._of_length(self._row_counts)


def _is_square(value: Tensor) -> bool:
    return value.is_floating_point() and value.dim() == 2 and value.shape[0] == value.shape[1]
