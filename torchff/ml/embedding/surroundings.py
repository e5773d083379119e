"""The potential and field of a nonbonded term's charges at the atoms of a region."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ... import ops
from ...reference.geometry import combine
from ...terms import Nonbonded
from ...terms.images import to_nearest_images
from ...terms.meshes import Method, choose_method
from .region import Region, among

# The gradient for the moments holds the potential and minus the field. These are its bits.
_OF_PAIRS, _OF_WAVES = 0b1000, 0b100


def vectors_between(start: Tensor, end: Tensor, box: Tensor | None) -> Tensor:
    """To the nearest images."""
    return end - start if box is None else end - start + to_nearest_images(start, end, box, None)


class Charges(NamedTuple):
    """Point charges. Each sum gives the potential and minus the field at all of them, (N, 4)."""

    points: Tensor
    values: Tensor
    box: Tensor | None
    constant: float

    def select(self, rows: Tensor) -> Charges:
        return self._replace(
            points=self.points.index_select(0, rows), values=self.values.index_select(0, rows)
        )

    def extended(self, points: list[Tensor], values: list[Tensor]) -> Charges:
        return self._replace(
            points=torch.cat([self.points, *points]), values=torch.cat([self.values, *values])
        )

    def over_pairs(
        self, pairs: Tensor, shifts: Tensor | None, cutoff: float, alpha: float | None = None,
        scales: Tensor | None = None,
    ) -> Tensor:  # fmt: skip
        return torch.ops.torchff.compute_multipole_pair_energy_and_gradients(
            _OF_PAIRS, self.points, pairs, self.box, self._moments(), self.constant, cutoff,
            alpha or 0.0, scales, shifts, None,
        )[1]  # fmt: skip

    def in_reaction_field(
        self, pairs: Tensor, shifts: Tensor | None, cutoff: float, dielectric: float
    ) -> Tensor:
        start, end = (self.points.index_select(0, each) for each in pairs.unbind(1))
        if shifts is None or self.box is None:
            vectors = vectors_between(start, end, self.box)
        else:
            vectors = end - start + combine(shifts.to(self.box.dtype), self.box)
        # One test of the cutoff serves both parts, which all but cancel there.
        rows = (vectors.detach().norm(dim=1) <= cutoff).nonzero()[:, 0]
        pairs, vectors = pairs.index_select(0, rows), vectors.index_select(0, rows)
        slopes = self.over_pairs(pairs, None if shifts is None else shifts[rows], math.inf)
        curvature = (1 - 1 / dielectric) / (2 + 1 / dielectric) / cutoff**3
        potential = curvature * (vectors.square().sum(1, keepdim=True) - cutoff**2) - 1 / cutoff
        for here, there, sign in ((0, 1, -2), (1, 0, 2)):
            unit = torch.cat([potential, sign * curvature * vectors], 1)
            strengths = self.constant * self.values.index_select(0, pairs[:, there])
            slopes = slopes.index_add(0, pairs[:, here], strengths[:, None] * unit)
        return slopes

    def over_waves(self, method: Method) -> Tensor:
        shared = _OF_WAVES, self.points, self.box, self._moments(), method.mesh, method.alpha
        if method.order == 0:
            return torch.ops.torchff.compute_multipole_ewald_energy_and_gradients(
                *shared, self.constant, None
            )[1]
        return torch.ops.torchff.compute_multipole_pme_energy_and_gradients(
            *shared, method.order, self.constant, method.max_spacing, False, None
        )[1]

    def _moments(self) -> Tensor:
        return pad(self.values[:, None], [0, 3])


class Surroundings(nn.Module):
    """`term` excludes the region's own pairs, and still holds its charges. So one sum gives the
    potential of the rest and of the region's images, by the very method of the term.

    Points are the model's atoms, and then the link atoms, which have no charge. The tables index
    `listed`, which starts with the targets: the region's atoms, the link atoms and its sites.
    """

    listed: Tensor
    others: Tensor
    excluded: Tensor  # the pairs with a target that do not interact
    all_pairs: Tensor  # those that do, if there is no cutoff
    restored: Tensor  # excluded pairs across a link, which a module must see like any other
    scaled: Tensor  # those of them that the term still counts in part
    beyond: Tensor
    shares: Tensor

    def __init__(self, term: Nonbonded, region: Region) -> None:
        super().__init__()
        self.term = term
        count, exclusions, scaled = term.num_atoms, term.exclusions.cpu(), term.scaled_pairs.cpu()
        caps = torch.arange(count, count + len(region.links), device="cpu")
        targets = torch.cat([region.atoms, caps, region.sites])
        excluded = exclusions[region.inside[exclusions].any(1)]
        excluded = torch.cat([excluded, torch.cartesian_prod(caps, region.members())])
        rest, beyond = (~region.inside).nonzero()[:, 0], region.beyond_links()
        all_pairs = torch.cartesian_prod(targets, rest if term.cutoff == math.inf else rest[:0])
        tables = {
            "excluded": excluded,
            "all_pairs": all_pairs[~among(all_pairs, excluded)],
            "restored": exclusions[region.spans_a_link(exclusions)],
            "scaled": scaled[region.spans_a_link(scaled)],
            "beyond": beyond,
        }
        is_listed = torch.isin(rest, torch.cat(list(tables.values())))
        listed, others = torch.cat([targets, rest[is_listed]]), rest[~is_listed]
        places = torch.cat([listed, others]).argsort()
        tables = {name: places[table] for name, table in tables.items()}
        shares = torch.bincount(beyond[:, 0])[beyond[:, 0]]
        for name, table in {**tables, "listed": listed, "others": others, "shares": shares}.items():
            self.register_buffer(name, table, persistent=False)

    def forward(
        self, coords: Tensor, box: Tensor | None, whole: Tensor, caps: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The potential and minus the field at the targets (T, 4), and the Coulomb energy of the
        term that the module takes over. `whole` holds the targets' positions."""
        term, count = self.term, len(whole)
        box = term.own_box(box)
        method = choose_method(term.electrostatics, box)
        every = Charges(coords, term.charges, box, term.coulomb_constant)
        every = every.extended([caps], [caps.new_zeros(len(caps))])
        listed = every.select(self.listed)
        slopes = self._direct(*self._near_pairs(every, whole.detach()), method)[:count]
        if method.alpha is not None:
            zeros = coords.new_zeros(len(self.excluded))
            waves = every.over_waves(method).index_select(0, self.listed[:count])
            excluded = listed.over_pairs(self.excluded, None, math.inf, method.alpha, zeros)
            slopes = slopes + waves + excluded[:count]
        replaced = (listed.values[:count] * slopes[:, 0]).sum(dtype=torch.float64)
        if len(caps):
            slopes = slopes + self._at_boundary(listed, count, method)[:count]
        if len(self.scaled):
            constant = term.coulomb_constant * term.coulomb_scale
            replaced = replaced + ops.coulomb_energy(
                listed.points, self.scaled, box, listed.values, constant, math.inf, False
            )
        return slopes, replaced

    def _near_pairs(self, every: Charges, whole: Tensor) -> tuple[Charges, Tensor, Tensor | None]:
        """Only the sphere about the region is searched, however large the rest is."""
        if (cutoff := self.term.cutoff) == math.inf:
            return every.select(self.listed), self.all_pairs, None
        box, centre = None if every.box is None else every.box.detach(), whole.mean(0)
        reach = 1.001 * ((whole - centre).norm(dim=1).max() + cutoff)
        others = every.points.detach().index_select(0, self.others)
        is_near = vectors_between(centre.expand_as(others), others, box).norm(dim=1) <= reach
        near = every.select(torch.cat([self.listed, self.others.masked_select(is_near)]))
        pairs, shifts = ops.neighbor_list(near.points.detach(), box, cutoff, self.excluded)
        rows = (pairs[:, 1] < len(whole)).nonzero()[:, 0]  # the second index is the lower
        shifts = shifts.index_select(0, rows)
        return near, pairs.index_select(0, rows), None if box is None else shifts

    def _direct(
        self, charges: Charges, pairs: Tensor, shifts: Tensor | None, method: Method
    ) -> Tensor:
        if method.dielectric is None:
            return charges.over_pairs(pairs, shifts, self.term.cutoff, method.alpha)
        return charges.in_reaction_field(pairs, shifts, self.term.cutoff, method.dielectric)

    def _at_boundary(self, listed: Charges, count: int, method: Method) -> Tensor:
        """A link's outer atom all but touches the link atom, so its charge moves to the middles
        of its other bonds, doubled, and their far ends get the opposite. That keeps the total
        charge and the dipole, so the change is short-ranged, and its images are left out."""
        outer, far = listed.points[self.beyond].unbind(1)
        middles = outer + 0.5 * vectors_between(outer, far, listed.box)
        moved = listed.values[self.beyond[:, 0]] / self.shares
        changed = listed.extended([outer, middles, far], [-moved, 2 * moved, -moved])
        rows = torch.arange(len(changed.points), device=outer.device)
        pairs = torch.cartesian_prod(rows[:count], rows[len(listed.points) :])
        pairs = torch.cat([self.restored, pairs])
        if method.alpha is not None:
            return changed.over_pairs(pairs, None, math.inf)
        return self._direct(changed, pairs, None, method)
