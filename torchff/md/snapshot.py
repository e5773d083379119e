"""Notices changes to a module between two calls of a simulation."""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from typing import Any

import torch
from torch import Tensor, nn

# Hooks and the like, and the names of force-field types, change no energy.
_IGNORED = {*vars(nn.Module()), "types"} - {"_parameters", "_buffers", "_modules"}
_PLAIN = int | float | str | None


class Snapshot:
    """Its settings and values, and its submodules'. An optimiser may change them unseen."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._settings, self._objects = _contents(module)
        self._values = [
            (each, each.detach().clone()) for each in self._objects if isinstance(each, Tensor)
        ]

    def is_current(self) -> bool:
        settings, objects = _contents(self._module)
        return (
            settings == self._settings
            and list(map(id, objects)) == list(map(id, self._objects))
            and all(
                (now.dtype, now.device) == (then.dtype, then.device) and torch.equal(now, then)
                for now, then in self._values
            )
        )


def _contents(module: nn.Module) -> tuple[list[Any], list[Any]]:
    """What compares by value, and what by identity."""
    settings: list[Any] = []
    objects: list[Any] = []
    pending: list[Any] = [module]
    seen: dict[int, int] = {}  # a parsed formula shares its parts
    while pending:
        value = pending.pop()
        if isinstance(value, _PLAIN):
            settings.append(value)
        elif id(value) in seen:
            settings.append(seen[id(value)])
        else:
            seen[id(value)] = len(seen)
            if (parts := _parts(value)) is None:
                objects.append(value)
            else:
                settings.append((type(value), len(parts)))
                pending += parts
    return settings, objects


def _parts(value: Any) -> list[Any] | None:
    if isinstance(value, Tensor):
        return None
    if isinstance(value, nn.Module):
        return [each for name, each in vars(value).items() if name not in _IGNORED]
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, tuple | list):
        return list(value)
    return [getattr(value, each.name) for each in fields(value)] if is_dataclass(value) else None
