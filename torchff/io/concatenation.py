"""Joins the models of different systems into one, which takes them all in a single call."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from ..model import Model
from ..reference.vdw import lorentz_berthelot
from ..terms import PME, ParameterTypes, Term
from ..terms.pairs import PairTerm
from .saving.kinds import KINDS, Kind, kind_name, within

_ATOM_TABLES = ("atoms", "exclusions", "scaled_pairs", "exception_pairs", "constraint_pairs")
_PER_ATOM = ("atom_types", "charges", "sigma", "epsilon")
# What switches a pair term off. Its other parameters are then 1, which no formula divides by zero.
_OFF_AT_ZERO = ("atom_types", "charges", "epsilon", "c6", "A")

Arrays = dict[str, Tensor]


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
    dtype = _agreed("dtype", {i: each.dtype for i, each in samples.items()})
    device = _agreed("device", {i: each.device for i, each in samples.items()})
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


def _agreed(name: str, values: dict[int, Any]) -> Any:
    (first, expected), *others = values.items()
    for i, value in others:
        numbers = isinstance(value, float) and isinstance(expected, float)
        if not (math.isclose(value, expected, rel_tol=1e-12) if numbers else value == expected):
            raise ValueError(
                f"{name} must be the same in every model, got {expected} in model {first}"
                f" and {value} in model {i}"
            )
    return expected


def _electrostatics(methods: dict[int, Any]) -> Any:
    """Meshes that came from one tolerance give way to one that is as fine as each."""
    if not all(isinstance(each, PME) and each.spacing for each in methods.values()):
        return _agreed("electrostatics", methods)
    alpha = _agreed("PME's alpha (from its tolerance)", {i: m.alpha for i, m in methods.items()})
    # A higher order allows a wider spacing, so the other orders' meshes are fine enough for it.
    order = max(each.order for each in methods.values())
    spacing = min(each.spacing for each in methods.values() if each.order == order)
    sizes = [max(each.mesh[axis] for each in methods.values()) for axis in range(3)]
    return PME._with_spacing(alpha, sizes, order, spacing)


def _options(kind: Kind, terms: dict[int, Term]) -> dict[str, Any]:
    given, options = {i: kind.read(term) for i, term in terms.items()}, {}
    for name in kind.options:
        values = {i: each[name] for i, each in given.items()}
        if name in ("coulomb_scale", "lennard_jones_scale"):
            values = {i: values[i] for i, t in terms.items() if len(_array(t, "scaled_pairs"))}
            options[name] = _agreed(name, values) if values else next(iter(given.values()))[name]
        elif name == "electrostatics":
            options[name] = _electrostatics(values)
        else:
            options[name] = max(values.values()) if name == "skin" else _agreed(name, values)
    return options


def _array(term: Term, name: str) -> Tensor:
    return getattr(term, name).detach().cpu()


def _as_tables(arrays: Arrays) -> Arrays:
    """Turns each distinct σ and ε of the atoms into a type."""
    kinds, types = torch.stack([arrays["sigma"], arrays["epsilon"]], 1).unique(
        dim=0, return_inverse=True
    )
    each = torch.arange(len(kinds))
    sigma, epsilon = lorentz_berthelot(kinds[:, 0], kinds[:, 1], each[:, None], each)
    return arrays | {"atom_types": types, "sigma": sigma, "epsilon": epsilon}


def _stack_tables(name: str, tables: list[Tensor]) -> Tensor:
    size, fill = max(len(table) for table in tables), float(name not in _OFF_AT_ZERO)
    margins = [(0, size - len(table)) * 2 for table in tables]
    pad = torch.nn.functional.pad
    return torch.stack([pad(t, m, value=fill) for t, m in zip(tables, margins, strict=True)])


class _Joiner:
    """Its methods take a term of each system that has one, by the system's number."""

    def __init__(self, sizes: list[int], dtype: torch.dtype) -> None:
        self.sizes, self.dtype = sizes, dtype
        self.starts = [0, *itertools.accumulate(sizes)]

    def term(self, terms: dict[int, Term]) -> Term:
        name = _agreed("the kind of term", {i: kind_name(term) for i, term in terms.items()})
        kind = KINDS[name]
        given = _options(kind, terms) | self._arrays(kind, terms)
        if name == "Model":
            given["terms"] = self._children(cast(dict[int, Model], terms))
        joined = kind.build(**given, dtype=self.dtype)
        for each in kind.parameters:
            parameter = joined.get_parameter(each)
            parameter.requires_grad_(any(getattr(t, each).requires_grad for t in terms.values()))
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

    def _arrays(self, kind: Kind, terms: dict[int, Term]) -> Arrays:
        own = {i: self._read(kind, i, term) for i, term in terms.items()}
        if kind.cls is Model and (
            len(own) < len(self.sizes) or any("masses" not in each for each in own.values())
        ):
            own = {i: {k: v for k, v in each.items() if k != "masses"} for i, each in own.items()}
        if any("atom_types" in each for each in own.values()):
            own = {i: each if "atom_types" in each else _as_tables(each) for i, each in own.items()}
        sample = next(iter(own.values()))
        if issubclass(kind.cls, PairTerm):
            own = {i: own.get(i) or self._idle(sample, i) for i in range(len(self.sizes))}
        columns = {name: [each[name] for each in own.values()] for name in sample}
        return {
            name: _stack_tables(name, column) if _is_table(name, column[0]) else torch.cat(column)
            for name, column in columns.items()
        }

    def _read(self, kind: Kind, i: int, term: Term) -> Arrays:
        arrays = {n: _array(term, n) for n in kind.arrays if getattr(term, n) is not None}
        for name, values in arrays.items():
            if values.dim() == 3:
                raise ValueError(f"model {i} must be of one system, got a table {name} for each")
            if name in _ATOM_TABLES and values.numel():
                if (last := int(values.max())) >= self.sizes[i]:
                    raise ValueError(
                        f"{name} of model {i} must be among its {self.sizes[i]} atoms, got {last}"
                    )
                arrays[name] = values + self.starts[i]
        return arrays

    def _idle(self, sample: Arrays, i: int) -> Arrays:
        """The arrays of a pair term in which the atoms of system i do not interact."""

        def shape(name: str, values: Tensor) -> tuple[int, ...]:
            if _is_table(name, values):
                return 1, 1
            return (self.sizes[i],) if name in _PER_ATOM else (0, *values.shape[1:])

        return {n: v.new_full(shape(n, v), int(n not in _OFF_AT_ZERO)) for n, v in sample.items()}


def _is_table(name: str, values: Tensor) -> bool:
    return values.dim() == 2 and values.is_floating_point() and name != "positions"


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
