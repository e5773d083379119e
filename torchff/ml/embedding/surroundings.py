"""The potential and field of a nonbonded term's charges at the atoms of a region."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ... import ops
from ...terms import Nonbonded
from ...terms.images import to_nearest_images
from ...terms.meshes import Method, choose_method
from .region import Region, among

# The gradient for the moments holds the potential and minus the field. These are its bits.
_OF_PAIRS, _OF_WAVES = 0b1000, 0b100


def vectors_between(start: Tensor, end: Tensor, box: Tensor | None) -> Tensor:
    """To the nearest images."""
    return end - start if box is None else end - start + to_nearest_images(start, end, box, None)


class Surroundings(nn.Module):
    """`term` excludes the region's own pairs, and still holds its charges. So one sum gives the
    potential of the rest and of the region's images, by the very method of the term.

    Points are the model's atoms, and then the link atoms, which have no charge.
    """

    targets: Tensor  # the region's atoms, the link atoms, and the region's sites
    is_target: Tensor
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
        rest = (~region.inside).nonzero()[:, 0]
        all_pairs = torch.cartesian_prod(targets, rest if term.cutoff == math.inf else rest[:0])
        beyond = region.beyond_links()
        tables = {
            "targets": targets,
            "is_target": pad(region.inside, [0, len(caps)], value=True),
            "excluded": excluded,
            "all_pairs": all_pairs[~among(all_pairs, excluded)],
            "restored": exclusions[region.spans_a_link(exclusions)],
            "scaled": scaled[region.spans_a_link(scaled)],
            "beyond": beyond,
            "shares": torch.bincount(beyond[:, 0])[beyond[:, 0]],
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def forward(
        self, coords: Tensor, box: Tensor | None, whole: Tensor, caps: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The potential and minus the field at the targets (T, 4), and the Coulomb energy of the
        term that the module takes over. `whole` holds the targets' positions."""
        box = self.term.own_box(box)
        method = choose_method(self.term.electrostatics, box)
        points, charges = torch.cat([coords, caps]), pad(self.term.charges, [0, len(caps)])
        pairs, shifts = self._near_pairs(points.detach(), box, whole.detach())
        slopes = self._of_pairs(points, box, charges, method, pairs, shifts)
        if method.alpha is not None:
            slopes = slopes + self._of_waves(points, box, charges, method)
        slopes = slopes[self.targets]
        replaced = (charges[self.targets] * slopes[:, 0]).sum(dtype=torch.float64)
        if len(caps):
            slopes = slopes + self._at_boundary(points, box, charges, method)
        if len(self.scaled):
            constant = self.term.coulomb_constant * self.term.coulomb_scale
            replaced = replaced + ops.coulomb_energy(
                points, self.scaled, box, charges, constant, math.inf, False
            )
        return slopes, replaced

    def _near_pairs(
        self, points: Tensor, box: Tensor | None, whole: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """Only the sphere about the region is searched, however large the rest is."""
        if (cutoff := self.term.cutoff) == math.inf:
            return self.all_pairs, None
        box, centre = None if box is None else box.detach(), whole.mean(0)
        reach = 1.001 * ((whole - centre).norm(dim=1).max() + cutoff)
        is_near = vectors_between(centre.expand_as(points), points, box).norm(dim=1) <= reach
        near, places = is_near.nonzero()[:, 0], is_near.cumsum(0) - 1
        excluded = places[self.excluded[is_near[self.excluded].all(1)]]
        pairs, shifts = ops.neighbor_list(points[near], box, cutoff, excluded)
        is_target = self.is_target[near]
        rows = (is_target[pairs[:, 0]] | is_target[pairs[:, 1]]).nonzero()[:, 0]
        return near[pairs[rows]], None if box is None else shifts[rows]

    def _of_pairs(
        self, points: Tensor, box: Tensor | None, charges: Tensor, method: Method, pairs: Tensor,
        shifts: Tensor | None, cutoff: float | None = None,
    ) -> Tensor:  # fmt: skip
        cutoff = self.term.cutoff if cutoff is None else cutoff
        if method.dielectric is None:
            return self._slopes(points, pairs, box, charges, cutoff, method.alpha, None, shifts)
        start, end = points[pairs[:, 0]], points[pairs[:, 1]]
        if shifts is None or box is None:
            vectors = vectors_between(start, end, box)
        else:
            vectors = end - start + (shifts[:, :, None] * box).sum(1)
        # One test of the cutoff serves both parts, which all but cancel there.
        rows = (vectors.detach().norm(dim=1) <= cutoff).nonzero()[:, 0]
        pairs, vectors, shifts = (
            pairs[rows],
            vectors[rows],
            None if shifts is None else shifts[rows],
        )
        slopes = self._slopes(points, pairs, box, charges, math.inf, None, None, shifts)
        curvature = (1 - 1 / method.dielectric) / (2 + 1 / method.dielectric) / cutoff**3
        potential = curvature * (vectors.square().sum(1, keepdim=True) - cutoff**2) - 1 / cutoff
        for here, there, sign in ((0, 1, -2), (1, 0, 2)):
            unit = torch.cat([potential, sign * curvature * vectors], 1)
            strengths = self.term.coulomb_constant * charges[pairs[:, there], None]
            slopes = slopes.index_add(0, pairs[:, here], strengths * unit)
        return slopes

    def _slopes(
        self, points: Tensor, pairs: Tensor, box: Tensor | None, charges: Tensor, cutoff: float,
        alpha: float | None, scales: Tensor | None, shifts: Tensor | None,
    ) -> Tensor:  # fmt: skip
        return torch.ops.torchff.compute_multipole_pair_energy_and_gradients(
            _OF_PAIRS, points, pairs, box, pad(charges[:, None], [0, 3]),
            self.term.coulomb_constant, cutoff, alpha or 0.0, scales, shifts, None,
        )[1]  # fmt: skip

    def _of_waves(
        self, points: Tensor, box: Tensor | None, charges: Tensor, method: Method
    ) -> Tensor:
        shared = _OF_WAVES, points, box, pad(charges[:, None], [0, 3]), method.mesh, method.alpha
        constant = self.term.coulomb_constant
        if method.order == 0:
            waves = torch.ops.torchff.compute_multipole_ewald_energy_and_gradients(
                *shared, constant, None
            )
        else:
            waves = torch.ops.torchff.compute_multipole_pme_energy_and_gradients(
                *shared, method.order, constant, method.max_spacing, False, None
            )
        zeros = points.new_zeros(len(self.excluded))
        return waves[1] + self._slopes(
            points, self.excluded, box, charges, math.inf, method.alpha, zeros, None
        )

    def _at_boundary(
        self, points: Tensor, box: Tensor | None, charges: Tensor, method: Method
    ) -> Tensor:
        """A link's outer atom all but touches the link atom, so its charge moves to the middles
        of its other bonds, doubled, and their far ends get the opposite. That keeps the total
        charge and the dipole, so the change is short-ranged, and its images are left out."""
        outer, far = points[self.beyond[:, 0]], points[self.beyond[:, 1]]
        middles = outer + 0.5 * vectors_between(outer, far, box)
        moved = charges[self.beyond[:, 0]] / self.shares
        sources = len(points) + torch.arange(3 * len(moved), device=points.device)
        pairs = torch.cat([self.restored, torch.cartesian_prod(self.targets, sources)])
        points = torch.cat([points, outer, middles, far])
        charges = torch.cat([charges, -moved, 2 * moved, -moved])
        cutoff = None if method.alpha is None else math.inf
        plain = method._replace(alpha=None)
        return self._of_pairs(points, box, charges, plain, pairs, None, cutoff)[self.targets]
