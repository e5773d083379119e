"""Notices, in microseconds, that modules no longer hold the very objects that they held."""

from collections.abc import Iterable
from operator import getitem, is_
from typing import Any

from torch import Tensor, nn

from .electrostatics import PME, Ewald, ReactionField
from .lists import KeptLists

_HOLDERS = ("_parameters", "_buffers", "_modules")
# `evaluate` runs no hook, and its calls depend on no names, nor on what a script was given.
_UNREAD = {*vars(nn.Module()), "types", "_class_name", "_script_sentinel", "_script_state"}
_UNREAD -= {*_HOLDERS}
# Edits to a tensor need no watching, since it is passed as it is. A list is checked in each call.
_WATCHABLE = (Tensor, nn.Parameter, KeptLists, PME, Ewald, ReactionField)


def holders_of(module: nn.Module) -> list[dict[str, Any]]:
    return [vars(module)[name] for name in _HOLDERS]


def can_be_watched(module: nn.Module) -> bool:
    """Whether it holds nothing that can be edited unseen, such as a list or another module."""
    own = [each for name, each in vars(module).items() if name not in {*_UNREAD, *_HOLDERS}]
    held = [each for holder in holders_of(module) for each in holder.values()]
    return all(_is_fixed(each) or type(each) in _WATCHABLE for each in own + held)


def _is_fixed(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_fixed, value))
    return isinstance(value, int | float | str | None)


class Watch:
    """Over the classes and attributes of `modules`, and over other dictionaries."""

    def __init__(
        self, modules: Iterable[nn.Module], dictionaries: Iterable[dict[str, Any]]
    ) -> None:
        self._modules = list(modules)
        attributes = [vars(each) for each in self._modules]
        others = [*dictionaries, *(each for own in self._modules for each in holders_of(own))]
        places = [(own, key) for own in attributes for key in own if key not in _UNREAD]
        places += [(own, key) for own in others for key in own]
        self._dictionaries = attributes + others
        self._owners = tuple(own for own, _ in places)
        self._keys = tuple(key for _, key in places)
        self._values = tuple(own[key] for own, key in places)
        self._sizes = list(map(len, self._dictionaries))
        self._classes = list(map(type, self._modules))

    def is_current(self) -> bool:
        try:
            return (
                all(map(is_, map(getitem, self._owners, self._keys), self._values))
                and [*map(len, self._dictionaries)] == self._sizes
                and [*map(type, self._modules)] == self._classes
            )
        except KeyError:
            return False
