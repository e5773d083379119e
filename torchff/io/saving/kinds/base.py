"""What a file holds of one kind of term."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ....terms import Term
from ..values import Option


@dataclass(frozen=True)
class Kind:
    """`read` gives a term's options. `build` takes the arrays, options and dtype by name."""

    cls: type[Term]
    build: Callable[..., Term]
    read: Callable[[Any], dict[str, Any]]
    options: Mapping[str, Option]
    indices: tuple[str, ...]
    parameters: tuple[str, ...] = ()
    constants: tuple[str, ...] = ()  # real arrays with no gradient
    optional: tuple[str, ...] = ()

    @property
    def arrays(self) -> tuple[str, ...]:
        return *self.indices, *self.parameters, *self.constants
