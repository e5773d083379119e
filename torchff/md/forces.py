"""A model, bound to the tensors of a simulation."""

from __future__ import annotations

from torch import Tensor, nn

from ..model import Model
from ..terms import AmoebaVdw, Term
from ..terms.solved import SolvedTerm
from . import kinds
from .atoms import Atoms
from .groups import TermGroup
from .integrators import Integrator
from .neighbors import NeighborList
from .predictor import Predictor
from .snapshot import Snapshot
from .splitting import fast_names
from .stand_ins import fixed_meshes, stand_in_for


class Forces:
    """`atoms.gradient` is that of all the terms. If `integrator` takes inner steps,
    `atoms.fast_gradient` is the share of the fast ones."""

    def __init__(self, model: Model, atoms: Atoms, integrator: Integrator, batched: bool) -> None:
        self._model, self._atoms, self.batched = model, atoms, batched
        self.integrator = integrator  # another counts from the next `follow_model` on
        self._coords, self._gradient = self.shown(atoms.coords), self.shown(atoms.gradient)
        self._box = None if atoms.model_box is None else self.shown(atoms.model_box)
        self.lists: list[NeighborList] = []
        self.predictors: dict[str, Predictor] = {}  # by the names of their terms
        self.binding = 0  # how often the calls were made anew
        self._terms: dict[str, Term] = {}
        self._snapshots: dict[nn.Module, Snapshot] = {}
        self._bind(*self._present_terms())

    def shown(self, values: Tensor) -> Tensor:
        """Without the axis of the replicas, if the user gave none."""
        return values if self.batched else values[0]

    @property
    def conserves_momentum(self) -> bool:
        return all(map(kinds.conserves_momentum, self._terms.values()))

    @property
    def all_built_in(self) -> bool:
        """There is no telling what other terms depend on, or whether they wait for a GPU."""
        return all(map(kinds.is_built_in, self._terms.values()))

    @property
    def suits_a_graph(self) -> bool:
        waits = self.predictors or any(map(kinds.is_generic, self._terms.values()))
        return self.all_built_in and not waits

    def fast_model(self) -> Model:
        """It shares its terms with the whole one."""
        terms = {str(place): self._terms[name] for place, name in enumerate(self._fast_names)}
        return self._model._rebuilt(terms, self._model.masses)

    def follow_model(self) -> bool:
        """Binds again if terms have come, gone or been changed, and says whether they had."""
        terms, fast = self._present_terms()
        is_same = list(terms.items()) == list(self._terms.items()) and fast == self._fast_names
        if is_same and all(each.is_current() for each in self._snapshots.values()):
            return False
        self._bind(terms, fast)
        return True

    def follow_box(self) -> None:
        if any(fixed_meshes(term, self._box) != own for term, own in self._meshes.items()):
            self._bind(self._terms, self._fast_names)

    def update_gradient(self) -> None:
        self._slow.update_gradient()
        if self._fast_names:
            self._fast.update_gradient()
            self._atoms.gradient += self._atoms.fast_gradient

    def update_fast_gradient(self) -> None:
        self._fast.update_gradient()

    def move_on(self, is_inner: bool) -> None:
        """Tells the predictors of a step. The slow terms see only the last of the inner ones."""
        if self.predictors:
            for each in self._fast.predictors if is_inner else self.predictors.values():
                each.move_on()

    def forget_solutions(self) -> None:
        """For atoms that have moved otherwise than by a step."""
        for each in self.predictors.values():
            each.forget()

    def energy(self, with_gradient: bool = False) -> Tensor:
        """(B,), in float64. `with_gradient` updates `atoms.gradient` in the same pass."""
        parts = self._slow.results(with_gradient)
        if self._fast_names:
            parts += self._fast.results(with_gradient)
        if with_gradient:
            self._gradient.zero_()
        total = self._atoms.positions.new_zeros(len(self._atoms.positions))
        for energy, *gradients in parts:
            total += energy
            for gradient in gradients:
                self._gradient += gradient
        if with_gradient:
            self._slow.spread()
        return total

    def _present_terms(self) -> tuple[dict[str, Term], list[str]]:
        terms = kinds.leaves(self._model, self._atoms.sites)
        return terms, fast_names(terms, self.integrator)

    def _bind(self, terms: dict[str, Term], fast: list[str]) -> None:
        atoms = self._atoms
        self.predictors = {
            name: self._predictor_for(name, term)
            for name, term in terms.items()
            if isinstance(term, SolvedTerm)
        }
        # A search checks the list that it is given, so the old ones can be passed on.
        old_lists, self.lists = iter(self.lists), []

        def next_list() -> NeighborList:
            self.lists.append(next(old_lists, None) or NeighborList(self._coords, self._box))
            return self.lists[-1]

        self._slow = TermGroup(atoms, atoms.gradient, self.shown)
        self._fast = TermGroup(atoms, atoms.fast_gradient, self.shown)
        self._meshes = {}
        for name, term in terms.items():
            group, predictor = self._fast if name in fast else self._slow, self.predictors.get(name)
            if kinds.takes_wrapped_molecules(term, self._box is not None):
                self._meshes[term] = meshes = fixed_meshes(term, self._box)
                stand_in = stand_in_for(term, meshes, self._coords)
                if isinstance(stand_in, AmoebaVdw):
                    stand_in._gets_whole_molecules = True
                group.bind(stand_in, predictor, next_list)
            else:
                group.add_call(term, predictor, takes_wrapped=False)
        watched: list[nn.Module] = [term for term in terms.values() if kinds.is_built_in(term)]
        watched += [atoms.sites] if atoms.sites else []
        self._snapshots = {each: Snapshot(each) for each in watched}
        self._terms, self._fast_names = terms, fast
        self.binding += 1

    def _predictor_for(self, name: str, term: Term) -> Predictor:
        """A term that has changed may solve for something else. A change to another keeps it."""
        snapshot = self._snapshots.get(term)
        is_same = self._terms.get(name) is term and (snapshot is None or snapshot.is_current())
        return self.predictors[name] if is_same else Predictor()
