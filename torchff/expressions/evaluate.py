"""Evaluates a formula on tensors."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from ..reference.geometry import safe_sqrt
from .lowering import MAX_OPERATIONS, TABLE, lower
from .tabulated import TabulatedFunction, interpolate, look_up
from .tree import Call, Name, Node, Number, names, walk

# The operation, the slot of its result, those of its arguments, and a number that it may use.
Step = tuple[str, int, list[int], float]

_WITH_NUMBER = {"+": "shift", "*": "scale", "^": "power"}


class Formula(nn.Module):
    """A parsed formula as a function of tensors, which broadcast. It holds none of its own.

    Each subexpression is evaluated once. It runs in TorchScript and under torch.compile.

    Args:
        root: The formula.
        inputs: The names that it may use, in the order of a call's `values`.
        functions: The tabulated functions, in the order of a call's `tables`.
    """

    inputs: list[str]
    used: list[bool]
    _steps: list[Step]
    _ranges: list[list[tuple[float, float]]]
    _periodic: list[bool]
    _VECTORS: tuple[str, ...] = ()
    __jit_ignored_attributes__ = ("lowered",)

    def __init__(
        self,
        root: Node,
        inputs: Sequence[str],
        functions: Mapping[str, TabulatedFunction] | None = None,
    ) -> None:
        super().__init__()
        functions = functions or {}
        self.inputs = list(inputs)
        check_names(root, self.inputs)
        self.lowered = root = lower(root, functions, self._VECTORS)
        needed = names(root)
        self.used = [name in needed for name in self.inputs]
        self._steps, self._slots, self._result = _schedule(root, self.inputs, list(functions))
        self._ranges = [
            [(float(low), float(high)) for low, high in each.ranges or ()]
            for each in functions.values()
        ]
        self._periodic = [bool(each.periodic) for each in functions.values()]

    def forward(
        self,
        values: list[Tensor],
        tables: list[Tensor] | None = None,
        context: list[Tensor] | None = None,
    ) -> Tensor:
        """The result has the shape of the values that it uses. `values[0]` gives the dtype.

        A table holds a discrete function's values, or the `spline_coefficients` of a continuous
        one. `context` is for the operations of a subclass.
        """
        like = values[0]
        slots = values + [like for _ in range(self._slots - len(values))]
        for operation, target, sources, number in self._steps:
            x = [slots[source] for source in sources]
            if operation == "number":
                result = torch.full((), number, dtype=like.dtype, device=like.device)
            elif operation == "real":
                result = x[0].to(like.dtype)
            elif operation == "table":
                assert tables is not None, "the formula needs its tables"
                result = self._tabulated(int(number), tables, x)
            elif operation.startswith("@"):
                result = self._own_operation(operation, x, context)
            elif len(x) == 1:
                result = _unary(operation, x[0], number)
            elif len(x) == 2:
                result = _binary(operation, x[0], x[1])
            else:
                result = torch.where(x[0], x[1], x[2])
            slots[target] = result
        return slots[self._result]

    def _tabulated(self, which: int, tables: list[Tensor], x: list[Tensor]) -> Tensor:
        if len(self._ranges[which]) == 0:
            return look_up(tables[which], x)
        return interpolate(tables[which], x, self._ranges[which], self._periodic[which])

    def _own_operation(
        self, operation: str, x: list[Tensor], context: list[Tensor] | None
    ) -> Tensor:
        """A subclass may add operations, whose names begin with @."""
        raise ValueError(f"Unknown function {operation}")

    def extra_repr(self) -> str:
        return f"{len(self._steps)} operations"


def check_names(root: Node, known: Sequence[str]) -> None:
    if unknown := [name for name in names(root) if name not in known]:
        listed = ", ".join(name for name in known if " " not in name) or "none"
        raise ValueError(f"Unknown name {unknown[0]!r:.60} in an expression; it has {listed}")


def _schedule(root: Node, inputs: list[str], tables: list[str]) -> tuple[list[Step], int, int]:
    """The steps, the number of slots and that of the result. Reusing a slot frees its tensor."""
    plans = {node: _plan(node, tables) for node in walk(root) if not isinstance(node, Name)}
    if len(plans) > MAX_OPERATIONS:
        raise ValueError(f"The expression needs more than {MAX_OPERATIONS} operations")
    last_reader = {source: node for node, plan in plans.items() for source in plan[1]}
    slots: dict[Node, int] = {Name(name): slot for slot, name in enumerate(inputs)}
    count = len(inputs)
    free: list[int] = []
    steps = []
    for node, (operation, sources, number) in plans.items():
        if node is root or node in last_reader:
            free += [slots[each] for each in dict.fromkeys(sources) if last_reader[each] is node]
            slots[node] = free.pop() if free else count
            count = max(count, slots[node] + 1)
            steps.append((operation, slots[node], [slots[each] for each in sources], number))
    return steps, count, slots[root]


def _plan(node: Node, tables: list[str]) -> tuple[str, tuple[Node, ...], float]:
    match node:
        case Number(value):
            return "number", (), value
        case Call(function, (x, Number(value))) if function in _WITH_NUMBER:
            return _WITH_NUMBER[function], (x,), value
        case Call(function, arguments) if function.startswith(TABLE):
            return "table", arguments, float(tables.index(function.removeprefix(TABLE)))
    assert isinstance(node, Call)
    return node.function, node.arguments, 0.0


def _unary(operation: str, x: Tensor, number: float) -> Tensor:
    if operation == "scale":
        return x * number
    if operation == "shift":
        return x + number
    if operation == "neg":
        return -x
    if operation == "sqrt":
        return safe_sqrt(x)
    if operation == "power":
        if number > 0 and number < 1:  # a root, whose slope at zero counts as zero too
            return torch.where(x == 0, 0.0, torch.where(x == 0, 1.0, x).pow(number))
        return x.pow(number)
    if operation == "exp":
        return x.exp()
    if operation == "log":
        return x.log()
    if operation == "erf":
        return x.erf()
    if operation == "erfc":
        return x.erfc()
    if operation == "floor":
        return x.detach().floor()
    if operation == "ceil":
        return x.detach().ceil()
    return _trigonometric(operation, x)


def _trigonometric(operation: str, x: Tensor) -> Tensor:
    if operation == "sin":
        return x.sin()
    if operation == "cos":
        return x.cos()
    if operation == "tan":
        return x.tan()
    if operation == "asin":
        return x.asin()
    if operation == "acos":
        return x.acos()
    if operation == "atan":
        return x.atan()
    if operation == "sinh":
        return x.sinh()
    if operation == "cosh":
        return x.cosh()
    if operation == "tanh":
        return x.tanh()
    raise ValueError(f"Unknown function {operation}")


def _binary(operation: str, x: Tensor, y: Tensor) -> Tensor:
    if operation == "*":
        return x * y
    if operation == "+":
        return x + y
    if operation == "-":
        return x - y
    if operation == "/":
        return x / y
    if operation == "^":
        return x.pow(y)
    if operation == "if":
        return torch.where(x, y, y.detach())
    if operation == "unless":
        return torch.where(x, y.detach(), y)
    if operation == ">=":
        return x >= y
    if operation == "<":
        return x < y
    if operation == "==":
        return x == y
    if operation == "!=":
        return x != y
    if operation == "atan2":
        origin = (x == 0) & (y == 0)
        return torch.atan2(torch.where(origin, 0.0, x), torch.where(origin, 1.0, y))
    raise ValueError(f"Unknown function {operation}")
