"""Neighbor search, in O(N) for any cell or none."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..reference.geometry import symmetric
from ._pair_vectors import measured_list
from ._rules import Reference, load_extension, register_search, register_vmap
from ._vmap import list_rule

load_extension("nblist")


def _unknown_size() -> Any:
    return torch.library.get_ctx().new_dynamic_size()


def _pairs_and_shifts(like: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    count = _unknown_size()
    return like.new_empty(count, 2, dtype=torch.int64), like.new_empty(count, 3, dtype=torch.int64)


def _measured(coords: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    pairs, shifts = _pairs_and_shifts(coords)
    return pairs, shifts, coords.new_empty(shifts.shape), coords.new_empty(shifts.shape[0])


def _pairs_now(
    coords: Tensor,
    box: Tensor | None,
    clusters: Tensor,
    cutoff: float,
    offsets: Tensor | None = None,
    always_shifts: bool = False,
) -> tuple[Tensor, Tensor]:
    pairs, shifts = _pairs_and_shifts(coords)
    if always_shifts:
        return pairs, shifts
    return pairs, shifts.new_empty(0 if box is None else _unknown_size(), 3)


def _refuse_vmap(*_: Any) -> Any:
    raise ValueError(
        "pairs cannot be listed under vmap, since each slice has its own number of them:"
        " pass frames (B, N, 3) instead"
    )


def _count(coords: Tensor, *_: Any) -> Tensor:
    return coords.new_empty(1, dtype=torch.int32)


def _buffer_and_count(
    coords: Tensor, box: Tensor | None, cutoff: float, capacity: int, *_: Any
) -> tuple[Tensor, Tensor]:
    atoms = coords.shape[0]
    rows = capacity if capacity >= 0 else atoms * (atoms + 1) // 2
    return coords.new_empty(rows, 2, dtype=torch.int64), _count(coords)


register_search("build_neighbor_list", _pairs_and_shifts)
register_search("build_measured_neighbor_list", _measured, autograd=measured_list)
register_vmap(torch.ops.torchff.build_measured_neighbor_list.default, _refuse_vmap)
register_search("expand_cluster_list", _pairs_and_shifts)
register_search("pairs_within", _pairs_now)
register_vmap(torch.ops.torchff.pairs_within.default, _refuse_vmap)
register_search(
    "refresh_cluster_list", lambda coords, *_: coords.new_empty(_unknown_size(), dtype=torch.uint8)
)
_refresh = torch.ops.torchff.refresh_cluster_list.default
register_vmap(_refresh, list_rule(_refresh))
for _method in ("nsquared", "cell_list"):
    register_search(f"build_neighbor_list_{_method}", _buffer_and_count)
    register_search(f"build_neighbor_list_{_method}_out", _count, writes=3)


def neighbor_list(
    coords: Tensor,
    box: Tensor | None,
    cutoff: float,
    exclusions: Tensor | None = None,
    periodic: Sequence[bool] = (True, True, True),
    full: bool = False,
) -> tuple[Tensor, Tensor]:
    """All pairs (P, 2) and shifts (P, 3) with |x[j] − x[i] + shift @ box| ≤ cutoff.

    Every image counts, an atom's own too. Each pair appears once, with i ≥ j, or in both
    directions if `full`. `exclusions` (X, 2) removes the nearest image of each of its pairs.
    Lattice vectors that `periodic` turns off are ignored, whatever they hold.
    """
    return torch.ops.torchff.build_neighbor_list(
        coords, box, cutoff, exclusions, list(periodic), full
    )


def cluster_list(
    coords: Tensor,
    box: Tensor | None,
    cutoff: float,
    skin: float = 0.0,
    exclusions: Tensor | None = None,
    previous: Tensor | None = None,
    leading: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """A list for the `*_from_clusters` operators: `previous` if it still fits, or a new one.

    A list is an opaque tensor that is never written to again, so it is safe to share. It fits
    until atoms or the box have moved by `skin`, or the exclusions change. `leading` (N,) marks the
    atoms that have Lennard-Jones parameters; it is a hint for speed and changes no result.

    On CUDA the device decides, so the result is always a new tensor: a copy, or a new list.
    """
    fresh = torch.ops.torchff.refresh_cluster_list(
        coords, box, cutoff, skin, exclusions, previous, leading, offsets
    )
    return previous if previous is not None and fresh.numel() == 0 else fresh


def expand_cluster_list(clusters: Tensor) -> tuple[Tensor, Tensor]:
    """The pairs and shifts that a cluster list holds, with those beyond the cutoff."""
    return torch.ops.torchff.expand_cluster_list(clusters)


def pairs_within(
    coords: Tensor,
    box: Tensor | None,
    clusters: Tensor,
    cutoff: float,
    offsets: Tensor | None = None,
    always_shifts: bool = False,
) -> tuple[Tensor, Tensor]:
    """The pairs (P, 2) of a cluster list that are within the cutoff now, and their shifts (P, 3).

    None is missed, but one may be a rounding error beyond the cutoff. The atoms of frames are
    numbered through, and systems come in order. With shifts, i ≥ j.

    Where only the nearest image can be within the cutoff, the shifts are (0, 3), unless
    `always_shifts`. Then i and j come in either order, and rows with the same i are in runs.
    """
    return torch.ops.torchff.pairs_within(coords, box, clusters, cutoff, offsets, always_shifts)


def on_clusters(pair_reference: Reference) -> Reference:
    """Adapts a pair operator's reference to the arguments of its `_from_clusters` form."""

    def reference(coords: Tensor, neighbors: Any, box: Tensor | None, *rest: Any) -> Tensor:
        *tables, cutoff, atom_types = rest
        pairs, shifts = neighbors
        return pair_reference(
            coords, pairs, box, *map(symmetric, tables), cutoff, atom_types, shifts
        )

    return reference
