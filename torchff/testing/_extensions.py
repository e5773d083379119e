"""Sample systems for a compiled term, from example values of its parameters."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from torch import Tensor

from ..extend import Extension
from ..extend.description import TABLES
from ._compare import Arguments, Energy
from ._sample import argument_names, with_clusters
from ._systems import CUTOFF, ROWS, SPACING, TYPES, index, make_system, real

_BOND_LENGTH = 0.15


def _range(name: str, value: Any) -> tuple[float, float]:
    ends = (0.9 * float(value), 1.1 * float(value)) if isinstance(value, Real) else value
    is_pair = isinstance(ends, (tuple, list)) and len(ends) == 2
    if not (is_pair and all(isinstance(end, Real) and math.isfinite(end) for end in ends)):
        raise ValueError(f"{name} must be a finite number or a range (low, high), got {value!r}")
    return min(ends), max(ends)


def draw_arguments(
    extension: Extension, values: Mapping[str, Any], distance: float | None, cell: str
) -> Arguments:
    if set(values) != set(extension.parameters):
        raise ValueError(
            f"{extension.name} needs a value for each of {', '.join(extension.parameters)},"
            f" got {', '.join(values) or 'none'}"
        )
    is_pair = extension.kind == "pair"
    if distance is None:
        distance = SPACING if is_pair else _BOND_LENGTH
    if not 0 < distance < math.inf:
        raise ValueError(f"distance must be positive and finite, got {distance}")

    system, rng, scale = make_system(cell), np.random.default_rng(1), distance / SPACING
    box = None if system.box is None else scale * system.box
    arguments: Arguments = {"coords": scale * system.coords, "box": box}
    count = len(system.coords) if is_pair else ROWS
    for name, source in extension.parameters.items():
        shape = (TYPES, TYPES) if source in TABLES else (count,)
        arguments[name] = real(rng.uniform(*_range(name, values[name]), shape))
    if any(source in TABLES for source in extension.parameters.values()):
        arguments["atom_types"] = index(rng.integers(TYPES, size=count))
    if is_pair:
        return arguments | {"cutoff": scale * CUTOFF, "exclusions": system.exclusions}
    rows = [system.long_chain(rng, extension.atoms) for _ in range(ROWS)]
    return arguments | {"rows": index(rows)}


def reference_of(extension: Extension) -> Energy | None:
    if extension.reference is None:
        return None

    def energy(**given: Any) -> Tensor:
        given = with_clusters(given) if extension.kind == "pair" else given
        return extension.reference_energy(*map(given.get, argument_names(extension.operator)))

    return energy
