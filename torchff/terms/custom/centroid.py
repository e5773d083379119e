"""A custom term over the centers of groups of atoms."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .. import arrays
from ..arrays import Array
from ..systems import Interactions, Systems
from .base import Functions, Globals, Parameters
from .listed import CustomCompoundBond


class CustomCentroidBond(CustomCompoundBond):
    """As `CustomCompoundBond`, for the weighted centers `g1`, `g2`, … of groups of atoms.

    A center is that of the coordinates as given, so a group must not be split by wrapping.

    Args:
        expression: In OpenMM's language.
        groups: The atoms of each group.
        bonds: A row of indices into `groups` for each interaction. The term holds it as `atoms`.
        weights: For each group, a weight for each of its atoms: their masses, say. None makes
            them equal.
    """

    members: Tensor  # the atoms of one group after another
    member_groups: Tensor
    weights: Tensor
    _label = "g"

    def __init__(
        self,
        expression: str,
        groups: Sequence[Array],
        bonds: Array,
        per_item: Parameters = None,
        *,
        weights: Sequence[Array] | None = None,
        globals: Globals = None,
        functions: Functions = None,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(
            expression, bonds, per_item, globals=globals, functions=functions, periodic=periodic,
            dtype=dtype,
        )  # fmt: skip
        dtype = arrays.choose_dtype(dtype, *self.parameters())
        arrays.indices("bonds", self.atoms, *self.atoms.shape, limit=len(groups))
        weights = [1.0] * len(groups) if weights is None else weights
        if len(weights) != len(groups):
            raise ValueError(f"weights must have {len(groups)} groups, got {len(weights)}")
        members = [arrays.indices(f"group {i}", each, None).cpu() for i, each in enumerate(groups)]
        shares = []
        for i, own in enumerate(members):
            name = f"the weights of group {i}"
            shares.append(arrays.reals_on_cpu(name, weights[i], len(own), dtype=dtype))
            if shares[-1].sum() == 0:
                raise ValueError(f"{name} must not add up to zero")
        sizes = torch.tensor([len(each) for each in members], dtype=torch.int64, device="cpu")
        self.register_buffer("members", torch.cat([sizes[:0], *members]))
        self.register_buffer("member_groups", torch.repeat_interleave(sizes))
        self.register_buffer("weights", torch.cat([sizes[:0].to(dtype), *shares]))
        self.num_groups = len(groups)
        self._note_last_atom()
        arrays.gather_on_device(self)

    def _used_atoms(self) -> Tensor:
        return getattr(self, "members", self.atoms)

    def links(self) -> Tensor:
        """Along each group, and between the first atoms of the groups in a row."""
        along = torch.stack([self.members[:-1], self.members[1:]], 1)
        between = self._leaders(self.members, self.member_groups, super().links())
        return torch.cat([along[self.member_groups.diff() == 0], between])

    def _leaders(self, members: Tensor, member_groups: Tensor, groups: Tensor) -> Tensor:
        return members[torch.searchsorted(member_groups, groups.contiguous())]

    def _parts(
        self, coords: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[list[Tensor]]:
        self._check_last_atom(coords)
        return [[self.atoms, self.members, self.member_groups, self._shares()]]

    def _shares(self) -> Tensor:
        zeros = self.weights.new_zeros(self.num_groups)
        return (
            self.weights / zeros.index_add(0, self.member_groups, self.weights)[self.member_groups]
        )

    def _points(self, coords: Tensor, part: list[Tensor]) -> Tensor:
        _, members, member_groups, shares = part
        weighted = coords.index_select(-2, members) * shares[:, None]
        zeros = coords.new_zeros(list(coords.shape[:-2]) + [self.num_groups, 3])  # noqa: RUF005
        return zeros.index_add(-2, member_groups, weighted)

    def _first_atoms(self, part: list[Tensor]) -> Tensor:
        return self._leaders(part[1], part[2], part[0][:, 0])

    def _interactions(self, systems: Systems) -> Interactions:
        """A row shows the first atom of each of its groups."""
        leaders = self._leaders(self.members, self.member_groups, self.atoms)
        return systems.listed(leaders, self._listed_energies(systems))

    def _atom_energies(self, systems: Systems) -> Tensor:
        """A row's groups share its energy equally, and a group's atoms by their weights."""
        width = self.atoms.shape[1]
        rows = self._listed_energies(systems).repeat_interleave(width, -1) / width
        groups = rows.new_zeros(*rows.shape[:-1], self.num_groups)
        groups = groups.index_add(-1, self.atoms.flatten(), rows)
        shares = groups[..., self.member_groups] * self._shares()
        return shares.new_zeros(systems.coords.shape[:-1]).index_add(-1, self.members, shares)
