"""A simulation's own neighbor lists."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_PREVIOUS = 5  # among the arguments of the search
_search = torch.ops.torchff.refresh_cluster_list.default._op


class NeighborList:
    """The order of summation depends on where a list was built, so that place is kept too."""

    def __init__(self, coords: Tensor, box: Tensor | None) -> None:
        self.place = [coords] if box is None else [coords, box]
        with torch.inference_mode(False):
            self.origin = [each.clone() for each in self.place]
        self.clusters: Tensor | None = None
        self.search: list[Any] = []
        self.sites: Callable[[Tensor], Tensor] = lambda coords: coords  # where the term acts
        self.readers: list[list[Any]] = []  # the arguments of each call that takes the list

    def refresh(self) -> None:
        self.search[0] = self.sites(self.place[0])
        self.search[_PREVIOUS] = kept = self.clusters
        fresh = _search(*self.search)
        if kept is not None and fresh.is_cuda and fresh.shape == kept.shape:
            kept.copy_(fresh)  # a graph reads it where it is
        elif fresh.numel():
            self._keep(fresh)
            for origin, now in zip(self.origin, self.search, strict=False):
                origin.copy_(now)
        for arguments in self.readers:
            arguments[1] = self.clusters

    def refreshed(self, *_: Any) -> Tensor | None:
        """For a term that has this in place of its `KeptLists`. The step has refreshed it."""
        return self.clusters

    def rebuild_at(self, origin: list[Tensor]) -> None:
        for own, given in zip(self.origin, origin, strict=True):
            own.copy_(given)
        search = [*self.origin, *self.search[len(origin) :]]
        search[_PREVIOUS] = None
        self._keep(_search(*search))

    def _keep(self, clusters: Tensor) -> None:
        with torch.inference_mode(False):  # a GPU's list is overwritten, in whatever mode
            self.clusters = clusters.clone() if clusters.is_cuda else clusters
