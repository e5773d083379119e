"""Small custom forces with seeded values, and their comparison with OpenMM's Reference platform."""

import numpy as np
import openmm as mm
import torch

from torchff.io.converters.base import Conversion
from torchff.io.converters.matching import match

ATOMS = 27
BOX = np.array([[1.2, 0, 0], [0.1, 1.2, 0], [0, -0.2, 1.2]])
_GRID = np.indices((3, 3, 3)).reshape(3, -1).T
COORDS = 0.4 * _GRID + np.random.default_rng(0).uniform(-0.08, 0.08, (ATOMS, 3))
ITEMS = 12
_WIDTHS = {"Bond": 2, "Angle": 3, "Torsion": 4, "External": 1}


def spread(low, high, count=ITEMS):
    return np.random.default_rng(abs(hash((low, high)))).uniform(low, high, count)


def bonded(kind, text, values, globals=(), periodic=False):
    force = getattr(mm, f"Custom{kind}Force")(text)
    item = "Particle" if kind == "External" else kind
    for name in values:
        getattr(force, f"addPer{item}Parameter")(name)
    for name, value in dict(globals).items():
        force.addGlobalParameter(name, value)
    rng = np.random.default_rng(1)
    for i in range(ITEMS):
        atoms = rng.choice(ATOMS, _WIDTHS[kind], replace=False).tolist()
        row = [float(np.broadcast_to(each, ITEMS)[i]) for each in values.values()]
        getattr(force, f"add{item}")(*atoms, row)
    if periodic:
        force.setUsesPeriodicBoundaryConditions(True)
    return force


def add_particles(force, values):
    for name in values:
        force.addPerParticleParameter(name)
    for i in range(ATOMS):
        force.addParticle([float(each[i]) for each in values.values()])
    return force


def system_of(*forces):
    system = mm.System()
    for _ in range(ATOMS):
        system.addParticle(12)
    system.setDefaultPeriodicBoxVectors(*BOX)
    for force in forces:
        system.addForce(mm.XmlSerializer.clone(force))
    return system


def matched(force, dtype=torch.float64):
    return match(force, Conversion(system_of(), dtype, None))


def reference(force, coords=COORDS, **globals):
    """The energy and the forces."""
    platform = mm.Platform.getPlatform("Reference")
    context = mm.Context(system_of(force), mm.VerletIntegrator(1e-3), platform)
    context.setPositions(coords)
    for name, value in globals.items():
        context.setParameter(name, value)
    state = context.getState(energy=True, forces=True)
    return state.getPotentialEnergy()._value, state.getForces(asNumpy=True)._value


def assert_agrees(term, force, coords=COORDS, tolerance=1e-10, **globals):
    expected_energy, expected_forces = reference(force, coords, **globals)
    dtype = next(term.parameters()).dtype
    box = torch.tensor(BOX, dtype=dtype) if force.usesPeriodicBoundaryConditions() else None
    energy, forces = term.energy_and_forces(torch.tensor(coords, dtype=dtype), box)
    assert expected_energy != 0 and expected_forces.any()
    np.testing.assert_allclose(energy.item(), expected_energy, rtol=tolerance)
    np.testing.assert_allclose(forces, expected_forces, atol=tolerance * abs(expected_forces).max())


def assert_matches(force, kind, **options):
    found = matched(force)
    assert found is not None and type(found.term).__name__ == kind
    assert_agrees(found.term, force, **options)
    return found
