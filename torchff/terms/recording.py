"""Finds the operator calls that a built-in term makes, so that they can be repeated directly."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .base import Term
from .pairs import PairTerm

_TWIN = "_and_gradients"
# What these read is fixed by a tensor's shape, dtype and device.
_DESCRIBING = {
    Tensor.__len__, Tensor.dim, Tensor.size, Tensor.shape.__get__, Tensor.dtype.__get__,  # type: ignore[attr-defined]
    Tensor.device.__get__, Tensor.is_cuda.__get__,  # type: ignore[attr-defined]
}  # fmt: skip


class Recorded(NamedTuple):
    name: str
    wanted: int
    arguments: list[Any]


class Recording(NamedTuple):
    search: list[Any] | None  # the arguments of `refresh_cluster_list`
    clusters: Tensor | None  # what stands for its result in `energies`
    energies: list[Recorded]
    described: list[Tensor]  # whose shapes may have decided on the calls
    # Whether the term computed nothing but the sum of the calls' results, from first to last.
    is_bare: bool


def record(stand_in: Term, coords: Tensor, box: Tensor | None) -> Recording:
    """Runs no kernel. The arguments are the very tensors that the term passes. `stand_in` is a copy
    of the term, since it may be left with a list that is none."""
    with torch.no_grad(), _Recorder() as recorder:
        results = stand_in.evaluate_batch(coords, box, True, None)
    is_bare = not recorder.computed and recorder.are_whole_sums(*results)
    return Recording(
        recorder.search, recorder.clusters, recorder.energies, recorder.described, is_bare
    )


def record_search(stand_in: PairTerm, coords: Tensor, box: Tensor | None) -> list[Any]:
    """For a term whose other calls cannot be recorded."""
    with torch.no_grad(), _Recorder() as recorder:
        stand_in.clusters(coords, stand_in.own_box(box))
    assert recorder.search is not None
    return recorder.search


class _Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.search: list[Any] | None = None
        self.clusters: Tensor | None = None
        self.energies: list[Recorded] = []
        self.described: list[Tensor] = []
        self.computed = False
        # For each stand-in for a result: the calls that it sums, and which of their results.
        self._sums: dict[Tensor, list[tuple[int, int]]] = {}

    def are_whole_sums(self, energy: Tensor, gradient: Tensor) -> bool:
        calls = list(enumerate(self.energies))
        return [self._sums.get(energy), self._sums.get(gradient)] == [
            [(place, 0) for place, _ in calls],
            [(place, 1) for place, call in calls if call.wanted],
        ]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        library, _, name = getattr(func, "_qualified_op_name", "").partition("::")
        if library != "torchff":
            result = func(*args, **(kwargs or {}))
            if func in _DESCRIBING:
                self.described.append(args[0])
            elif func is Tensor.add and not kwargs and self._continues_sum(*args):
                self._sums[result] = self._sums[args[0]] + self._sums[args[1]]
            else:
                self.computed = True
            return result
        assert not kwargs
        if name == "refresh_cluster_list":
            self.search, self.clusters = list(args), args[0].new_empty(1, dtype=torch.uint8)
            return self.clusters
        assert name.endswith(_TWIN)
        results = [args[1].new_zeros(()) for _ in range(2)]
        self._sums |= {each: [(len(self.energies), which)] for which, each in enumerate(results)}
        self.energies.append(Recorded(name.removesuffix(_TWIN), args[0], list(args[1:])))
        return results

    def _continues_sum(self, total: Tensor, part: Any) -> bool:
        return total in self._sums and len(self._sums.get(part, ())) == 1
