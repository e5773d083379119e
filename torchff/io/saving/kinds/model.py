"""The kind that holds the others."""

from typing import Any

from torch import Tensor

from ....model import Model
from ....site_kinds import SiteArrays
from ....sites import VirtualSites
from .base import Kind

_SITE_INDICES = ("site_atoms", "site_links", "site_kinds", "site_periodic")
_SITE_REALS = ("site_weights", "site_positions", "site_excess")
_SITE_ARRAYS = (*_SITE_INDICES, *_SITE_REALS)


def _build(**given: Any) -> Model:
    saved = {name: given.pop(name) for name in _SITE_ARRAYS if name in given}
    if not saved:
        return Model(**given)
    sites = _sites(saved).to(given["dtype"])
    for term in given["terms"].values():  # sites that were shared with a part are so again
        if isinstance(term, Model) and term.virtual_sites and term.virtual_sites._equals(sites):
            sites = term.virtual_sites
    return Model(**given, virtual_sites=sites)


def _sites(saved: dict[str, Tensor]) -> VirtualSites:
    if missing := [name for name in _SITE_ARRAYS if name not in saved]:
        raise ValueError(f"virtual sites must have all their arrays, got no {missing[0]}")
    if (flags := saved["site_periodic"].unique().tolist()) not in ([0], [1]):
        raise ValueError(f"site_periodic must be all 0 or all 1, got {flags[:3]}")
    tables = SiteArrays(*(saved[f"site_{name}"] for name in SiteArrays._fields))
    return VirtualSites(tables, periodic=bool(flags[0]))


KINDS = {
    "Model": Kind(
        Model,
        _build,
        lambda _: {},
        {},
        indices=("constraint_pairs", *_SITE_INDICES),
        constants=("masses", "constraint_lengths", *_SITE_REALS),
        optional=("masses", *_SITE_ARRAYS),
        derived=("virtual_sites",),
    ),
}
