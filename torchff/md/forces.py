"""A model, bound to the tensors of a simulation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from ..model import Model
from ..terms import Term
from ..terms.pairs import PairTerm
from . import kinds
from .atoms import Atoms
from .recording import fixed_meshes, record, record_search, stand_in_for
from .sites import BoundSites
from .snapshot import Snapshot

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
    """Plain sums of operators run as recorded calls, which add to `atoms.gradient` in place. Other
    terms are called as usual: with coordinates that are not wrapped, if that might matter."""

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
        return all(map(kinds.conserves_momentum, self._terms))

    @property
    def all_built_in(self) -> bool:
        """There is no telling what other terms depend on, or whether they wait for a GPU."""
        return all(map(kinds.is_built_in, self._terms))

    @property
    def suits_a_graph(self) -> bool:
        return self.all_built_in and not any(map(kinds.is_generic, self._terms))

    def follow_model(self) -> bool:
        """Binds again if terms have come, gone or been changed, and says whether they had."""
        if self._terms == self._leaves() and all(each.is_current() for each in self._snapshots):
            return False
        self._bind()
        return True

    def follow_box(self) -> None:
        if self._meshes != [fixed_meshes(term, self._box) for term in self._bound]:
            self._bind()

    def update_gradient(self) -> None:
        with torch._C._AutoDispatchBelowAutograd():
            self._prepare()
            total = self._gradient.zero_()
            for add_gradient, arguments in self._adders:
                add_gradient(total, *arguments)
        for _, gradient in self._called_results(True):
            total += gradient
        if self._sites:
            self._sites.spread()

    def energy(self, with_gradient: bool = False) -> Tensor:
        """(B,), in float64. `with_gradient` updates that in the same pass."""
        with torch._C._AutoDispatchBelowAutograd():
            self._prepare()
            parts = [
                twin(int(with_gradient and arguments[0] is self._coords), *arguments)
                for twin, arguments in self._twins
            ]
        parts += self._called_results(with_gradient)
        if with_gradient:
            self._gradient.zero_()
        total = self._atoms.positions.new_zeros(len(self._atoms.positions))
        for energy, *gradients in parts:
            total += energy
            for gradient in gradients:
                self._gradient += gradient
        if with_gradient and self._sites:
            self._sites.spread()
        return total

    def _prepare(self) -> None:
        if self._sites:
            self._sites.place()
        for each in self.lists:
            each.refresh()

    def _called_results(self, gradient: bool) -> list[list[Tensor]]:
        if not (self._wrapped or self._unwrapped):
            return []
        calls = [(term, self._coords) for term in self._wrapped]
        if self._unwrapped:
            coords = self.shown(self._atoms.unwrapped()).to(self._coords.dtype)
            calls += [(term, coords) for term in self._unwrapped]
        with torch.no_grad():
            parts = [term.evaluate_batch(x, self._box, gradient, None) for term, x in calls]
        return [[each.detach() for each in part] for part in parts]

    def _leaves(self) -> list[Term]:
        return list(kinds.leaves(self._model, self._atoms.sites))

    def _bind(self) -> None:
        terms, atoms, periodic = self._leaves(), self._atoms, self._box is not None
        self._bound = [term for term in terms if kinds.takes_wrapped_molecules(term, periodic)]
        self._unwrapped = [term for term in terms if term not in self._bound]
        self._meshes = [fixed_meshes(term, self._box) for term in self._bound]
        self._wrapped: list[Term] = []
        self._adders: list[tuple[Any, list[Any]]] = []
        self._twins: list[tuple[Any, list[Any]]] = []
        # A search checks the list that it is given, so the old ones can be passed on.
        old_lists, self.lists = iter(self.lists), []
        for term, meshes in zip(self._bound, self._meshes, strict=True):
            self._bind_term(stand_in_for(term, meshes, self._coords), old_lists)
        self._sites = None
        watched: list[nn.Module] = [term for term in terms if kinds.is_built_in(term)]
        if atoms.sites:
            self._sites = BoundSites(atoms.sites, atoms.coords, atoms.model_box, atoms.gradient)
            watched.append(atoms.sites)
        self._terms, self._snapshots = terms, list(map(Snapshot, watched))
        self.binding += 1

    def _bind_term(self, term: Term, old_lists: Iterator[NeighborList]) -> None:
        def list_for(search: list[Any]) -> NeighborList:
            own = next(old_lists, None) or NeighborList(self._coords, self._box)
            own.search, own.readers = search, []
            self.lists.append(own)
            return own

        if not kinds.is_plain_sum(term):
            if isinstance(term, PairTerm):  # its own list would depend on calls from elsewhere
                neighbors = list_for(record_search(term, self._coords, self._box))
                vars(term)["clusters"] = lambda *_, **__: neighbors.clusters
            self._wrapped.append(term)
            return
        search, energies = record(term, self._coords, self._box)
        if search is not None:
            list_for(search).readers = [
                each for _, each in energies if each[1].dtype == torch.uint8
            ]
        for name, arguments in energies:
            self._twins.append((_operator(f"{name}_and_gradients"), arguments))
            if arguments[0] is self._coords and len(arguments[1]):
                self._adders.append((_operator(f"_{name}_add_gradient"), arguments))


def _operator(name: str) -> Any:
    return getattr(torch.ops.torchff, name).default
