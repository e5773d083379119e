"""OpenMM's virtual sites."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .base import Conversion


def unsupported_sites(system: Any) -> Iterator[str]:
    if sites := sum(map(system.isVirtualSite, range(system.getNumParticles()))):
        yield f"virtual sites ({sites})"


def site_options(conversion: Conversion) -> dict[str, Any]:
    """Arguments for `Model`."""
    return {}
