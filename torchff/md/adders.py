"""The in-place forms of recorded calls, which a step runs one after another."""

from __future__ import annotations

import contextlib
from typing import Any

import torch
from torch import Tensor

from ..ops.programs import ProgramWriter, gradient_adder
from ..terms.replay import is_ordinary


class Adders:
    """The CPU runs them as one program: each trip from Python is serial, and finds cold caches."""

    def __init__(self) -> None:
        self._calls: list[tuple[Any, list[Any]]] = []
        self._writer: ProgramWriter | None = ProgramWriter([])
        self._program: tuple[Any, Tensor, list[Tensor]] | None = None
        # A refresh replaces the second argument of a call that takes a list.
        self._seconds: list[tuple[int, list[Any]]] = []

    def append(self, name: str, arguments: list[Any], suits_a_program: bool) -> None:
        operator = getattr(torch.ops.torchff, f"_{name}_add_gradient").default._op
        self._calls.append((operator, arguments))
        writer, self._writer, self._program = self._writer, None, None
        if writer and suits_a_program and arguments[0].is_cpu:
            with contextlib.suppress(Exception):  # the operators raise for themselves
                writer.add_term([(name, 1, arguments)])
                self._seconds.append((writer.place_of(arguments[1]), arguments))
                self._program = gradient_adder(), writer.words(), writer.tensors
                self._writer = writer

    def add_to(self, total: Tensor) -> None:
        """Call it below autograd."""
        if self._program and is_ordinary(total, None):
            add_gradients, words, tensors = self._program
            for place, arguments in self._seconds:
                tensors[place] = arguments[1]
            add_gradients(total, words, tensors)
        else:
            for add_gradient, arguments in self._calls:
                add_gradient(total, *arguments)
