"""Turns an OpenMM System into a Model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from ..model import Model
from ..terms import ScaledPairs, Term, arrays
from .extras import require
from .forces import CONVERTERS, WITHOUT_ENERGY, Conversion
from .tables import table


def from_openmm(
    system: Any, dtype: torch.dtype = torch.float32, device: torch.device | str = "cpu"
) -> Model:
    """A model with the energy, masses and constraints of an `openmm.System`.

    The terms are named "bond", "angle", "torsion" and "nonbonded"; a second force of one class
    becomes "bond_2", and so on. A ValueError names everything that torchff cannot reproduce.
    """
    if not isinstance(system, require("openmm").System):
        raise TypeError(f"system must be an openmm.System, got {type(system).__name__}")
    return convert_system(system, dtype).to(device)


def convert_system(
    system: Any,
    dtype: torch.dtype,
    one_four: ScaledPairs | None = None,
    features: Mapping[str, str] | None = None,
) -> Model:
    """`features` has the words with which to refuse a class of force."""
    unsupported = dict.fromkeys(_unsupported(system, features or {}))
    if unsupported:
        raise ValueError(f"torchff does not support {', '.join(unsupported)}")

    conversion = Conversion(system, arrays.choose_dtype(dtype), one_four)
    seen: Counter[str] = Counter()
    terms: dict[str, Term] = {}
    for force in system.getForces():
        if converter := CONVERTERS.get(type(force).__name__):
            seen[converter.name] += 1
            suffix = "" if seen[converter.name] == 1 else f"_{seen[converter.name]}"
            terms[converter.name + suffix] = converter.convert(force, conversion)

    # The order of a system's forces is an accident of how it was built.
    rank = [converter.name for converter in CONVERTERS.values()]
    names = sorted(terms, key=lambda name: rank.index(name.rstrip("_0123456789")))
    constraints = table(system, "getConstraintParameters", system.getNumConstraints(), 3)
    return Model(
        {name: terms[name] for name in names},
        masses=table(system, "getParticleMass", system.getNumParticles(), 1)[:, 0],
        constraint_pairs=constraints[:, :2].astype(np.int64),
        constraint_lengths=constraints[:, 2],
        dtype=conversion.dtype,
    )


def _unsupported(system: Any, features: Mapping[str, str]) -> Iterator[str]:
    for force in system.getForces():
        kind = type(force).__name__
        if kind in CONVERTERS:
            yield from (f"{kind} with {what}" for what in CONVERTERS[kind].unsupported(force))
        elif kind in features:
            yield features[kind]
        elif kind not in WITHOUT_ENERGY:
            yield kind if force.getName() == kind else f"{kind} ({force.getName()})"
    if sites := sum(map(system.isVirtualSite, range(system.getNumParticles()))):
        yield f"virtual sites ({sites})"
