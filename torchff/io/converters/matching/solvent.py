"""CustomGBForce."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....expressions.algebra import Algebra
from ....expressions.algebra_polynomials import Polynomial
from ....expressions.patterns import Expansion
from ....expressions.tree import Call, Node, Number, walk
from ....terms.solvent import GeneralizedBorn, Neck, Rescaling
from ...tables import cutoff_of
from ..base import Conversion, Match
from .nonbonded import MAX_CLASSES
from .reading import Force, of_both, of_particle, require, with_each, with_itself
from .solvent_energies import solve_polarization, solve_surface
from .solvent_radii import Particles, solve_born_radius, solve_integral


def match_solvent(force: Any, conversion: Conversion) -> Match:
    require(force.getNumParticles() == conversion.system.getNumParticles() > 0)
    source = Force(force)
    values = [force.getComputedValueParameters(i) for i in range(force.getNumComputedValues())]
    terms = [force.getEnergyTermParameters(i) for i in range(force.getNumEnergyTerms())]
    require([each[-1] == force.SingleParticle for each in values] == [False, True])
    excludes = any(each[-1] == force.ParticlePair for each in values + terms)
    require(not (excludes and force.getNumExclusions()))

    computed = [each[0] for each in values]
    own = [*source.columns, *computed]
    require({*source.globals, "x", "y", "z"}.isdisjoint([*own, *of_both(own)]))
    require("r" not in source.globals)

    def read(text: str, kind: int) -> Node:
        """A single particle counts as the first of a pair."""
        if kind == force.SingleParticle:
            return of_particle(source.parse(text, own), own, "1")
        return source.parse(text, ["r", *of_both(own)])

    algebra = Algebra(["r", *of_both(computed)])
    particles = Particles(algebra, own, *(algebra[name + "1"] for name in computed))
    integral = solve_integral(Expansion(algebra, read(*values[0][1:])), particles)
    born = solve_born_radius(Expansion(algebra, read(*values[1][1:])), particles, integral.inner)

    singles: Node = Number(0)
    pairs: Node = Number(0)
    for text, kind in terms:
        if kind == force.SingleParticle:
            singles = Call("+", (singles, read(text, kind)))
        else:
            pairs = Call("+", (pairs, read(text, kind)))
    numbers = [node.value for node in walk(pairs, singles) if isinstance(node, Number)]
    polar, surface = solve_surface(algebra.expand(singles), particles, integral.inner, born.offset)
    charge, medium = solve_polarization(polar, Expansion(algebra, pairs), particles, numbers)

    def of_atoms(value: Polynomial) -> np.ndarray:
        return source.evaluate(value, with_itself(source.columns), len(source.atoms))

    neck = None
    if integral.neck:
        d0, m0, scale, beyond_inner = integral.neck
        types, columns = source.classes(d0, m0)
        count = int(types.max()) + 1
        require(count <= MAX_CLASSES)
        d0s, m0s = (source.evaluate(each, with_each(columns), count, count) for each in (d0, m0))
        neck = Neck(types, d0s, m0s, float(scale), float(beyond_inner - 2 * surface.offset))

    term = GeneralizedBorn(
        charges=of_atoms(charge),
        radii=of_atoms(integral.inner + surface.offset),
        screening=of_atoms(integral.outer / particles.second(integral.inner)),
        offset=float(surface.offset),
        rescaling=Rescaling(*map(of_atoms, born.rescaling)) if born.rescaling else None,
        neck=neck,
        engulfed=integral.engulfed,
        surface_tension=surface.tension,
        probe_radius=surface.probe,
        **medium,
        cutoff=cutoff_of(force),
        periodic=force.usesPeriodicBoundaryConditions(),
        dtype=conversion.dtype,
    )
    return Match("solvent", term)
