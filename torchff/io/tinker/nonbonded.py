"""AMOEBA's van der Waals and multipole forces, from the builders behind OpenMM's TinkerFiles."""

from __future__ import annotations

import math
from itertools import count
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...units import ANGSTROM, KILOCALORIE
from ..extras import require
from .parameters import Parameters

_BOHR = 0.052917720859  # nm: OpenMM's older value, so that its XML files give the same moments
_FULL_QUADRUPOLE = (0, 1, 3, 1, 2, 4, 3, 4, 5)  # from its lower triangle
# Tinker's defaults for PME, in Å.
_EWALD_LEVEL, _MESH_DENSITY = 1e-8, 1.2
_SMALLEST_MESH = 16  # along an axis, as in Tinker
_LARGEST_MESH = 4096


def add_vdw(
    system: Any, parameters: Parameters, types: list[int], topology: Any, arguments: dict[str, Any]
) -> None:
    word = parameters.word
    index = word("vdwindex").lower()
    keys = types if index == "type" else [parameters.types[each].atom_class for each in types]
    # The builder takes radii at the minimum, since it does not convert those of pairs.
    builder = require("openmm.app.internal.amoebaforces").AmoebaVdwForceBuilder(
        *(word("vdwtype"), word("radiusrule"), "R-MIN", "RADIUS", word("epsilonrule")),
        *(parameters.number("vdw-13-scale"), 1.0, 1.0),
    )
    to_minimum = ANGSTROM * (2 ** (1 / 6) if word("radiustype") == "SIGMA" else 1)
    to_radius = to_minimum * (0.5 if word("radiussize") == "DIAMETER" else 1)
    table, present = parameters.table("vdw"), dict.fromkeys(keys)
    for key in present:
        if (key,) not in table:
            raise ValueError(f"there is no vdw entry for the {index} {key}")
        size, depth, reduction = [*table[key,].values, 0.0][:3]
        builder.registerClassParams(key, size * to_radius, abs(depth) * KILOCALORIE, reduction)
    for (a, b), (_, (size, depth), _) in parameters.table("vdwpair").items():
        if a <= b and a in present and b in present:
            builder.registerPairParams(a, b, size * to_minimum, abs(depth) * KILOCALORIE)
    method, cutoff = arguments["nonbondedMethod"], arguments["vdwCutoff"]
    force = builder.getForce(system, method, cutoff, arguments["useDispersionCorrection"])
    # Tinker moves the site of any atom that has one bond, and the builder only that of a hydrogen.
    stand_in = SimpleNamespace(element=require("openmm.app").element.hydrogen)
    builder.addParticles(force, keys, [stand_in] * len(keys), _bonds(topology))


def add_multipoles(
    system: Any, parameters: Parameters, types: list[int], topology: Any, arguments: dict[str, Any]
) -> Any:
    builders = require("openmm.app.internal.amoebaforces")
    builder, present = builders.AmoebaMultipoleForceBuilder(), dict.fromkeys(types)
    for (own,), values, _ in parameters.entries["multipole"]:
        axes, dipole = [own, *map(int, values[:3])], [value * _BOHR for value in values[4:7]]
        quadrupole = [values[7 + place] * _BOHR**2 / 3 for place in _FULL_QUADRUPOLE]
        moments = builders.MultipoleParams(axes, values[3], dipole, quadrupole)
        builder.registerMultipoleParams(own, moments)
    table = parameters.table("polarize")
    for own in present:
        if own not in builder.multipoleParams or (table and (own,) not in table):
            missing = "polarize" if own in builder.multipoleParams else "multipole"
            raise ValueError(f"there is no {missing} entry for the type {own}")
        volume, thole, *group = table[own,].values if table else (0.0, 0.0)
        response = builders.PolarizationParams(volume * ANGSTROM**3, thole, group)
        builder.registerPolarizationParams(own, response)
    names = ("nonbondedMethod", "nonbondedCutoff", "ewaldErrorTolerance", "polarization")
    force = builder.getForce(
        system,
        *(arguments[name] for name in (*names, "mutualInducedTargetEpsilon")),
        int(parameters.number("polar-iter")),
    )
    builder.addMultipoles(force, types, list(topology.atoms()), _bonds(topology))
    return force


def set_tinker_pme(force: Any, parameters: Parameters, box: np.ndarray) -> None:
    """The α and mesh that Tinker would use."""
    if "ewald-alpha" in parameters.settings:
        alpha = parameters.number("ewald-alpha")
    else:
        cutoff = force.getCutoffDistance().value_in_unit(require("openmm.unit").angstrom)
        low, alpha = 0.0, 10 / cutoff
        for _ in range(60):
            middle = (low + alpha) / 2
            is_low = math.erfc(middle * cutoff) / cutoff >= _EWALD_LEVEL
            low, alpha = (middle, alpha) if is_low else (low, middle)
    edges = np.linalg.norm(box, axis=1) / ANGSTROM
    least = parameters.mesh or [int(edge * _MESH_DENSITY - 1e-8) + 1 for edge in edges]
    if max(least) > _LARGEST_MESH:
        raise ValueError(
            f"the mesh must have at most {_LARGEST_MESH} points along an axis, got {max(least):g}:"
            " check pme-grid and the box"
        )
    sizes = (_even_and_smooth(max(each, _SMALLEST_MESH)) for each in least)
    force.setPMEParameters(alpha / ANGSTROM, *sizes)


def _even_and_smooth(least: int) -> int:
    """The next even number with no prime factor above 5."""
    return next(size for size in count(least + least % 2, 2) if 30**40 % size == 0)


def _bonds(topology: Any) -> list[tuple[int, int]]:
    return [(first.index, second.index) for first, second in topology.bonds()]
