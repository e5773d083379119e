"""What a file holds of one kind of term."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ....terms import Term
from ..values import Option


@dataclass(frozen=True)
class Kind:
    """`read` gives a term's options. `build` takes the arrays, options and dtype by name.

    With `has_globals`, it also takes `globals`, a GlobalParameters that may be empty. For each of
    `named`, an attribute that has `names` and a parameter for each, it takes a dict of
    nn.Parameters. The term must keep those very objects, since other terms may share them.
    """

    cls: type[Term]
    build: Callable[..., Term]
    read: Callable[[Any], dict[str, Any]]
    options: Mapping[str, Option]
    indices: tuple[str, ...]
    parameters: tuple[str, ...] = ()
    constants: tuple[str, ...] = ()  # real arrays with no gradient
    optional: tuple[str, ...] = ()  # arrays that may be None
    later: tuple[str, ...] = ()  # options that earlier files lack: `build` has their defaults
    has_globals: bool = False
    named: tuple[str, ...] = ()
    derived: tuple[str, ...] = ()  # buffers and modules that the constructor works out again

    @property
    def collections(self) -> tuple[str, ...]:
        return ("globals", *self.named) if self.has_globals else self.named

    @property
    def arrays(self) -> tuple[str, ...]:
        return *self.indices, *self.parameters, *self.constants
