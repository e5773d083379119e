"""What the converters of OpenMM's forces share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from ...terms import ScaledPairs, Term
from ...terms.global_parameters import GlobalParameters


@dataclass
class Conversion:
    """What a converter may need besides its force."""

    system: Any
    dtype: torch.dtype
    one_four: ScaledPairs | None  # as the force field declares them, if that is known
    is_force_field: bool = False  # so a periodic force is meant to see whole molecules
    _globals: dict[str, nn.Parameter] = field(default_factory=dict)

    def particle_count(self, force: Any, counter: str = "getNumParticles") -> int:
        """That of the system, which a force over all particles must share."""
        atoms, found = self.system.getNumParticles(), getattr(force, counter)()
        if found != atoms:
            raise ValueError(
                f"{type(force).__name__} must hold the system's {atoms} particles, got {found}"
            )
        return atoms

    def global_parameters(self, force: Any) -> GlobalParameters:
        """Those of one force. Forces that use the same name share one parameter."""
        own = {}
        for i in range(force.getNumGlobalParameters()):
            name, default = force.getGlobalParameterName(i), force.getGlobalParameterDefaultValue(i)
            fresh = GlobalParameters({name: default}, self.dtype)[name]
            own[name] = self._globals.setdefault(name, fresh)
            if own[name] != fresh:
                raise ValueError(
                    f"the global parameter {name} must have one default value,"
                    f" got {own[name].item():g} and {default:g}"
                )
        return GlobalParameters(own, self.dtype)


class Converter(NamedTuple):
    name: str  # of the term
    convert: Callable[[Any, Conversion], Term]
    unsupported: Callable[[Any], Iterator[str]] = lambda force: iter(())


class Match(NamedTuple):
    """A custom force whose formula is that of a built-in term."""

    name: str  # of the term
    term: Term


def commonest_first(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first occurs, and each row's index among those.

    As atom types, the kernels read the low ones fastest.
    """
    _, first, index, counts = np.unique(
        rows, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    order = np.argsort(-counts, kind="stable")
    return first[order], order.argsort()[index.reshape(-1)]
