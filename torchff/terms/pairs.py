"""Terms over all pairs within a cutoff, which keep their own neighbor list."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import ops
from . import arrays
from .arrays import Array
from .base import Term
from .inputs import shape_text
from .lists import KeptLists
from .scripted_lists import new_state, scripted_cluster_list
from .traced_lists import kept_cluster_list

# As a share of the cutoff. A wider skin means fewer searches and more pairs to skip.
DEFAULT_SKIN = 0.14


class PairTerm(Term):
    """Holds the cutoff, the exclusions and the last cluster list. A cutoff of None is infinite."""

    exclusions: Tensor

    def __init__(
        self,
        num_atoms: int,
        cutoff: float | None,
        exclusions: Array,
        skin: float | None,
        periodic: bool | None,
    ) -> None:
        super().__init__(periodic)
        if cutoff is not None and not 0 < cutoff < math.inf:
            raise ValueError(f"cutoff must be a positive number or None, got {cutoff}")
        if cutoff is None and periodic:
            raise ValueError("cutoff must be a number when periodic is true, got None")
        if skin is not None and not 0 <= skin < math.inf:
            raise ValueError(f"skin must be zero or positive, got {skin}")
        self.num_atoms = num_atoms
        self.cutoff = math.inf if cutoff is None else float(cutoff)
        self.skin = DEFAULT_SKIN * (cutoff or 0.0) if skin is None else float(skin)
        exclusions = arrays.indices("exclusions", exclusions, None, 2, limit=num_atoms)
        self.register_buffer("exclusions", arrays.unique_pairs("exclusions", exclusions))
        self._lists = KeptLists()

    def clusters(
        self,
        coords: Tensor,
        box: Tensor | None,
        leading: Tensor | None = None,
        offsets: Tensor | None = None,
    ) -> Tensor:
        """A list that fits, made from the one that the last call left."""
        self._check_size(coords)
        if box is not None and self.cutoff == math.inf:
            raise ValueError(
                f"box must be None, since {self._class_name} has no cutoff, got a box:"
                " give the term a cutoff, or periodic=False to ignore the box"
            )
        if torch.jit.is_scripting():
            return scripted_cluster_list(
                self._script_state, coords, box, self.cutoff, self.skin, self.exclusions, leading,
                offsets,
            )  # fmt: skip
        else:
            return self._kept_clusters(coords, box, leading, offsets)

    def interaction_sites(self, coords: Tensor) -> Tensor:
        """The points between which the term acts, and on which its list is built."""
        return coords

    def _check_size(self, coords: Tensor) -> None:
        if coords.shape[-2] != self.num_atoms:
            frames = "B, " if coords.dim() == 3 else ""
            raise ValueError(
                f"coords must have shape ({frames}{self.num_atoms}, 3), got {shape_text(coords)}"
            )

    def _kept_clusters(
        self, coords: Tensor, box: Tensor | None, leading: Tensor | None, offsets: Tensor | None
    ) -> Tensor:
        if torch.compiler.is_compiling():
            cell = None if box is None else box.detach()
            return kept_cluster_list(
                coords.detach(), cell, self.cutoff, self.skin, self.exclusions, leading, offsets
            )

        def refresh(previous: Tensor | None) -> Tensor:
            return ops.cluster_list(
                coords, box, self.cutoff, self.skin, self.exclusions, previous, leading, offsets
            )

        with torch.inference_mode(False):  # a later call may save the list for backward
            return self._lists.refreshed(coords, refresh)

    def __prepare_scriptable__(self) -> Term:
        self._script_state = new_state()
        return super().__prepare_scriptable__()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Term:
        def places() -> list[tuple[torch.device, torch.dtype]]:
            return [(each.device, each.dtype) for each in (self.exclusions, *self.parameters())]

        before = places()
        super()._apply(fn, recurse)
        if places() != before:
            self._lists.forget()
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_lists": KeptLists()}

    def extra_repr(self) -> str:
        return f"{self.num_atoms} atoms, cutoff={self.cutoff}"
