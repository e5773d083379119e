"""Writes calls of energy operators as a program, which the CPU runs in one call from Python.

csrc/device/programs.h reads it, and describes the words.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor

from ._rules import load_extension

load_extension("device")

_library = torch.library.Library("torchff_direct", "FRAGMENT")
_library.impl("run_program", torch.library.fallthrough_kernel, "Autograd")

_REST_OF_TERM, _FIRST_OF_TERM, _SEARCH = range(3)


class Goal(IntEnum):
    ENERGY = 0  # in float64
    GRADIENT = 1  # and that energy
    FORCES = 2  # and the energy in their dtype


def program_runner() -> Callable[[Tensor, list[Tensor], int], list[Tensor]]:
    """Takes the words, the tensors and a `Goal`. If any list is new, the result of each search
    follows the sums. The results have no graph."""
    return torch.ops.torchff_direct.run_program.default._op


def gradient_adder() -> Callable[[Tensor, Tensor, list[Tensor]], None]:
    """Takes a total, the words and the tensors. It has no rules, so call it below autograd."""
    return torch.ops.torchff_direct.add_gradients.default._op


class ProgramWriter:
    def __init__(self, first_tensors: Sequence[Tensor]) -> None:
        self.tensors = list(first_tensors)
        self._places = {each: place for place, each in enumerate(first_tensors)}
        self._words = bytearray()

    def place_of(self, tensor: Tensor) -> int:
        if tensor not in self._places:
            self._places[tensor] = len(self.tensors)
            self.tensors.append(tensor)
        return self._places[tensor]

    def add_search(self, kept: Tensor, arguments: Sequence[Any]) -> None:
        """`refresh_cluster_list`, whose result takes the place of `kept` if it is a new list."""
        self._add(_SEARCH, self.place_of(kept), "refresh_cluster_list", arguments)

    def add_term(self, calls: Sequence[tuple[str, int, Sequence[Any]]]) -> None:
        """Each call has an operator's name, `wanted`, and its other arguments."""
        for place, (name, wanted, arguments) in enumerate(calls):
            self._add(_REST_OF_TERM if place else _FIRST_OF_TERM, wanted, name, arguments)

    def words(self) -> Tensor:
        return torch.tensor(memoryview(self._words).cast("q").tolist(), dtype=torch.int64)

    def _add(self, step: int, detail: int, name: str, values: Sequence[Any]) -> None:
        text = name.encode()
        self._words += _integers(step, detail, len(text)) + text + bytes(8 - len(text) % 8)
        arguments = getattr(torch.ops.torchff, name).default._schema.arguments
        defaults = [each.default_value for each in arguments[len(values) :]]
        for argument, value in zip(arguments, [*values, *defaults], strict=True):
            self._words += self._encoded(str(argument.type), value)

    def _encoded(self, kind: str, value: Any) -> bytes:
        if kind.startswith("Optional["):
            given = b"" if value is None else self._encoded(kind[len("Optional[") : -1], value)
            return _integers(value is not None) + given
        if kind == "Tensor" and isinstance(value, Tensor):
            return _integers(self.place_of(value))
        if kind == "float" and isinstance(value, int | float):
            return struct.pack("d", value)
        if kind in ("int", "bool") and isinstance(value, int):
            return _integers(value)
        if kind == "List[int]":
            return _integers(len(value), *value)
        raise TypeError(f"a program cannot pass {type(value).__name__} as {kind}")


def _integers(*values: int) -> bytes:
    return struct.pack(f"{len(values)}q", *values)
