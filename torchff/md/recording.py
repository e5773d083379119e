"""Finds the operator calls that a built-in term makes, so that steps can repeat them directly."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..model import Model
from ..terms import PME, Nonbonded, ReactionField, Term
from ..terms.bonded import BondedTerm
from ..terms.pairs import DEFAULT_SKIN, PairTerm

_TWIN = "_and_gradients"
_SETTINGS = int | float | PME | ReactionField | None
# The CPU prunes a list as it goes, so over many steps a skin wider than the default pays.
_CPU_SKIN = 0.22


class Recording(NamedTuple):
    search: list[Any] | None  # the arguments of `refresh_cluster_list`
    energies: list[tuple[str, list[Any]]]  # operators' names and arguments


def leaves(term: Term) -> Iterator[Term]:
    kind = type(term)
    is_sum = kind.evaluate is Model.evaluate and kind.evaluate_batch is Model.evaluate_batch
    if isinstance(term, Model) and is_sum:
        for part in term.terms.values():
            assert isinstance(part, Term)
            yield from leaves(part)
    else:
        yield term


def is_recordable(term: Term, periodic: bool) -> bool:
    """Whether it is a plain sum of operators, which wrapping a molecule leaves unchanged."""
    if not type(term).__module__.startswith("torchff."):
        return False
    if isinstance(term, PairTerm):
        return not periodic or term.periodic is not False
    return isinstance(term, BondedTerm)


class Snapshot:
    """A built-in term's settings and values. An optimiser may change them and leave no trace."""

    def __init__(self, term: Term) -> None:
        self._term = term
        self._settings, self._tensors = self._read()
        self._values = [each.detach().clone() for each in self._tensors]

    def is_current(self) -> bool:
        settings, tensors = self._read()
        return (
            settings == self._settings
            and list(map(id, tensors)) == list(map(id, self._tensors))
            and all(
                (now.dtype, now.device) == (then.dtype, then.device) and torch.equal(now, then)
                for now, then in zip(tensors, self._values, strict=True)
            )
        )

    def _read(self) -> tuple[list[Any], list[Tensor]]:
        term = self._term
        values = [*vars(term).values(), *term._parameters.values(), *term._buffers.values()]
        settings = [each for each in values if isinstance(each, _SETTINGS)]
        return settings, [each for each in values if isinstance(each, Tensor)]


def mesh_for(term: Term, box: Tensor | None) -> PME | None:
    """One that does not follow the box, since both sides of a barostat's trial need the same."""
    if box is None or not (isinstance(term, Nonbonded) and isinstance(term.electrostatics, PME)):
        return None
    fitted = term.electrostatics.for_box(box)
    return PME(fitted.alpha, fitted.mesh, fitted.order)


def record(term: Term, coords: Tensor, box: Tensor | None, mesh: PME | None) -> Recording:
    """Runs no kernel. The arguments are the very tensors that the term passes."""
    stand_in = copy.copy(term)  # with a neighbor list of its own
    if mesh:
        stand_in.electrostatics = mesh  # type: ignore[assignment]
    if (
        isinstance(stand_in, PairTerm)
        and coords.is_cpu
        and term.skin == DEFAULT_SKIN * stand_in.cutoff
    ):
        stand_in.skin = _CPU_SKIN * stand_in.cutoff
    with torch.no_grad(), _Recorder() as recorder:
        stand_in.evaluate_batch(coords, box, True, None)
    return Recording(recorder.search, recorder.energies)


class _Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.search: list[Any] | None = None
        self.energies: list[tuple[str, list[Any]]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        library, _, name = getattr(func, "_qualified_op_name", "").partition("::")
        if library != "torchff":
            return func(*args, **(kwargs or {}))
        assert not kwargs
        if name == "refresh_cluster_list":
            self.search = list(args)
            return args[0].new_empty(1, dtype=torch.uint8)
        assert name.endswith(_TWIN)
        self.energies.append((name.removesuffix(_TWIN), list(args[1:])))
        return [args[1].new_zeros(())] * 2
