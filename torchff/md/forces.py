"""A model, bound to the tensors of a simulation."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..model import Model
from ..terms import PositionRestraints
from .atoms import Atoms
from .recording import Snapshot, is_recordable, leaves, mesh_for, record

_PREVIOUS = 5  # among the arguments of the search
_search = torch.ops.torchff.refresh_cluster_list.default


class NeighborList:
    """The order of summation depends on where a list was built, so that place is kept too."""

    def __init__(self, coords: Tensor, box: Tensor | None) -> None:
        self.place = [coords] if box is None else [coords, box]
        with torch.inference_mode(False):
            self.origin = [each.clone() for each in self.place]
        self.clusters: Tensor | None = None
        self.search: list[Any] = []
        self.readers: list[list[Any]] = []  # the arguments of each call that takes the list

    def refresh(self) -> None:
        self.search[_PREVIOUS] = kept = self.clusters
        fresh = _search(*self.search)
        if kept is not None and fresh.is_cuda and fresh.shape == kept.shape:
            kept.copy_(fresh)  # a graph reads it where it is
        elif fresh.numel():
            self._keep(fresh)
            for origin, now in zip(self.origin, self.place, strict=True):
                origin.copy_(now)
        for arguments in self.readers:
            arguments[1] = self.clusters

    def rebuild_at(self, origin: list[Tensor]) -> None:
        for own, given in zip(self.origin, origin, strict=True):
            own.copy_(given)
        search = [*self.origin, *self.search[len(origin) :]]
        search[_PREVIOUS] = None
        self._keep(_search(*search))

    def _keep(self, clusters: Tensor) -> None:
        with torch.inference_mode(False):  # a GPU's list is overwritten, in whatever mode
            self.clusters = clusters.clone() if clusters.is_cuda else clusters


class Forces:
    """Built-in terms run as recorded operator calls, which add to `atoms.gradient` in place.
    Other terms are called as usual, with coordinates that are not wrapped."""

    def __init__(self, model: Model, atoms: Atoms, batched: bool) -> None:
        self._model, self._atoms, self.batched = model, atoms, batched
        self._coords, self._gradient = self.shown(atoms.coords), self.shown(atoms.gradient)
        self._box = None if atoms.model_box is None else self.shown(atoms.model_box)
        self.lists: list[NeighborList] = []
        self.binding = 0  # how often the calls were made anew
        self._bind()

    def shown(self, values: Tensor) -> Tensor:
        """Without the axis of the replicas, if the user gave none."""
        return values if self.batched else values[0]

    @property
    def conserves_momentum(self) -> bool:
        return not self._others

    @property
    def all_built_in(self) -> bool:
        """There is no telling what other terms depend on, or whether they wait for a GPU."""
        return all(type(term) is PositionRestraints for term in self._others)

    def follow_model(self) -> bool:
        """Binds again if terms have come, gone or been changed, and says whether they had."""
        if self._terms == list(leaves(self._model)) and all(
            each.is_current() for each in self._snapshots
        ):
            return False
        self._bind()
        return True

    def follow_box(self) -> None:
        if self._meshes != [mesh_for(term, self._box) for term in self._recorded]:
            self._bind()

    def update_gradient(self) -> None:
        with torch._C._AutoDispatchBelowAutograd():
            for each in self.lists:
                each.refresh()
            total = self._gradient.zero_()
            for add_gradient, arguments in self._adders:
                add_gradient(total, *arguments)
        for _, gradient in self._other_results(True):
            total += gradient

    def energy(self, with_gradient: bool = False) -> Tensor:
        """(B,), in float64. `with_gradient` updates that in the same pass."""
        with torch._C._AutoDispatchBelowAutograd():
            for each in self.lists:
                each.refresh()
            parts = [
                twin(int(with_gradient and arguments[0] is self._coords), *arguments)
                for twin, arguments in self._twins
            ]
        parts += self._other_results(with_gradient)
        if with_gradient:
            self._gradient.zero_()
        total = self._atoms.positions.new_zeros(len(self._atoms.positions))
        for energy, *gradients in parts:
            total += energy
            for gradient in gradients:
                self._gradient += gradient
        return total

    def _other_results(self, gradient: bool) -> list[list[Tensor]]:
        if not self._others:
            return []
        coords = self.shown(self._atoms.unwrapped()).to(self._coords.dtype)
        with torch.no_grad():
            parts = [
                term.evaluate_batch(coords, self._box, gradient, None) for term in self._others
            ]
        return [[each.detach() for each in part] for part in parts]

    def _bind(self) -> None:
        terms, periodic = list(leaves(self._model)), self._box is not None
        self._recorded = [term for term in terms if is_recordable(term, periodic)]
        self._others = [term for term in terms if not is_recordable(term, periodic)]
        self._meshes = [mesh_for(term, self._box) for term in self._recorded]
        self._adders: list[tuple[Any, list[Any]]] = []
        self._twins: list[tuple[Any, list[Any]]] = []
        # A search checks the list that it is given, so the old ones can be passed on.
        old_lists, self.lists = iter(self.lists), []
        for term, mesh in zip(self._recorded, self._meshes, strict=True):
            search, energies = record(term, self._coords, self._box, mesh)
            if search is not None:
                own = next(old_lists, None) or NeighborList(self._coords, self._box)
                own.search = search
                own.readers = [each for _, each in energies if each[1].dtype == torch.uint8]
                self.lists.append(own)
            for name, arguments in energies:
                self._twins.append((_operator(f"{name}_and_gradients"), arguments))
                if arguments[0] is self._coords and len(arguments[1]):
                    self._adders.append((_operator(f"_{name}_add_gradient"), arguments))
        restraints = [term for term in self._others if type(term) is PositionRestraints]
        self._terms, self._snapshots = terms, list(map(Snapshot, self._recorded + restraints))
        self.binding += 1


def _operator(name: str) -> Any:
    return getattr(torch.ops.torchff, name).default
