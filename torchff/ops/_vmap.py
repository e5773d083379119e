"""The rules for torch.func.vmap. Slices that differ in geometry become one batch.

Under vmap, a cluster list is one list for all those slices. It is expanded along their axis, which
is how an energy operator tells it from a list for each slice.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ._batches import Layout
from ._derivatives import positions

Rule = Callable[..., tuple[Any, int]]


def over_slices(operator: Any) -> Rule:
    def rule(info: Any, dims: Any, *args: Any) -> tuple[Any, int]:
        def select(arg: Any, dim: Any, index: int) -> Any:
            if isinstance(arg, list) and isinstance(dim, list):
                return [select(*each, index) for each in zip(arg, dim, strict=True)]
            return arg if dim is None else arg.select(dim, index)

        slices = [operator(*select(list(args), list(dims), i)) for i in range(info.batch_size)]
        if not slices:
            raise ValueError(f"vmap over {operator.name()} needs at least one slice, got none")
        if isinstance(slices[0], Tensor):
            return torch.stack(slices), 0
        return [torch.stack(column) for column in zip(*slices, strict=True)], 0

    return rule


class _Merged:
    """The calls of all the slices, as one call on a batch."""

    def __init__(self, layout: Layout, size: int, dims: Sequence[Any], args: Sequence[Any]) -> None:
        self.layout, self.size = layout, size
        self.dims = dict(zip(layout.names, dims, strict=False))
        self.one = [
            arg.select(dim, 0) if isinstance(dim, int) and size else arg
            for arg, dim in zip(args, dims, strict=True)
        ]
        self.given = list(zip(args, dims, strict=True))
        self.shape = layout.energy_shape(self.one)

    def varies(self, *names: str | None) -> bool:
        return any(self.dims.get(str(name)) is not None for name in names)

    def is_possible(self) -> bool:
        fixed = not self.varies(self.layout.rows, "offsets")
        return self.size > 0 and self.varies("coords", "box") and fixed

    def values(self, position: int, tensor: Tensor, dim: int | None) -> Tensor:
        tensor = tensor.expand(self.size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
        if not self.shape:
            return tensor
        if self.layout.is_shared(position, self.one):
            tensor = tensor[:, None].expand(self.size, *self.shape, *tensor.shape[1:])
        return tensor.flatten(0, 1)

    def gradient(self, position: int, merged: Tensor) -> Tensor:
        shape = self.one[position].shape
        if self.shape and self.layout.is_shared(position, self.one):
            return merged.reshape(self.size, *self.shape, *shape).sum(1)
        return merged.reshape(self.size, *shape)

    def arguments(self) -> list[Any]:
        return [self._argument(position, *each) for position, each in enumerate(self.given)]

    def _argument(self, position: int, arg: Any, dim: Any) -> Any:
        name = self.layout.names[position]
        if not isinstance(arg, Tensor) or name == "clusters":
            return self.one[position]
        if self.layout.holds_values(position):
            return self.values(position, arg, dim)
        if name == "previous":  # if it still fitted, the caller would use it without expanding it
            return None
        if self.layout.offsets(self.one) is None:
            return arg
        starts = torch.arange(self.size, device=arg.device) * self.one[0].shape[0]
        if name == "offsets":
            return torch.cat([arg[:1], (starts[:, None] + arg[1:]).flatten()])
        return (starts[:, None, None] + arg).flatten(0, 1)


def energy_rule(operator: Any, layout: Layout, leading: int) -> Rule:
    """`leading` counts the arguments before the energy's own: `wanted`, `varied` and `tangents`."""
    fall_back = over_slices(operator)

    def rule(info: Any, dims: Any, *args: Any) -> tuple[Any, int]:
        merged = _Merged(layout, info.batch_size, dims[leading:], args[leading:])
        if "clusters" in layout.names:
            clusters, dim = merged.given[layout.names.index("clusters")]
            suits = dim is not None and (clusters.stride(dim) == 0 or info.batch_size == 1)
        else:
            suits = layout.offsets(merged.one) is None
        if not (suits and merged.is_possible()):
            return fall_back(info, dims, *args)
        first = list(args[:leading])
        if leading == 3:
            tangent_dims = dims[2] or [None] * len(first[2])
            tangents = zip(positions(first[1]), first[2], tangent_dims, strict=True)
            first[2] = [merged.values(*each) for each in tangents]
        results = operator(*first, *merged.arguments())
        if not leading:
            return results.reshape(merged.size, *merged.shape), 0
        gradients = map(merged.gradient, positions(first[0]), results[1:])
        return [results[0].reshape(merged.size, *merged.shape), *gradients], 0

    return rule


def list_rule(operator: Any) -> Rule:
    layout = Layout(operator)

    def rule(info: Any, dims: Any, *args: Any) -> tuple[Tensor, int]:
        merged = _Merged(layout, info.batch_size, dims, args)
        if not merged.is_possible():
            raise ValueError(
                "vmap over a cluster list must vary coords or box over at least one slice, and"
                " keep exclusions and offsets fixed"
            )
        return operator(*merged.arguments()).expand(info.batch_size, -1), 0

    return rule
