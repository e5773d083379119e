"""Takes the interactions within a region out of a copy of a model, in place."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import torch
from torch import Tensor, nn

from ...model import Model
from ...terms import (
    CMAP,
    CustomCentroidBond,
    CustomNonbonded,
    ListedPairs,
    MappedTerm,
    Nonbonded,
    ParameterTypes,
    PositionRestraints,
    Term,
    TorsionTorsion,
    arrays,
)
from ...terms.bonded import BondedTerm
from ...terms.custom.listed import CustomListed
from ...terms.pairs import PairTerm
from ...terms.typed_pairs import TypedPairTerm
from .region import Region, among

_EXCEPTION_VALUES = "exception_charge_products", "exception_sigma", "exception_epsilon"
_NAMES_OF_CHARGES = {"q", "charge", "charges"}


def named_terms(model: Model, prefix: str = "") -> Iterator[tuple[str, Term]]:
    """Those of a model among the terms are named as in "model.term", and follow it."""
    for name, term in model.terms.items():
        assert isinstance(term, Term)
        yield prefix + name, term
        if isinstance(term, Model):
            yield from named_terms(term, f"{prefix}{name}.")


def terms_to_divide(model: Model, keep: Collection[str]) -> dict[str, Term]:
    terms = dict(named_terms(model))
    keep = [keep] if isinstance(keep, str) else list(keep)
    for name in keep:
        if name not in terms:
            raise ValueError(f"keep must name terms among {list(terms)}, got {name!r}")
    kept = tuple(f"{name}." for name in keep)
    return {name: term for name, term in terms.items() if not f"{name}.".startswith(kept)}


def remove_region(model: Model, terms: dict[str, Term], region: Region, embedded: bool) -> None:
    """If `embedded`, the module will also answer for the region's Coulomb energy with the rest."""
    seen: set[Term] = set()
    for name, term in {"": model, **terms}.items():
        if term in seen:
            continue
        seen.add(term)
        if (fault := _obstacle(term, embedded)) is not None:
            raise ValueError(
                f"term {name!r} ({term._class_name}) cannot be divided between the region and the"
                f" rest, since {fault}. To leave it whole, pass keep=[{name!r}]"
            )
        if isinstance(term, Model):
            outside = ~region.inside[term.constraint_pairs.cpu()].all(1)
            _select(term, ("constraint_pairs", "constraint_lengths"), outside)
        elif isinstance(term, PairTerm):
            _exclude(term, region, embedded)
        elif not isinstance(term, PositionRestraints):
            _drop_rows(term, region, embedded)


def round_charges(term: Nonbonded, region: Region) -> None:
    """Makes each cut piece's charge whole, as the module's is, by moving some across its links."""
    inner, outer = region.links.unbind(1)
    fragments, charges = region.fragments(), term.charges.detach().cpu().double()
    totals = torch.zeros_like(charges).index_add(0, fragments, charges)
    pieces = fragments[inner]
    excess = (totals - totals.round())[pieces] / torch.bincount(pieces)[pieces]
    with torch.no_grad():
        term.charges.copy_(charges.index_add(0, inner, -excess).index_add(0, outer, excess))


def _obstacle(term: Term, embedded: bool) -> str | None:
    if not type(term).__module__.startswith("torchff."):
        return "it is not one of torchff's own"
    if type(term) is Nonbonded:
        return None if term.direct_space else "it has no direct space"
    if isinstance(term, CustomNonbonded):
        charged = embedded and _NAMES_OF_CHARGES & {name.lower() for name in term.per_item.names}
        return "its charges would be missing from the potential" if charged else None
    divisible = Model | BondedTerm | MappedTerm | CustomListed | TypedPairTerm | PositionRestraints
    if isinstance(term, divisible) and not isinstance(term, CustomCentroidBond):
        return None
    return "it is no plain sum over rows or pairs of atoms"


def _select(module: nn.Module, names: Collection[str], rows: Tensor) -> None:
    for name in names:
        values = getattr(module, name)
        chosen = values.detach()[rows.to(values.device)]
        is_parameter = isinstance(values, nn.Parameter)
        setattr(
            module, name, nn.Parameter(chosen, values.requires_grad) if is_parameter else chosen
        )
        if isinstance(module, Term) and (types := module.types.get(name)):
            module.types[name] = ParameterTypes(types.names, types.index[rows.to(values.device)])


def _silence(products: Tensor, pairs: Tensor, region: Region) -> None:
    with torch.no_grad():
        products[region.spans_a_link(pairs.cpu()).to(products.device)] = 0


def _exclude(term: PairTerm, region: Region, embedded: bool) -> None:
    pairs = torch.cat([term.exclusions, region.inner_pairs().to(term.exclusions.device)])
    term.exclusions = arrays.unique_pairs("exclusions", pairs)
    if not isinstance(term, Nonbonded):
        return
    term.periodic_exceptions = True  # the region's molecules may lie in different cells
    _select(term, ["scaled_pairs"], ~region.inside[term.scaled_pairs.cpu()].all(1))
    outside = ~region.inside[term.exception_pairs.cpu()].all(1)
    _select(term, ("exception_pairs", *_EXCEPTION_VALUES), outside)
    if embedded:
        _silence(term.exception_charge_products, term.exception_pairs, region)


def _drop_rows(term: Term, region: Region, embedded: bool) -> None:
    rows = term.get_buffer("atoms").cpu()
    if isinstance(term, ListedPairs):
        kept = ~region.inside[rows].all(1)
        if embedded:
            _silence(term.charge_products, rows, region)
    else:
        kept = ~_seen_by_module(rows, region)

    if isinstance(term, BondedTerm):
        names = [*dict(term.named_parameters(recurse=False)), *dict(term.named_buffers())]
        maps = ["energies"] if isinstance(term, CMAP | TorsionTorsion) else []
        _select(term, [name for name in names if name not in maps], kept)
        return
    assert isinstance(term, MappedTerm | CustomListed)
    values = term.per_item.values
    for place, each in enumerate(values):
        values[place] = nn.Parameter(each.detach()[..., kept.to(each.device)], each.requires_grad)
    term.types = {}
    _select(term, ["atoms"], kept)
    if isinstance(term, MappedTerm) and term.periodicity is not None:
        _select(term, ["periodicity"], kept.repeat(term._copies))


def _seen_by_module(rows: Tensor, region: Region) -> Tensor:
    """A link atom shows the module the direction of its bond, but not the length. So it replaces
    the angles and torsions that end in the bond's outer atom, and leaves the bond itself."""
    if rows.shape[1] == 1:  # an external force
        return torch.zeros_like(rows[:, 0], dtype=torch.bool)
    inner, outer = region.links.unbind(1)
    hosts = torch.full_like(region.inside, -1, dtype=torch.int64).index_copy(0, outer, inner)[rows]
    inside = region.inside[rows]
    if rows.shape[1] > 2:
        return (inside | (hosts[:, :, None] == rows[:, None, :]).any(2)).all(1)
    # A Urey-Bradley spring goes with its angle.
    across = (hosts[:, 0] >= 0) & (hosts[:, 0] == hosts[:, 1])
    for near, far in ((0, 1), (1, 0)):
        arms = torch.stack([rows[:, near], hosts[:, far].clamp(min=0)], 1)
        across |= inside[:, near] & (hosts[:, far] >= 0) & among(arms, region.bonds)
    return inside.all(1) | across
