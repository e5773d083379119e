"""Carries a term's cluster list from call to call, and from replay to replay of a CUDA graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

Refresh = Callable[[Tensor | None], Tensor]  # from the previous list, if any, to one that fits


def is_capturing(coords: Tensor) -> bool:
    return coords.is_cuda and torch.cuda.is_current_stream_capturing()


def current_stream(coords: Tensor) -> int:
    return torch.cuda.current_stream(coords.device).cuda_stream if coords.is_cuda else 0


class _Place(NamedTuple):
    device: torch.device
    dtype: torch.dtype


def key_of(coords: Tensor) -> tuple[_Place, int]:
    return _Place(coords.device, coords.dtype), current_stream(coords)


class KeptLists:
    """Outside a graph, a list is replaced and never changed, since others may hold it.

    A replay cannot replace a tensor, so a graph takes over the last list and overwrites it. Graphs
    captured with no ordinary call between them share one, and must not be replayed concurrently.
    """

    def __init__(self) -> None:
        # One for each stream, oldest first: nothing would make a stream wait for another's list.
        self._latest: dict[tuple[_Place, int], Tensor] = {}
        # Never released, since there is no telling when a graph was replayed for the last time.
        self._in_graphs: list[tuple[_Place, Tensor]] = []

    def refreshed(self, coords: Tensor, refresh: Refresh) -> Tensor:
        key = key_of(coords)
        if is_capturing(coords):
            carried = self._hand_over(key[0])
            fresh = refresh(carried)
            carried.copy_(fresh)
            return fresh
        fresh = refresh(self._latest.get(key))
        # What a torch.func transform makes must not outlive it.
        if not torch._C._are_functorch_transforms_active():
            self._latest.pop(key, None)
            self._latest[key] = fresh
        return fresh

    def latest(self, key: tuple[_Place, int]) -> Tensor:
        """Raises KeyError if there is none."""
        return self._latest[key]

    def keep_on_cpu(self, key: tuple[_Place, int], fresh: Tensor) -> None:
        """Takes the result of a search that the caller ran. It is empty if the last list fits."""
        if fresh.numel():
            with torch.inference_mode(False):  # a later call may save the list for backward
                self._latest[key] = fresh.clone() if fresh.is_inference() else fresh

    def forget(self) -> None:
        """Drops the lists that no graph writes to."""
        self._latest.clear()

    def _hand_over(self, place: _Place) -> Tensor:
        # Any stream's list will do, because torch.cuda.graph waits for the device first.
        if keys := [key for key in self._latest if key[0] == place]:
            self._in_graphs.append((place, self._latest.pop(keys[-1])))
        for own, clusters in reversed(self._in_graphs):
            if own == place:
                return clusters
        raise RuntimeError(
            "a CUDA graph cannot size a neighbor list: call the model once before the capture,"
            " with coordinates like those of the replays"
        )
