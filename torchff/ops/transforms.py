"""The plain values behind the wrappers of torch.func, which no kernel can read."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch


def outside_transforms() -> Any:
    """A context in which torch.func neither records operators nor wraps their results."""
    return torch._C._DisableFuncTorch()


def plain_slices(args: Sequence[Any]) -> Iterator[list[Any]]:
    """The arguments unwrapped: once, or for each slice of a vmap. Use `outside_transforms`."""
    sizes: dict[int, int] = {}
    unwrapped = [_unwrap(arg, sizes) for arg in args]
    for indices in itertools.product(*map(range, sizes.values())):
        at_level = dict(zip(sizes, indices, strict=True))
        values = []
        for value, batches in unwrapped:
            for level, dim in reversed(batches):
                value = value.select(dim, at_level[level])
            values.append(value)
        yield values


def _unwrap(value: Any, sizes: dict[int, int]) -> tuple[Any, list[tuple[int, int]]]:
    """With the level and dimension of each vmap over it. `sizes` gets the size of each level."""
    batches = []
    while isinstance(value, Tensor) and _functorch.is_functorch_wrapped_tensor(value):
        if _functorch.is_functionaltensor(value):
            torch._sync(value)
        inner = _functorch.get_unwrapped(value)
        if _functorch.is_batchedtensor(value):
            level, dim = _functorch.maybe_get_level(value), _functorch.maybe_get_bdim(value)
            batches.append((level, dim))
            sizes[level] = inner.shape[dim]
        value = inner
    return value, batches
