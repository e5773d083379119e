"""Virtual sites: where they lie, and what their gradients give their parents.

A site hangs on its first parent, the anchor, and has a link from there to each other parent. The
three columns of `weights` (L, 3) sum its links to the vectors o, a and b. With p its row of
`positions` (S, 3), the site is at (1 + excess)·anchor + o, plus what its kind adds:

- AVERAGE: nothing.
- OUT_OF_PLANE: p_z·(a × b).
- LOCAL_FRAME: p in the orthonormal frame whose x lies along a, and whose z along a × b.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import cross

from .geometry import length

AVERAGE, OUT_OF_PLANE, LOCAL_FRAME = range(3)
# The columns of `table`. A site's level is the longest chain of sites that it is built on.
ATOM, ANCHOR, KIND, FIRST_LINK, END_LINK, LEVEL = range(6)


class Sites(NamedTuple):
    """The arguments that the operators share. `links` (L, 2) holds a row of `table` and a parent.
    `depth` counts the levels. Only the kernels need `groups`."""

    box: Tensor | None
    offsets: Tensor | None
    table: Tensor
    links: Tensor
    groups: Tensor
    weights: Tensor
    positions: Tensor
    excess: Tensor
    depth: int

    def system_of_links(self) -> Tensor:
        assert self.offsets is not None
        return torch.bucketize(self.links[:, 1].contiguous(), self.offsets[1:-1], right=True)


def place_sites(coords: Tensor, shifts: Tensor, sites: Sites) -> Tensor:
    """`shifts` (..., L, 3) counts the lattice vectors that are added to each link."""
    atoms, kind = sites.table[:, ATOM], sites.table[:, KIND, None]
    along_x, along_y, along_z = sites.positions[..., None].unbind(-2)
    for level in range(sites.depth):
        # Only this level's sites are live: the others' rows may still hold anything.
        live = sites.table[:, LEVEL, None] == level
        anchors = coords.index_select(-2, sites.table[:, ANCHOR]).where(live, 0)
        o, a, b = _sums(coords, shifts, sites, live)
        normal = cross(a, b)
        (x, _), (z, _) = _direction(a), _direction(normal)
        local = along_x * x + along_y * cross(z, x) + along_z * z
        added = torch.where(kind == LOCAL_FRAME, local, (kind == OUT_OF_PLANE) * along_z * normal)
        placed = anchors + (sites.excess[:, None] * anchors + o + added)
        coords = _with_rows(coords, atoms, placed.where(live, coords.index_select(-2, atoms)))
    return coords


def spread_sites(
    coords: Tensor, shifts: Tensor, gradient: Tensor, sites: Sites
) -> tuple[Tensor, Tensor]:
    """The gradients for the atoms and for the links. `coords` has the sites in place."""
    atoms, kind = sites.table[:, ATOM], sites.table[:, KIND, None]
    along_x, along_y, along_z = sites.positions[..., None].unbind(-2)
    owners, parents = sites.links.unbind(1)
    _, a, b = _sums(coords, shifts, sites, kind != AVERAGE)
    (x, x_scale), (z, z_scale) = _direction(a), _direction(cross(a, b))
    of_all_links = torch.zeros_like(shifts)
    for level in reversed(range(sites.depth)):
        live = sites.table[:, LEVEL, None] == level
        g = gradient.index_select(-2, atoms).where(live, 0)
        of_x = _across(along_x * g + along_y * cross(g, z), x) * x_scale
        of_z = _across(along_z * g + along_y * cross(x, g), z) * z_scale
        of_normal = torch.where(kind == LOCAL_FRAME, of_z, along_z * g)
        of_a = of_x * (kind == LOCAL_FRAME) + cross(b, of_normal)
        of_sums = torch.stack([g, of_a, cross(of_normal, a)], -2).index_select(-3, owners)
        of_links = (sites.weights[..., None] * of_sums).sum(-2)
        of_anchors = (g + sites.excess[:, None] * g).index_add(-2, owners, -of_links)
        gradient = gradient.index_add(-2, parents, of_links)
        gradient = gradient.index_add(-2, sites.table[:, ANCHOR], of_anchors)
        of_all_links = of_all_links + of_links
    return gradient.index_fill(-2, atoms, 0), of_all_links


def box_gradient(shifts: Tensor, of_links: Tensor, sites: Sites) -> Tensor:
    assert sites.box is not None
    moments = shifts[..., :, None] * of_links[..., None, :]
    if sites.offsets is not None and sites.box.dim() == 3:
        return torch.zeros_like(sites.box).index_add(0, sites.system_of_links(), moments)
    return moments.sum(-3).sum_to_size(sites.box.shape)


def _sums(coords: Tensor, shifts: Tensor, sites: Sites, live: Tensor) -> tuple[Tensor, ...]:
    """o, a and b, which are zero for sites that are not `live`."""
    owners, parents = sites.links.unbind(1)
    anchors = sites.table[:, ANCHOR][owners]
    links = coords.index_select(-2, parents) - coords.index_select(-2, anchors)
    if (box := sites.box) is not None:
        if box.dim() == 3:
            box = box[:, None] if sites.offsets is None else box[sites.system_of_links()]
        links = links + (shifts[..., None] * box).sum(-2)
    terms = sites.weights[..., None] * links.where(live[owners], 0)[..., None, :]
    sums = terms.new_zeros(*terms.shape[:-3], len(sites.table), 3, 3)
    return sums.index_add(-3, owners, terms).unbind(-2)


def _with_rows(values: Tensor, rows: Tensor, new: Tensor) -> Tensor:
    """Not `index_copy`, for which vmap has no rule."""
    return values.index_fill(-2, rows, 0).index_add(-2, rows, new)


def _direction(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Unit vectors and inverse lengths. Both are zero for a zero vector."""
    lengths = length(vectors)[..., None]
    regular = lengths != 0
    lengths = lengths.where(regular, 1)
    return regular * vectors / lengths, regular / lengths


def _across(vectors: Tensor, unit: Tensor) -> Tensor:
    return vectors - unit * (vectors * unit).sum(-1, keepdim=True)
