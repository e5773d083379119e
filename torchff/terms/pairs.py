"""Terms over all pairs within a cutoff, which keep their own neighbor list."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .. import ops
from . import arrays
from .arrays import Array
from .base import Term
from .lists import KeptLists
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

    def clusters(self, coords: Tensor, box: Tensor | None, leading: Tensor | None = None) -> Tensor:
        """A list that fits, made from the one that the last call left."""
        if coords.shape[0] != self.num_atoms:
            raise ValueError(
                f"coords must have shape ({self.num_atoms}, 3), got {tuple(coords.shape)}"
            )
        if box is not None and self.cutoff == math.inf:
            raise ValueError(
                f"box must be None, since {type(self).__name__} has no cutoff, got a box:"
                " give the term a cutoff, or periodic=False to ignore the box"
            )

        if torch.compiler.is_compiling():
            cell = None if box is None else box.detach()
            return kept_cluster_list(
                coords.detach(), cell, self.cutoff, self.skin, self.exclusions, leading
            )

        def refresh(previous: Tensor | None) -> Tensor:
            return ops.cluster_list(
                coords, box, self.cutoff, self.skin, self.exclusions, previous, leading
            )

        with torch.inference_mode(False):  # a later call may save the list for backward
            return self._lists.refreshed(coords, refresh)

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


class TypedPairTerm(PairTerm):
    """A pair term whose parameters are symmetric (T, T) tables that `atom_types` indexes."""

    atom_types: Tensor

    def __init__(
        self,
        atom_types: Array,
        cutoff: float | None,
        exclusions: Array,
        skin: float | None,
        periodic: bool | None,
        dtype: torch.dtype | None,
        **tables: Array,
    ) -> None:
        atom_types = arrays.indices("atom_types", atom_types, None)
        super().__init__(len(atom_types), cutoff, exclusions, skin, periodic)
        dtype, size = arrays.choose_dtype(dtype, *tables.values()), None
        for name, values in tables.items():
            setattr(self, name, arrays.type_table(name, values, size, dtype))
            size = len(getattr(self, name))
        self.register_buffer(
            "atom_types", arrays.indices("atom_types", atom_types, None, limit=size)
        )
        self.to(arrays.choose_device(*self.parameters(), *self.buffers()))

    def _call(
        self, twin: Any, coords: Tensor, box: Tensor | None, gradient: bool, *tables: Tensor
    ) -> list[Tensor]:
        box = self.own_box(box)
        clusters = self.clusters(coords, box)
        return twin(int(gradient), coords, clusters, box, *tables, self.cutoff, self.atom_types)


class Buffered147(TypedPairTerm):
    """ε·(1.07/(ρ + 0.07))⁷·(1.12/(ρ⁷ + 0.12) − 2), with ρ = r/radius."""

    radius: nn.Parameter
    epsilon: nn.Parameter

    def __init__(
        self,
        atom_types: Array,
        radius: Array,
        epsilon: Array,
        *,
        cutoff: float | None = None,
        exclusions: Array = (),
        skin: float | None = None,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(
            atom_types, cutoff, exclusions, skin, periodic, dtype, radius=radius, epsilon=epsilon
        )

    def evaluate(self, coords: Tensor, box: Tensor | None, gradient: bool) -> list[Tensor]:
        twin = torch.ops.torchff.compute_vdw_14_7_energy_from_clusters_and_gradients
        return self._call(twin, coords, box, gradient, self.radius, self.epsilon)


class TangToennies(TypedPairTerm):
    """−c6·f₆(b·r)/r⁶: dispersion with Tang-Toennies damping."""

    c6: nn.Parameter
    b: nn.Parameter

    def __init__(
        self,
        atom_types: Array,
        c6: Array,
        b: Array,
        *,
        cutoff: float | None = None,
        exclusions: Array = (),
        skin: float | None = None,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(atom_types, cutoff, exclusions, skin, periodic, dtype, c6=c6, b=b)

    def evaluate(self, coords: Tensor, box: Tensor | None, gradient: bool) -> list[Tensor]:
        twin = torch.ops.torchff.compute_tang_tonnies_dispersion_energy_from_clusters_and_gradients
        return self._call(twin, coords, box, gradient, self.c6, self.b)


class Slater(TypedPairTerm):
    """A·(1 + u + u²/3)·exp(−u), with u = B·r."""

    A: nn.Parameter
    B: nn.Parameter

    def __init__(
        self,
        atom_types: Array,
        A: Array,
        B: Array,
        *,
        cutoff: float | None = None,
        exclusions: Array = (),
        skin: float | None = None,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(atom_types, cutoff, exclusions, skin, periodic, dtype, A=A, B=B)

    def evaluate(self, coords: Tensor, box: Tensor | None, gradient: bool) -> list[Tensor]:
        twin = torch.ops.torchff.compute_slater_energy_from_clusters_and_gradients
        return self._call(twin, coords, box, gradient, self.A, self.B)
