"""Repeats the operator calls of a model's terms on the CPU, with none of the terms' Python.

A replay passes the terms' own tensors, so it reads their values afresh. All else that decided on
the calls is compared each time. In any doubt, and on any error, it stands aside: the terms are
then called as usual, and give the same bits or raise the error.
"""

import contextlib
import copy
from itertools import takewhile
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from ..ops._rules import is_transformed
from ..ops.programs import Goal, ProgramWriter, program_runner
from .base import Term
from .electrostatics import PME
from .lists import KeptLists, key_of
from .meshes import fit_mesh
from .recording import Recording, record
from .watch import Watch, can_be_watched, holders_of

if TYPE_CHECKING:
    from ..model import Model

# Recording takes as long as several calls. So a model that keeps changing loses little by it.
CALLS_BEFORE_RECORDING = 16

_shape_of = attrgetter("shape")
_FORCES = int(Goal.FORCES)


def is_ordinary(coords: Any, box: Any) -> bool:
    """Whether these are plain tensors on the CPU, and nothing traces or watches the operators."""
    return not (
        torch.compiler.is_compiling()
        or type(coords) is not Tensor
        or not (box is None or type(box) is Tensor)
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._len_torch_dispatch_stack()
        or is_transformed()
        or torch._C._is_tracing()
        or torch._C._is_any_autocast_enabled()
        or torch.autograd._profiler_enabled()
        or not coords.is_cpu
    )


class Replayer:
    """One model's. Threads may share it, since a replay is replaced and never changed."""

    def __init__(self) -> None:
        self._replay: _Replay | None = None
        self._misses = 0

    def energy_and_forces(
        self, model: "Model", coords: Tensor, box: Tensor | None
    ) -> list[Tensor] | None:
        replay = self._replay
        if replay is not None and replay.is_whole and replay.fits(model, coords, box):
            return replay.run(coords, box, _FORCES)
        return None

    def first_terms(
        self, model: "Model", coords: Tensor, box: Tensor | None, gradient: bool
    ) -> tuple[list[list[Tensor]], int]:
        """Their sum, as one result of `evaluate` or none, and how many they are."""
        replay = self._replay
        if replay is None or not replay.fits(model, coords, box):
            self._misses += 1
            if self._misses >= CALLS_BEFORE_RECORDING:
                self._replay, self._misses = None, 0
                with contextlib.suppress(Exception):  # the terms raise for themselves
                    self._replay = _Replay(model, coords, box)
        elif replay.count:
            total = replay.run(coords, box, Goal.GRADIENT if gradient else Goal.ENERGY)
            if total is not None:
                return [total], replay.count
        return [], 0


class _Search(NamedTuple):
    lists: KeptLists
    key: Any
    place: int  # of the list, among the program's tensors


class _Replay:
    """Of as many of the first terms as are bare sums of operators: the order of a sum decides its
    bits. It does not hold the model, which it would keep from being freed."""

    def __init__(self, model: "Model", coords: Tensor, box: Tensor | None) -> None:
        model._checked_offsets(coords, box, None, None)
        self._inputs = _described(coords, box)
        self._modules, self._terms = model._modules, model.terms._modules
        self._names, self._attributes = list(self._terms), len(vars(model))
        terms: list[Any] = list(takewhile(_can_be_recorded, model.terms.values()))
        self._watch = Watch(terms, [*holders_of(model), self._terms])
        self._searches: list[_Search] = []
        self._meshes: list[tuple[PME, PME]] = []  # as a term has it, and as it fits the box

        # New objects, in case the caller's are among the terms' own too.
        coords, box = coords.detach(), None if box is None else box.detach()
        given = [coords] if box is None else [coords, box]
        writer, sized = ProgramWriter(given), set() if model.masses is None else {model.masses}
        self.count = 0
        for term in terms:
            recording = record(self._stand_in_for(term, box), coords, box)
            if not recording.is_bare:
                break
            self._add_search(term, recording, writer)
            writer.add_term(recording.energies)
            sized.update(recording.described)
            self.count += 1

        self._sized = list(sized - set(given))
        self._shapes = list(map(_shape_of, self._sized))
        self._tensors = writer.tensors[len(given) :]
        self._words, self._run = writer.words(), program_runner()
        overrides = any(callable(each) for each in vars(model).values())
        has_all = 0 < self.count == len(self._names)
        self.is_whole = has_all and model.virtual_sites is None and not overrides

    def fits(self, model: "Model", coords: Tensor, box: Tensor | None) -> bool:
        return (
            model._modules is self._modules
            and len(vars(model)) == self._attributes
            and _described(coords, box) == self._inputs
            and self._watch.is_current()
            and list(self._terms) == self._names
            and list(map(_shape_of, self._sized)) == self._shapes
            and (not self._meshes or self._meshes_fit(box))
        )

    def run(self, coords: Tensor, box: Tensor | None, goal: int) -> list[Tensor] | None:
        tensors = [coords, *self._tensors] if box is None else [coords, box, *self._tensors]
        try:
            for kept, key, place in self._searches:
                tensors[place] = kept.latest(key)
            results = self._run(self._words, tensors, goal)
        except (KeyError, ValueError, RuntimeError):
            return None
        sums = 2 if goal else 1
        if len(results) > sums:
            for (kept, key, _), fresh in zip(self._searches, results[sums:], strict=True):
                kept.keep_on_cpu(key, fresh)
            del results[sums:]
        return results

    def _stand_in_for(self, term: Term, box: Tensor | None) -> Term:
        """With meshes that need no look at the box."""
        stand_in = copy.copy(term)
        for name, own in vars(term).items():
            if isinstance(own, PME) and own.spacing is not None and box is not None:
                fitted = fit_mesh(own, box)[0]
                self._meshes.append((own, fitted))
                vars(stand_in)[name] = PME(fitted.alpha, fitted.mesh, fitted.order)
        return stand_in

    def _meshes_fit(self, box: Tensor | None) -> bool:
        try:
            return all(fit_mesh(own, box)[0] == fitted for own, fitted in self._meshes)
        except (ValueError, RuntimeError):
            return False

    def _add_search(self, term: Any, recording: Recording, writer: ProgramWriter) -> None:
        if recording.search is not None and (clusters := recording.clusters) is not None:
            *first, _, leading, offsets = recording.search
            writer.add_search(clusters, [*first, clusters, leading, offsets])
            self._searches.append(_Search(term._lists, key_of(first[0]), writer.place_of(clusters)))


def has_own_kernels(term: nn.Module) -> bool:
    """A program hands C++ objects to its kernels, so one compiler must have built them all."""
    is_built_in = type(term).__module__.startswith("torchff.terms.")
    return is_built_in and isinstance(term, Term) and term._plain_sum


def _can_be_recorded(term: nn.Module) -> bool:
    return has_own_kernels(term) and can_be_watched(term)


def _described(coords: Tensor, box: Tensor | None) -> tuple[Any, ...]:
    if box is None:
        return coords.shape, coords.dtype
    return coords.shape, coords.dtype, box.shape, box.dtype, box.is_cpu
