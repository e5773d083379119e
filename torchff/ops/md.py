"""The operators behind `torchff.Simulation`. They work in place, and have no derivatives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ._rules import load_extension

load_extension("md")


def _below_autograd(operator: Any) -> Callable[..., None]:
    """A step's calls are its serial part, and autograd's fallback would look at each tensor."""
    call = operator.default._op

    def run(*arguments: Any) -> None:
        with torch._C._AutoDispatchBelowAutograd():
            call(*arguments)

    return run


draw_normals = _below_autograd(torch.ops.torchff._draw_normals)
advance_atoms = _below_autograd(torch.ops.torchff._advance_atoms)
