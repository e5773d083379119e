"""The 12-6-4 potential of ions, whose last term stands for the dipoles that they induce."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..reference.vdw import lennard_jones_12_6_4, switched
from .arrays import Array
from .nonbonded_options import check_options
from .systems import Interactions, Systems
from .tails import share_table, tail_box
from .typed_pairs import TypedPairTerm

_TAIL_TABLES = 0b1110  # bits of `wanted`


class LennardJones1264(TypedPairTerm):
    """c12/r¹² − c6/r⁶ − c4/r⁴, with the switch and the dispersion correction of `Nonbonded`."""

    c12: nn.Parameter
    c6: nn.Parameter
    c4: nn.Parameter

    def __init__(
        self,
        atom_types: Array,
        c12: Array,
        c6: Array,
        c4: Array,
        *,
        cutoff: float | None = None,
        switch_distance: float | None = None,
        dispersion_correction: bool = False,
        exclusions: Array = (),
        skin: float | None = None,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        check_options(cutoff, None, switch_distance, dispersion_correction, periodic)
        periodic = True if dispersion_correction else periodic
        super().__init__(
            atom_types, cutoff, exclusions, skin, periodic, dtype, c12=c12, c6=c6, c4=c4
        )
        self.switch_distance = None if switch_distance is None else float(switch_distance)
        self.dispersion_correction = dispersion_correction

    def _call(
        self,
        wanted: int,
        coords: Tensor,
        clusters: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
    ) -> list[Tensor]:
        total = torch.ops.torchff.compute_lennard_jones_12_6_4_energy_from_clusters_and_gradients(
            wanted, coords, clusters, box, self.c12, self.c6, self.c4, self.cutoff,
            self.atom_types, self.switch_distance, offsets,
        )  # fmt: skip
        if not self.dispersion_correction:
            return total
        tail = self._tail(0, coords, box, [self.c12, self.c6, self.c4], offsets)
        return [total[0] + tail[0]] + total[1:]  # noqa: RUF005, since a script cannot unpack

    def _tail(
        self, wanted: int, coords: Tensor, box: Tensor | None, tables: list[Tensor],
        offsets: Tensor | None,
    ) -> list[Tensor]:  # fmt: skip
        return torch.ops.torchff.compute_lennard_jones_12_6_4_tail_energy_and_gradients(
            wanted, tail_box(coords, box), tables[0], tables[1], tables[2], self.cutoff,
            self.atom_types, self.switch_distance, offsets,
        )  # fmt: skip

    def _pair_energies(self, distance: Tensor, of_pairs: Callable[[Tensor], Tensor]) -> Tensor:
        energies = lennard_jones_12_6_4(distance, *map(of_pairs, (self.c12, self.c6, self.c4)))
        return switched(energies, distance, self.switch_distance, self.cutoff)

    def _interactions(self, systems: Systems) -> dict[str, Interactions]:  # type: ignore[override]
        parts = {"pairs": super()._interactions(systems)}
        if self.dispersion_correction:
            parts["tail"] = systems.collective(self._tail_by_types(systems).sum((-2, -1)))
        return parts

    def _atom_energies(self, systems: Systems) -> Tensor:
        total = systems.split(super()._interactions(systems))
        if not self.dispersion_correction:
            return total
        return total + share_table(systems, self.atom_types, self._tail_by_types(systems))

    def _tail_by_types(self, systems: Systems) -> Tensor:
        """The tail is linear in the tables."""
        coords, box, offsets = systems
        tables = [t.expand(*systems.shape, -1, -1) for t in (self.c12, self.c6, self.c4)]
        _, *slopes = self._tail(_TAIL_TABLES, coords, box, tables, offsets)
        return sum(map(torch.mul, tables[1:], slopes[1:]), tables[0] * slopes[0])
