"""OpenMM's virtual sites."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from ...site_kinds import AverageSites, LocalFrameSites, OutOfPlaneSites
from ...sites import VirtualSites
from ..tables import plain
from .base import Conversion


def _average(site: Any) -> list[Any]:
    return [[site.getWeight(i) for i in range(site.getNumParticles())]]


def _out_of_plane(site: Any) -> list[Any]:
    return [[site.getWeight12(), site.getWeight13(), site.getWeightCross()]]


def _local_frame(site: Any) -> list[Any]:
    weights = [site.getOriginWeights(), site.getXWeights(), site.getYWeights()]
    return [*weights, plain(site.getLocalPosition())]


# torchff's class, and what reads one site's fields after `parents`.
_KINDS: dict[str, tuple[type, Callable[[Any], list[Any]]]] = {
    "TwoParticleAverageSite": (AverageSites, _average),
    "ThreeParticleAverageSite": (AverageSites, _average),
    "OutOfPlaneSite": (OutOfPlaneSites, _out_of_plane),
    "LocalCoordinatesSite": (LocalFrameSites, _local_frame),
}


def unsupported_sites(system: Any) -> Iterator[str]:
    # OpenMM hands a SymmetrySite to Python as a bare VirtualSite, whose values cannot be read.
    if count := sum(type(site).__name__ not in _KINDS for _, site in _sites(system)):
        yield f"SymmetrySite or other unknown virtual sites ({count})"


def site_options(conversion: Conversion) -> dict[str, Any]:
    """Arguments for `Model`."""
    rows = defaultdict(list)
    for atom, site in _sites(conversion.system):
        kind, read = _KINDS[type(site).__name__]
        parents = [site.getParticle(i) for i in range(site.getNumParticles())]
        rows[kind, len(parents)].append([atom, parents, *read(site)])
    if not rows:
        return {}
    sites = [kind(*zip(*own, strict=True)) for (kind, _), own in rows.items()]
    periodic = conversion.system.usesPeriodicBoundaryConditions()
    return {"virtual_sites": VirtualSites(sites, periodic=periodic)}


def _sites(system: Any) -> Iterator[tuple[int, Any]]:
    for atom in filter(system.isVirtualSite, range(system.getNumParticles())):
        yield atom, system.getVirtualSite(atom)
