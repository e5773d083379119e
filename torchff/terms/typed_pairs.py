"""Pair terms whose parameters are tables of atom types."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..reference.dispersion import tang_toennies
from ..reference.geometry import symmetric
from ..reference.slater import slater
from ..reference.vdw import buffered_14_7
from . import arrays
from .arrays import Array
from .near_pairs import from_table, near_pairs
from .pairs import PairTerm
from .systems import Interactions, Systems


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
        dtype, table = arrays.choose_dtype(dtype, *tables.values()), None
        for name, values in tables.items():
            table = arrays.type_table(name, values, table, dtype)
            setattr(self, name, table)
            size = table.shape[-1]
        self.register_buffer(
            "atom_types", arrays.indices("atom_types", atom_types, None, limit=size)
        )
        arrays.gather_on_device(self)

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        box = self.own_box(box)
        clusters = self.clusters(coords, box, None, offsets)
        return self._call(int(gradient), coords, clusters, box, offsets)

    def _call(
        self,
        wanted: int,
        coords: Tensor,
        clusters: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
    ) -> list[Tensor]:
        raise NotImplementedError

    def _pair_energies(self, distance: Tensor, of_pairs: Callable[[Tensor], Tensor]) -> Tensor:
        raise NotImplementedError

    def _interactions(self, systems: Systems) -> Interactions:
        coords, box, offsets = systems = systems._replace(box=self.own_box(systems.box))
        near = near_pairs(systems, self.clusters(coords, box, None, offsets), self.cutoff)

        def of_pairs(table: Tensor) -> Tensor:
            return from_table(symmetric(table), self.atom_types, near.atoms, near.systems)

        return near.with_energies(self._pair_energies(near.distance, of_pairs))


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

    def _call(
        self,
        wanted: int,
        coords: Tensor,
        clusters: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
    ) -> list[Tensor]:
        return torch.ops.torchff.compute_vdw_14_7_energy_from_clusters_and_gradients(
            wanted,
            coords,
            clusters,
            box,
            self.radius,
            self.epsilon,
            self.cutoff,
            self.atom_types,
            None,
            offsets,
        )

    def _pair_energies(self, distance: Tensor, of_pairs: Callable[[Tensor], Tensor]) -> Tensor:
        return buffered_14_7(distance, of_pairs(self.radius), of_pairs(self.epsilon))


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

    def _call(
        self,
        wanted: int,
        coords: Tensor,
        clusters: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
    ) -> list[Tensor]:
        return torch.ops.torchff.compute_tang_tonnies_dispersion_energy_from_clusters_and_gradients(
            wanted, coords, clusters, box, self.c6, self.b, self.cutoff, self.atom_types, offsets
        )

    def _pair_energies(self, distance: Tensor, of_pairs: Callable[[Tensor], Tensor]) -> Tensor:
        return tang_toennies(distance, of_pairs(self.c6), of_pairs(self.b))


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

    def _call(
        self,
        wanted: int,
        coords: Tensor,
        clusters: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
    ) -> list[Tensor]:
        return torch.ops.torchff.compute_slater_energy_from_clusters_and_gradients(
            wanted, coords, clusters, box, self.A, self.B, self.cutoff, self.atom_types, offsets
        )

    def _pair_energies(self, distance: Tensor, of_pairs: Callable[[Tensor], Tensor]) -> Tensor:
        return slater(distance, of_pairs(self.A), of_pairs(self.B))
