"""Virtual sites, bound to the tensors of a simulation."""

from __future__ import annotations

from torch import Tensor

from ..ops.sites import place_in_place, spread_in_place
from ..sites import VirtualSites


class BoundSites:
    """Both calls work in place, so a CUDA graph can hold them."""

    def __init__(
        self, sites: VirtualSites, coords: Tensor, box: Tensor | None, gradient: Tensor
    ) -> None:
        shifts = coords.new_zeros(len(coords), len(sites.links), 3)
        shared = sites._arguments(box, coords.dtype)
        self._placing = coords, shifts, *shared
        self._spreading = coords, shifts, gradient, *shared

    def place(self) -> None:
        place_in_place(*self._placing)

    def spread(self) -> None:
        spread_in_place(*self._spreading)
