"""Joins the models of different systems into one, which takes them all in a single call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from ...model import Model
from ...terms import CustomTerm, GlobalParameters, ParameterTypes, Term
from ...terms.pairs import PairTerm
from ..saving.kinds import KINDS, kind_name, within
from .arrays import join_arrays
from .options import agreed, join_options

# Their indices count groups, donors or exceptions, and not atoms alone.
_REFUSED = ("CustomCentroidBond", "CustomHbond", "CustomManyParticle", "OffsetNonbonded")


class Concatenation(NamedTuple):
    """`batch` (N,) gives the system of each of the model's atoms."""

    model: Model
    batch: Tensor


def concatenate(models: Sequence[Model], sizes: Sequence[int] | None = None) -> Concatenation:
    """One model of all the systems' atoms in order, to be called with the `batch` that comes too.

    Terms are matched by name, and their parameters are copied. `sizes` gives the number of atoms
    in each system, and is needed only if a model has neither masses nor a pair term.
    """
    models = list(models)
    if not models:
        raise ValueError("models must hold at least one model, got none")
    for i, model in enumerate(models):
        if not isinstance(model, Model):
            raise TypeError(f"model {i} must be a torchff.Model, got {type(model).__name__}")
    if sizes is not None and len(sizes) != len(models):
        raise ValueError(f"sizes must hold {len(models)} numbers, got {len(sizes)}")
    samples = {i: model.constraint_lengths for i, model in enumerate(models)}
    dtype = agreed("dtype", {i: each.dtype for i, each in samples.items()})
    device = agreed("device", {i: each.device for i, each in samples.items()})
    counts = [_size(i, m, None if sizes is None else sizes[i]) for i, m in enumerate(models)]
    with torch.device("cpu"):
        joined = cast(Model, _Joiner(counts, dtype).term(dict(enumerate(models))))
        batch = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    return Concatenation(joined.to(device), batch.to(device))


def _size(i: int, model: Model, given: int | None) -> int:
    found = set() if given is None else {int(given)}
    for each in model.modules():
        if isinstance(each, PairTerm):
            found.add(each.num_atoms)
        elif isinstance(each, Model) and each.masses is not None:
            found.add(len(each.masses))
    if not found:
        raise ValueError(f"sizes must be given, since model {i} has no masses and no pair term")
    if len(found) > 1 or min(found) < 0:
        raise ValueError(f"model {i} must have one number of atoms, got {sorted(found)}")
    return found.pop()


class _Joiner:
    """Its methods take a term of each system that has one, by the system's number."""

    def __init__(self, sizes: list[int], dtype: torch.dtype) -> None:
        self.sizes, self.dtype = sizes, dtype
        self._globals: dict[str, nn.Parameter] = {}

    def term(self, terms: dict[int, Term]) -> Term:
        name = agreed("the kind of term", {i: kind_name(term) for i, term in terms.items()})
        kind = KINDS[name]
        if name in _REFUSED:
            raise ValueError(f"a {name} cannot be concatenated: call each model by itself")
        given = join_options(kind, terms) | join_arrays(kind, terms, self.sizes)
        for key in kind.collections:
            given[key] = self._collection(key, {i: getattr(t, key) for i, t in terms.items()})
        if name == "Model":
            given["terms"] = self._children(cast(dict[int, Model], terms))
        joined = kind.build(**given, dtype=self.dtype)
        if isinstance(joined, CustomTerm):  # they agree in all that a kernel depends on
            kernels = (cast(CustomTerm, term)._kernel for term in terms.values())
            joined._kernel = next(filter(None, kernels), None)
        for each in (each for each in kind.parameters if each in given):
            parameter = joined.get_parameter(each)
            sources = (getattr(term, each) for term in terms.values())
            parameter.requires_grad_(any(p is not None and p.requires_grad for p in sources))
            if all(each in term.types for term in terms.values()):
                types = _join_types([term.types[each] for term in terms.values()])
                if types is not None and types.index.shape == parameter.shape:
                    joined.types[each] = types
        return joined

    def _children(self, models: dict[int, Model]) -> dict[str, Term]:
        by_name: dict[str, Any] = {}
        for i, model in models.items():
            for name, term in model.terms.items():
                by_name.setdefault(name, {})[i] = term
        for name, terms in by_name.items():
            with within(name):
                by_name[name] = self.term(terms)
        return by_name

    def _collection(self, key: str, parts: dict[int, Any]) -> Any:
        """Values for each item are joined. Global parameters and functions serve all systems."""
        joined = {}
        for name in agreed(f"the names in {key}", {i: each.names for i, each in parts.items()}):
            values = [each[name].detach().cpu() for each in parts.values()]
            if key == "functions" and not all(torch.equal(each, values[0]) for each in values):
                raise ValueError(f"the function {name} must be the same in every model")
            trains = any(each[name].requires_grad for each in parts.values())
            own = torch.cat(values) if key == "per_item" else values[0].clone()
            joined[name] = nn.Parameter(own, trains)
            if key == "globals":
                joined[name] = self._globals.setdefault(name, joined[name])
                if others := [each.item() for each in values if each != joined[name]]:
                    raise ValueError(
                        f"the global parameter {name} must be the same in every model,"
                        f" got {joined[name].item():g} and {others[0]:g}"
                    )
        return GlobalParameters(joined, self.dtype) if key == "globals" else joined


def _join_types(parts: list[ParameterTypes]) -> ParameterTypes | None:
    if any(part.index.dim() != 1 for part in parts):
        return None
    names = tuple(dict.fromkeys(name for part in parts for name in part.names))
    places = {name: i for i, name in enumerate(names)}
    indices = [
        torch.tensor([places[name] for name in part.names], dtype=torch.int64)[part.index.cpu()]
        for part in parts
    ]
    return ParameterTypes(names, torch.cat(indices))
