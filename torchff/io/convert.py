"""Turns an OpenMM System into a Model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from ..model import Model
from ..terms import CustomTerm, ScaledPairs, Term, arrays
from ..terms.custom.compiling import compile_term
from .converters import CONVERTERS, WITHOUT_ENERGY, custom
from .converters.base import Conversion
from .converters.bonded import is_urey_bradley
from .converters.fusing import fuse
from .converters.matching import match
from .converters.sites import site_options, unsupported_sites
from .extras import require
from .tables import table


class Route(NamedTuple):
    """What became of one force.

    Its `path` is "native" for a standard force, "matched" for a custom one that runs on a native
    kernel, "generic" for one whose expression PyTorch evaluates, or "no energy".
    """

    force: str  # its class, and its name if it has one
    path: Literal["native", "matched", "generic", "no energy"]
    term: str | None  # the name in the model, which several forces may share


class Converted(NamedTuple):
    model: Model
    routes: list[Route]  # in the order of the system's forces


def from_openmm(
    system: Any,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
    *,
    compile_expressions: bool = False,
) -> Model:
    """A model with the energy, masses, constraints and virtual sites of an `openmm.System`.

    The terms have names like "bond", "angle", "torsion" and "nonbonded"; a second of one kind
    becomes "bond_2", and so on. A ValueError names everything that torchff cannot reproduce.

    With `compile_expressions`, a custom force that matches no built-in kernel gets one of its own,
    as from `torchff.compile_expressions`, or else a warning that says why not.
    """
    model, routes = convert_system(system, dtype)
    if compile_expressions:
        compile_generic(model, routes)
    return model.to(device)


def compile_generic(model: Model, routes: list[Route]) -> None:
    """As `compile_expressions`, but its warnings name OpenMM's forces."""
    for force, _, name in routes:
        if name and isinstance(term := model.terms[name], CustomTerm):
            compile_term(term, f"{force}, the term {name},")


def explain(system: Any) -> list[Route]:
    """The path that `from_openmm` takes for each force."""
    return convert_system(system, torch.float64).routes


def convert_system(
    system: Any,
    dtype: torch.dtype,
    one_four: ScaledPairs | None = None,
    is_force_field: bool = False,
) -> Converted:
    if not isinstance(system, require("openmm").System):
        raise TypeError(f"system must be an openmm.System, got {type(system).__name__}")
    if unsupported := dict.fromkeys(_unsupported(system)):
        raise ValueError(f"torchff does not support {', '.join(unsupported)}")

    conversion = Conversion(system, arrays.choose_dtype(dtype), one_four, is_force_field)
    terms, routes = _convert_forces(conversion)
    terms, taken_in = fuse(terms)
    constraints = table(system, "getConstraintParameters", system.getNumConstraints(), 3)
    model = Model(
        terms,
        masses=table(system, "getParticleMass", system.getNumParticles(), 1)[:, 0],
        constraint_pairs=constraints[:, :2].astype(np.int64),
        constraint_lengths=constraints[:, 2],
        dtype=conversion.dtype,
        **site_options(conversion),
    )
    return Converted(model, [r._replace(term=taken_in.get(str(r.term), r.term)) for r in routes])


def _convert_forces(conversion: Conversion) -> tuple[dict[str, Term], list[Route]]:
    forces = conversion.system.getForces()
    routes = [Route(_title(force), "no energy", None) for force in forces]
    # The order of a system's forces is an accident of how it was built.
    ranked = [(i, k) for k in CONVERTERS for i, f in enumerate(forces) if type(f).__name__ == k]
    found: dict[int, Term] = {}
    for i, kind in ranked:
        force, converter = forces[i], CONVERTERS[kind]
        is_custom = kind in custom.CONVERTERS
        try:
            matched = match(force, conversion) if is_custom else None
            name, found[i] = matched or (converter.name, converter.convert(force, conversion))
        except ValueError as error:
            if not is_custom:
                raise
            raise ValueError(f"{routes[i].force}: {error}") from None
        routes[i] = Route(
            routes[i].force, "matched" if matched else "generic" if is_custom else "native", name
        )

    seen: Counter[str] = Counter()
    terms: dict[str, Term] = {}
    for i, term in found.items():
        name = (
            "urey_bradley" if is_urey_bradley(term, list(found.values())) else str(routes[i].term)
        )
        seen[name] += 1
        name += "" if seen[name] == 1 else f"_{seen[name]}"
        terms[name], routes[i] = term, routes[i]._replace(term=name)
    return terms, routes


def _title(force: Any) -> str:
    kind = type(force).__name__
    return kind if force.getName() == kind else f"{kind} ({force.getName()})"


def _unsupported(system: Any) -> Iterator[str]:
    for force in system.getForces():
        kind = type(force).__name__
        if kind in CONVERTERS:
            yield from (f"{kind} with {what}" for what in CONVERTERS[kind].unsupported(force))
        elif kind not in WITHOUT_ENERGY:
            yield _title(force)
    yield from unsupported_sites(system)
