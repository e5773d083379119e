"""Which part of each of an operator's arguments belongs to which system of a batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

_INDEX_TABLES = ("pairs", "angles", "torsions", "torsion_pairs", "rows", "exclusions")
_LISTS = ("clusters", "previous")
_ALWAYS_PER_ATOM = ("coords", "charges", "atom_types", "leading")


class Layout:
    """`args` are those of a call, by position. Trailing defaults may be missing.

    Parameters are for rows if the operator has an index table, unless `combines` says that it
    combines the values of atoms. `tables` names the two-dimensional arguments that belong to a
    whole system. Without it, those are all the parameters but charges, if there are atom types.
    `per_atom` and `per_row` override all that: they give an argument's axes outside a batch.
    """

    def __init__(
        self,
        operator: Any,
        combines: bool = False,
        tables: Sequence[str] | None = None,
        per_atom: Mapping[str, int] | None = None,
        per_row: Mapping[str, int] | None = None,
    ) -> None:
        self._per_atom = dict(per_atom or {})
        self._axes = self._per_atom | dict(per_row or {})
        self.names = [argument.name for argument in operator._schema.arguments]
        self.rows = next((name for name in self.names if name in _INDEX_TABLES), None)
        self._combines, self._tables = combines, tables
        self._offsets = self.names.index("offsets")

    def get(self, args: Sequence[Any], name: str) -> Any:
        position = self.names.index(name) if name in self.names else len(args)
        return args[position] if position < len(args) else None

    def offsets(self, args: Sequence[Any]) -> Tensor | None:
        return args[self._offsets] if self._offsets < len(args) else None

    def energy_shape(self, args: Sequence[Any]) -> tuple[int, ...]:
        if (offsets := self.offsets(args)) is not None:
            return (offsets.numel() - 1,)
        return tuple(args[0].shape[:1]) if args[0].dim() == 3 else ()

    def holds_values(self, position: int) -> bool:
        """False for the tensors that describe the batch as a whole."""
        return self.names[position] not in (*_INDEX_TABLES, *_LISTS, "offsets")

    def _is_per_system(self, position: int, args: Sequence[Any]) -> bool:
        """True for the box and for tables of types."""
        name = self.names[position]
        if name in self._axes:
            return False
        if self._tables is not None:
            return name == "box" or name in self._tables
        typed = self.get(args, "atom_types") is not None
        return name == "box" or (typed and name not in (*_ALWAYS_PER_ATOM, "shifts"))

    def is_per_atom(self, position: int) -> bool:
        name = self.names[position]
        if name in self._axes:
            return name in self._per_atom
        return name in _ALWAYS_PER_ATOM or (name != "shifts" and (self._combines or not self.rows))

    def has_batch_axis(self, position: int, args: Sequence[Any]) -> bool:
        """Whether the argument of a batched call may start with an axis for the systems."""
        return self.offsets(args) is None or self._is_per_system(position, args)

    def is_shared(self, position: int, args: Sequence[Any]) -> bool:
        """Whether it may, and does not."""
        name = self.names[position]
        wide = name in ("coords", "shifts") or self._is_per_system(position, args)
        axes = self._axes.get(name, 1 + wide)
        return self.has_batch_axis(position, args) and args[position].dim() == axes

    def _systems(self, position: int, args: Sequence[Any]) -> Tensor:
        """For concatenated systems, that of each atom or row. Bad input stays in range."""
        offsets = args[self._offsets]
        if self.is_per_atom(position):
            atoms = torch.arange(args[position].shape[0], device=offsets.device)
        else:
            atoms = self.get(args, str(self.rows))[:, 0].contiguous()
        return torch.searchsorted(offsets[1:-1].contiguous(), atoms, right=True)

    def spread(self, values: Tensor, position: int, args: Sequence[Any]) -> Tensor:
        """From one value for each system, a tensor that broadcasts with an unshared argument."""
        if not self.has_batch_axis(position, args):
            values = values[self._systems(position, args)]
        return values.reshape(-1, *[1] * (args[position].dim() - 1))

    def total(self, values: Tensor, position: int, args: Sequence[Any]) -> Tensor:
        """The sum for each system, of values that are shaped like an unshared argument."""
        if not (shape := self.energy_shape(args)):
            return values.sum()
        values = values.flatten(1).sum(1) if values.dim() > 1 else values
        if self.has_batch_axis(position, args):
            return values
        return values.new_zeros(shape).index_add(0, self._systems(position, args), values)

    def over_systems(self, reference: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """Gives a reference all arguments but `offsets`, and a list as its pairs and shifts."""

        def energies(*given: Any) -> Tensor:
            expand = torch.ops.torchff.expand_cluster_list
            named = zip(self.names, given, strict=False)
            args = [expand(arg) if name == "clusters" else arg for name, arg in named]
            if not (shape := self.energy_shape(args)):
                return reference(*(arg for i, arg in enumerate(args) if i != self._offsets))
            if not shape[0]:
                reals = (arg for arg in args if torch.is_tensor(arg) and arg.is_floating_point())
                return torch.stack([arg.sum() for arg in reals])[:0]
            return torch.stack([reference(*self._system(args, s)) for s in range(shape[0])])

        return energies

    def _system(self, args: Sequence[Any], system: int) -> list[Any]:
        if (offsets := self.offsets(args)) is not None:
            begin, end = int(offsets[system]), int(offsets[system + 1])
        else:
            begin, end = system * args[0].shape[1], (system + 1) * args[0].shape[1]

        def own(rows: Tensor) -> Tensor:
            return ((rows[:, 0] >= begin) & (rows[:, 0] < end)).nonzero()[:, 0]

        def part(position: int, arg: Any) -> Any:
            name = self.names[position]
            if name == "clusters":
                return arg[0][own(arg[0])] - begin, arg[1][own(arg[0])]
            if not isinstance(arg, Tensor):
                return arg
            if name == self.rows:
                return arg if offsets is None else arg[own(arg)].clamp(min=-1) - begin
            if self.has_batch_axis(position, args):
                return arg if self.is_shared(position, args) else arg[system]
            if name == "frames":  # an axis type, and then atoms or -1
                rows = arg[begin:end]
                return torch.cat([rows[:, :1], (rows[:, 1:] - begin).clamp(min=-1)], 1)
            if self.is_per_atom(position):
                return arg[begin:end]
            return arg[own(self.get(args, str(self.rows)))]

        return [part(*each) for each in enumerate(args) if each[0] != self._offsets]


def batch_offsets(batch: Tensor, systems: int) -> Tensor:
    """The `offsets` (B + 1,) of concatenated systems, from the system (N,) of each atom.

    Where reading `batch` would wait for a GPU, a bad one gives offsets that operators refuse.
    """
    if batch.dim() != 1 or batch.dtype != torch.int64:
        raise ValueError(
            f"batch must be int64 of shape (N,), got {batch.dtype} of shape {list(batch.shape)}"
        )
    batch = batch.contiguous()
    offsets = torch.searchsorted(batch, torch.arange(systems + 1, device=batch.device))
    unsorted = (batch[1:] < batch[:-1]).any()
    if torch.jit.is_scripting() or not batch.is_cpu or torch.compiler.is_compiling():
        return offsets - unsorted.long()
    if bool(unsorted):
        raise ValueError("batch must be sorted, with each system's atoms together, got a fall")
    if len(batch) > 0 and not 0 <= int(batch[0]) <= int(batch[-1]) < systems:
        raise ValueError(
            f"batch must hold systems from 0 to {systems - 1},"
            f" got {int(batch[0])} to {int(batch[-1])}"
        )
    return offsets
