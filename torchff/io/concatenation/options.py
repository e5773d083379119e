"""The options of a joined term, on which the systems must agree."""

from __future__ import annotations

import math
from typing import Any

from ...terms import PME, Term
from ..saving.kinds import Kind


def agreed(name: str, values: dict[int, Any]) -> Any:
    (first, expected), *others = values.items()
    for i, value in others:
        numbers = isinstance(value, float) and isinstance(expected, float)
        if not (math.isclose(value, expected, rel_tol=1e-12) if numbers else value == expected):
            raise ValueError(
                f"{name} must be the same in every model, got {expected} in model {first}"
                f" and {value} in model {i}"
            )
    return expected


def _long_range(name: str, methods: dict[int, Any]) -> Any:
    """Meshes that came from one tolerance give way to one that is as fine as each."""
    if not all(isinstance(each, PME) and each.spacing for each in methods.values()):
        return agreed(name, methods)
    alpha = agreed("PME's alpha (from its tolerance)", {i: m.alpha for i, m in methods.items()})
    # A higher order allows a wider spacing, so the other orders' meshes are fine enough for it.
    order = max(each.order for each in methods.values())
    spacing = min(each.spacing for each in methods.values() if each.order == order)
    sizes = [max(each.mesh[axis] for each in methods.values()) for axis in range(3)]
    return PME._with_spacing(alpha, sizes, order, spacing)


def join_options(kind: Kind, terms: dict[int, Term]) -> dict[str, Any]:
    given, options = {i: kind.read(term) for i, term in terms.items()}, {}
    for name, option in kind.options.items():
        values = {i: each[name] for i, each in given.items()}
        if name in ("coulomb_scale", "lennard_jones_scale"):
            used = {i: values[i] for i, t in terms.items() if len(t.get_buffer("scaled_pairs"))}
            options[name] = agreed(name, used) if used else next(iter(values.values()))
        elif name in ("electrostatics", "dispersion_pme"):
            options[name] = _long_range(name, values)
        elif name in ("skin", "num_atoms", "num_molecules"):
            options[name] = (max if name == "skin" else sum)(values.values())
        else:  # as a file would hold them, since that is what a kind builds from
            plain = agreed(name, {i: option.to_json(each) for i, each in values.items()})
            options[name] = option.from_json(name, plain)
    return options
