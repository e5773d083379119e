"""Adds the massless particles that a force field has and a structure lacks, as for TIP4P."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..frames import Frame
from ..topologies import water_topology
from .preparation import coords_of, modeller_for, seeded

# The pre-equilibrated boxes that OpenMM fills with, by the particles in a molecule.
_WATER_BOXES = {4: "tip4pew", 5: "tip5p"}
_ONE_WATER = np.array([[0.0, 0.0, 0.0], [0.096, 0.0, 0.0], [-0.024, 0.093, 0.0]])


def has_extra_particles(forcefield: Any) -> bool:
    return any(kind.element is None for kind in forcefield._atomTypes.values())


def add_extra_particles(
    topology: Any, frame: Frame, forcefield: Any
) -> tuple[Any, Frame, list[int]]:
    """Each goes to the end of its residue. The list holds their indices.

    Nothing changes if a residue has extra particles of another kind, which OpenMM would replace.
    """
    modeller = modeller_for(topology, frame)
    with seeded(0):  # a site that is built on a site gets a random place at first
        modeller.addExtraParticles(forcefield)
    added: list[int] = []
    for old, new in zip(topology.residues(), modeller.topology.residues(), strict=True):
        if len(new) != len(old):
            if any(atom.element is None for atom in old.atoms()):
                return topology, frame, []
            added += [atom.index for atom in new.atoms() if atom.element is None]
    return modeller.topology, Frame(coords_of(modeller), frame.box), added


def water_model(forcefield: Any) -> str:
    """The name by which OpenMM's Modeller adds water with the force field's number of sites."""
    if not has_extra_particles(forcefield):
        return "tip3p"
    try:
        water = add_extra_particles(water_topology(1), Frame(_ONE_WATER, None), forcefield)[0]
    except ValueError:  # no template, which is reported once the water has been added
        return "tip3p"
    return _WATER_BOXES.get(water.getNumAtoms(), "tip3p")
