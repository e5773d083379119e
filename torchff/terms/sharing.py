"""Keeps a parameter that several terms share, such as a λ, one parameter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn


@contextmanager
def kept_shared(module: nn.Module) -> Iterator[None]:
    """`load_state_dict(assign=True)` makes a new parameter for each name. As when it copies, the
    last one that it loads counts here."""
    holders = defaultdict(list)
    for each in module.modules():
        for name, parameter in each.named_parameters(recurse=False, remove_duplicate=False):
            holders[parameter].append((each, name))
    try:
        yield
    finally:
        for old, places in holders.items():
            loaded = [new for each, name in places if (new := getattr(each, name)) is not old]
            for each, name in places if loaded else ():
                setattr(each, name, loaded[-1])
