"""What the kernels of custom terms share: how one is compiled, copied and given its numbers."""

from __future__ import annotations

import functools
import hashlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ....expressions.evaluate import Formula
from ....expressions.lowering import TABLE
from ....expressions.tree import Call, Name, Node, rewrite, walk
from ..base import CustomTerm, Values
from ..geometry import GeometricFormula
from .source import STRUCT, Program

MAX_OPERATIONS = 500  # a compiler's time grows faster than the formula
MAX_NUMBERS = 32  # as in the kit


class NotCompiled(Exception):
    """Its text says why a term stays generic."""


class Operator(NamedTuple):
    twin: Any  # gives the energy and the gradients that are wanted
    devices: tuple[str, ...]


class Kernel:
    """Evaluates a term from its parameters of the moment. It holds no tensor, so terms share it."""

    program: Program
    operator: Operator

    def load(self) -> None:
        self.operator = _operator(self.program)

    def serves(self, term: Any, coords: Tensor) -> bool:
        return coords.device.type in self.operator.devices

    def evaluate(
        self, term: Any, coords: Tensor, box: Tensor | None, gradient: bool,
        offsets: Tensor | None, values: Values,
    ) -> list[Tensor]:  # fmt: skip
        """As `Term.evaluate`, with the box that the term uses."""
        raise NotImplementedError

    def __deepcopy__(self, memo: dict) -> Kernel:
        return self

    def __reduce__(self) -> tuple:
        """A pickle holds the formula, and no code."""
        return _restored, (type(self), {k: v for k, v in vars(self).items() if k != "operator"})


def _restored(cls: type[Kernel], state: dict[str, Any]) -> Kernel | None:
    kernel = cls.__new__(cls)
    vars(kernel).update(state)
    try:
        kernel.load()
    except NotCompiled as reason:
        warn_generic("a term that was pickled with a kernel", reason)
        return None
    return kernel


def warn_generic(title: str, reason: NotCompiled) -> None:
    warnings.warn(f"{title} stays generic, and PyTorch evaluates it: {reason}", stacklevel=2)


def check_size(program: Program) -> Program:
    operations = sum(isinstance(node, Call) for node in walk(program.energy))
    if operations > MAX_OPERATIONS:
        raise NotCompiled(f"it has {operations} operations, and a kernel takes {MAX_OPERATIONS}")
    if (count := len(program.numbers())) > MAX_NUMBERS:
        raise NotCompiled(f"it reads {count} numbers, and a kernel takes {MAX_NUMBERS}")
    return program


@functools.cache
def _operator(program: Program) -> Operator:
    from ....extend import CompileError, loading, toolchain

    if not toolchain.has_compiler():
        raise NotCompiled("there is no C++ compiler")
    source = program.source()
    try:
        extension = loading.load_source(
            source,
            name=f"expression_{hashlib.sha256(source.encode()).hexdigest()[:12]}",
            kind="vectors" if program.links else "pair",
            parameters={f"p{k}": each for k, each in enumerate(program.sources)},
            atoms=program.links + 1 if program.links else None,
            formula=STRUCT,
            reference=reference(program),
        )
    except (CompileError, OSError) as error:
        raise NotCompiled(f"its kernel could not be built: {error}") from error
    twin = getattr(torch.ops.torchff, f"{extension.operator_name}_and_gradients").default
    return Operator(twin, tuple(extension.devices))


def reference(program: Program) -> Callable[..., Tensor]:
    """The energy of each pair or row in plain PyTorch, which gives third derivatives."""
    inputs = [each.name for each in program.inputs() if isinstance(each, Name)]
    formula = GeometricFormula(program.energy, inputs)

    def energies(*values: Tensor) -> Tensor:
        return formula(list(values)).expand_as(values[0][..., 0] if program.links else values[0])

    return energies


def is_table(node: Node) -> bool:
    return isinstance(node, Call) and node.function.startswith(TABLE)


def table_name(node: Node) -> str:
    assert isinstance(node, Call)
    return node.function.removeprefix(TABLE)


class Column:
    """A value for each atom or row that does not depend on the geometry, worked out in PyTorch."""

    def __init__(self, term: CustomTerm, root: Node, own: Sequence[str]) -> None:
        """It may use the variables `own`, and the term's globals and functions."""
        inputs = ["any item", *own, *term.globals.names]
        self._place = inputs.index(root.name) if isinstance(root, Name) else None
        # Lowering brings in calls such as "sqrt", which a table of that name must not capture.
        tables = {f"of {name}": each for name, each in term.functions.definitions().items()}

        def renamed(node: Node) -> Node:
            return Call(f"of {table_name(node)}", node.arguments) if is_table(node) else node

        self._formula = Formula(rewrite(root, renamed), inputs, tables)

    def __call__(self, like: Tensor, own: list[Tensor], values: Values) -> Tensor:
        inputs = [like, *own, *values.shared]
        found = self._formula(inputs, values.tables) if self._place is None else inputs[self._place]
        return found.expand_as(like) if found.dim() == 0 else found
