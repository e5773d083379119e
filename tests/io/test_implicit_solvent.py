"""Generalized Born beside OpenMM's Reference platform."""

import numpy as np
import openmm
import pytest
import torch
from openmm.app.internal import customgbforces
from point_sets import spaced

import torchff

BOX = np.diag([2.1, 2.2, 2.3])
METHODS = ["NoCutoff", "CutoffNonPeriodic", "CutoffPeriodic"]


def assert_matches(force, coords, path):
    system = openmm.System()
    for _ in coords:
        system.addParticle(1.0)
    system.setDefaultPeriodicBoxVectors(*BOX)
    system.addForce(force)
    assert [route.path for route in torchff.io.explain(system)] == [path]
    context = openmm.Context(
        system, openmm.VerletIntegrator(1e-3), openmm.Platform.getPlatform("Reference")
    )
    context.setPositions(coords)
    state = context.getState(energy=True, forces=True)
    model = torchff.from_openmm(system, dtype=torch.float64)
    energy, forces = model.energy_and_forces(torch.tensor(coords), torch.tensor(BOX))
    assert energy.item() == pytest.approx(state.getPotentialEnergy()._value, rel=1e-11)
    np.testing.assert_allclose(forces, state.getForces(asNumpy=True)._value, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_obc_force(method, rng):
    coords = spaced(rng, BOX, 60, 0.15)
    coords[1] = coords[0] + 0.02  # wholly inside its neighbor's sphere
    values = rng.uniform([-0.7, 0.11, 0.7], [0.7, 0.19, 0.9], (60, 3))
    values[:2, 1] = 0.25, 0.1
    force = openmm.GBSAOBCForce()
    for row in values:
        force.addParticle(*row)
    force.setNonbondedMethod(getattr(force, method))
    force.setSoluteDielectric(2.0)
    force.setSolventDielectric(40.0)
    force.setSurfaceAreaEnergy(3.1)
    assert_matches(force, coords, "native")


@pytest.mark.parametrize(
    ("method", "kappa", "surface"),
    [("NoCutoff", 0.0, "ACE"), ("CutoffNonPeriodic", 1.2, None), ("CutoffPeriodic", 0.7, "ACE")],
)
@pytest.mark.parametrize("model", ["HCT", "OBC1", "OBC2", "GBn", "GBn2"])
def test_ambers_models(model, method, kappa, surface, rng):
    coords = spaced(rng, BOX, 60, 0.15)
    cutoff = None if method == "NoCutoff" else 1.0
    force = getattr(customgbforces, f"GBSA{model}Force")(60.0, 1.5, surface, cutoff, kappa)
    for radius in rng.choice([0.12, 0.155, 0.17], len(coords)):
        rescaling = rng.uniform(0.4, 0.9, 3 * (model == "GBn2"))
        screening = rng.uniform(-0.7 if model == "GBn2" else 0.6, 1.0)
        force.addParticle([rng.uniform(-0.7, 0.7), radius, screening, *rescaling])
    force.finalize()
    force.setNonbondedMethod(getattr(force, method))
    assert_matches(force, coords, "matched")
