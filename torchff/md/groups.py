"""Terms whose forces are computed together: all of a model's, or its fast or its slow ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..terms import Term
from ..terms.pairs import PairTerm
from ..terms.recording import record, record_search
from ..terms.replay import has_own_kernels
from ..terms.solved import SolvedTerm
from .adders import Adders
from .atoms import Atoms
from .neighbors import NeighborList
from .predictor import Predictor
from .sites import BoundSites


class _Call(NamedTuple):
    term: Term
    takes_wrapped: bool
    predictor: Predictor | None


class TermGroup:
    """Plain sums of operators run as recorded calls, which add to `gradient` in place. Other terms
    are called as usual: with coordinates that are not wrapped, if that might matter."""

    def __init__(self, atoms: Atoms, gradient: Tensor, shown: Callable[[Tensor], Tensor]) -> None:
        self._atoms, self._shown = atoms, shown
        self._coords, self._gradient = shown(atoms.coords), shown(gradient)
        self._box = None if atoms.model_box is None else shown(atoms.model_box)
        self._sites = None
        if atoms.sites:
            self._sites = BoundSites(atoms.sites, atoms.coords, atoms.model_box, gradient)
        self._lists: list[NeighborList] = []
        self._adders = Adders()
        self._twins: list[tuple[Any, list[Any]]] = []
        self._calls: list[_Call] = []
        self.predictors: list[Predictor] = []

    def bind(
        self, stand_in: Term, predictor: Predictor | None, next_list: Callable[[], NeighborList]
    ) -> None:
        """Adds a term that takes wrapped molecules."""

        def list_for(search: list[Any]) -> NeighborList:
            own = next_list()
            assert isinstance(stand_in, PairTerm)
            own.search, own.readers, own.sites = search, [], stand_in.interaction_sites
            self._lists.append(own)
            return own

        if not stand_in._plain_sum:
            if isinstance(stand_in, PairTerm):  # its own list would depend on calls from elsewhere
                vars(stand_in)["_lists"] = list_for(
                    record_search(stand_in, self._coords, self._box)
                )
            self.add_call(stand_in, predictor, takes_wrapped=True)
            return
        search, clusters, energies, *_ = record(stand_in, self._coords, self._box)
        if search is not None:
            list_for(search).readers = [each for *_, each in energies if each[1] is clusters]
        for name, _, arguments in energies:
            self._twins.append((_operator(f"{name}_and_gradients"), arguments))
            if arguments[0] is self._coords and len(arguments[1]):
                self._adders.append(name, arguments, has_own_kernels(stand_in))

    def add_call(self, term: Term, predictor: Predictor | None, takes_wrapped: bool) -> None:
        self._calls.append(_Call(term, takes_wrapped, predictor))
        if predictor:
            self.predictors.append(predictor)

    def update_gradient(self) -> None:
        with torch._C._AutoDispatchBelowAutograd():
            self._prepare()
            total = self._gradient.zero_()
            self._adders.add_to(total)
        for _, gradient in self._called_results(True, Predictor.guess):
            total += gradient
        self.spread()

    def results(self, with_gradient: bool) -> list[list[Tensor]]:
        """Of each call: the energy, and the gradient if there is one. Sites keep their forces."""
        with torch._C._AutoDispatchBelowAutograd():
            self._prepare()
            parts = [
                twin(int(with_gradient and arguments[0] is self._coords), *arguments)
                for twin, arguments in self._twins
            ]
        return parts + self._called_results(with_gradient, Predictor.nearest)

    def spread(self) -> None:
        if self._sites:
            self._sites.spread()

    def _prepare(self) -> None:
        if self._sites:
            self._sites.place()
        for each in self._lists:
            each.refresh()

    def _called_results(
        self, gradient: bool, guess: Callable[[Predictor], Tensor | None]
    ) -> list[list[Tensor]]:
        if not self._calls:
            return []
        parts, unwrapped = [], None
        with torch.inference_mode(False), torch.no_grad():  # a term may use autograd inside
            for term, takes_wrapped, predictor in self._calls:
                if not takes_wrapped and unwrapped is None:
                    unwrapped = self._shown(self._atoms.unwrapped()).to(self._coords.dtype)
                coords = self._coords if takes_wrapped or unwrapped is None else unwrapped
                if predictor and isinstance(term, SolvedTerm):
                    part, found = term.evaluate_from(
                        coords, self._box, gradient, None, guess(predictor)
                    )
                    if gradient:  # an energy alone is a reading or a trial, and leaves no trace
                        predictor.present = found.detach()
                else:
                    part = term.evaluate_batch(coords, self._box, gradient, None)
                parts.append([each.detach() for each in part])
        return parts


def _operator(name: str) -> Any:
    return getattr(torch.ops.torchff, name).default._op  # without a frame of Python's
