"""AmoebaVdwForce, against OpenMM's Reference platform."""

import itertools

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import torchff

mm = pytest.importorskip("openmm")

ATOMS, CUTOFF = 54, 0.7
BOX = np.array([[2.4, 0, 0], [0.5, 2.3, 0], [-0.4, 0.3, 2.5]])
SIGMA, EPSILON = [0.17, 0.5, 0.13, 0.15, 0.11], [0.5, 1.0, 0.06, 0.0, 0.3]  # the second is unused
TYPES = [0, 2, 4, 3, 2, 2] * 9
PARENTS = np.arange(ATOMS) // 2 * 2
REDUCTIONS = np.tile([0.0, 0.91, 1.0, 0.8, 0.0, 1.0], 9)


def positions():
    """Molecules of two atoms, across a corner of the box."""
    rng = np.random.default_rng(0)
    centers = 0.45 * np.indices((3, 3, 3)).reshape(3, -1).T + rng.normal(-0.5, 0.03, (27, 3))
    return (centers[:, None] + rng.normal(0, 0.04, (27, 2, 3))).reshape(-1, 3)


def straddling_pairs():
    """The Reference platform tests the cutoff on atoms, and torchff on sites."""
    coords = positions()
    moved = np.where(REDUCTIONS == 0, 0, 1 - REDUCTIONS)[:, None]
    sites = coords + moved * (coords[PARENTS] - coords)
    atoms_in, sites_in = (np.linalg.norm(x - x[:, None], axis=2) <= CUTOFF for x in (coords, sites))
    return atoms_in != sites_in


def make_force(typed=True, periodic=True, scales=(1.0,)):
    force = mm.AmoebaVdwForce()
    force.setNonbondedMethod(force.CutoffPeriodic if periodic else force.NoCutoff)
    force.setCutoffDistance(CUTOFF)
    straddling = straddling_pairs()
    for i, (kind, scale) in enumerate(zip(TYPES, itertools.cycle(scales))):
        own = (kind,) if typed else (SIGMA[kind], EPSILON[kind])
        force.addParticle(int(PARENTS[i]), *own, REDUCTIONS[i], False, scale)
        force.setParticleExclusions(i, [i, i ^ 1, *np.flatnonzero(straddling[i]).tolist()])
    if typed:
        for values in zip(SIGMA, EPSILON, strict=True):
            force.addParticleType(*values)
        for row in [(0, 2, 0.2, 0.9), (2, 0, 0.28, 0.4), (4, 4, 0.25, 0.2), (1, 3, 0.3, 0.7)]:
            force.addTypePair(*row)
    return force


def system_of(force):
    system = mm.System()
    for _ in range(force.getNumParticles()):
        system.addParticle(12.0)
    system.setDefaultPeriodicBoxVectors(*BOX)
    system.addForce(force)
    return system


def check(force, dtype=torch.float64, tolerance=1e-9):
    """OpenMM's correction expands the switch in powers of r, which rounds it by about 1e-10."""
    coords, system = positions(), system_of(force)
    if force.usesPeriodicBoundaryConditions():
        coords[:10] += [2, -1, 1] @ BOX
    context = mm.Context(system, mm.VerletIntegrator(1), mm.Platform.getPlatformByName("Reference"))
    context.setPositions(coords)
    state = context.getState(getEnergy=True, getForces=True)
    expected = state.getForces(asNumpy=True)._value
    model = torchff.from_openmm(system, dtype, torch.get_default_device())
    energy, forces = model.energy_and_forces(*(torch.tensor(x, dtype=dtype) for x in (coords, BOX)))
    assert energy.item() == pytest.approx(state.getPotentialEnergy()._value, rel=tolerance)
    assert_allclose(forces.cpu(), expected, rtol=0, atol=tolerance * np.abs(expected).max())
    return model.terms["vdw"]


@pytest.mark.parametrize("sigma_rule", ["ARITHMETIC", "GEOMETRIC", "CUBIC-MEAN"])
@pytest.mark.parametrize("epsilon_rule", ["ARITHMETIC", "GEOMETRIC", "HARMONIC", "W-H", "HHG"])
def test_the_combining_rules(sigma_rule, epsilon_rule):
    force = make_force(typed=False)
    force.setSigmaCombiningRule(sigma_rule)
    force.setEpsilonCombiningRule(epsilon_rule)
    assert len(check(force).sigma) == 4


@pytest.mark.parametrize("typed", [True, False])
@pytest.mark.parametrize("potential", ["Buffered147", "LennardJones"])
@pytest.mark.parametrize("method", ["no cutoff", "cutoff", "corrected"])
def test_potentials_and_methods_with_scales(typed, potential, method):
    force = make_force(typed, method != "no cutoff", scales=(1.0, 0.4, 1.0, 0.0, 1.0))
    force.setPotentialFunction(getattr(force, potential))
    force.setUseDispersionCorrection(method != "cutoff")
    check(force)


def test_float32():
    check(make_force(), torch.float32, 3e-5)


@pytest.mark.parametrize("cutoff", [0.36, 0.9, 1.1])
def test_the_correction_alone(cutoff):
    """The first cutoff is hardly beyond the minimum, which is the hardest for the quadrature."""
    force = make_force()
    force.setCutoffDistance(cutoff)
    for i in range(ATOMS):
        force.setParticleExclusions(i, list(range(ATOMS)))
    check(force)


def test_alchemical_particles_are_refused():
    force = make_force()
    force.setParticleParameters(1, 0, 1.0, 0.0, 0.91, True, 2)
    check(force)  # without a method, the flag means nothing
    force = make_force()
    force.setAlchemicalMethod(force.Decouple)
    system = system_of(force)
    torchff.from_openmm(system)
    force.setParticleParameters(1, 0, 1.0, 0.0, 0.91, True, 2)
    with pytest.raises(ValueError, match="not support AmoebaVdwForce with alchemical particles"):
        torchff.from_openmm(system)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda f: f.setParticleExclusions(0, [53]), "got 53 for particle 0 but not the reverse"),
        (lambda f: f.setSigmaCombiningRule("MEDIAN"), "sigma_rule must be one of .* got 'median'"),
        (lambda f: f.setParticleParameters(1, 0, 1, 0, 0.9, False, 5), "from 0 to 4, got 5"),
        (lambda f: f.setParticleParameters(1, 54, 1, 0, 0.9, False, 2), "parents must hold"),
    ],
)
def test_bad_forces(edit, message):
    force = make_force()
    edit(force)
    with pytest.raises(ValueError, match=message):
        torchff.from_openmm(system_of(force))


@pytest.mark.parametrize(
    "name", ["AmoebaWcaDispersionForce", "AmoebaGeneralizedKirkwoodForce", "HippoNonbondedForce"]
)
def test_its_relatives_are_refused(name):
    system = system_of(make_force())
    system.addForce(getattr(mm, name)())
    with pytest.raises(ValueError, match=f"does not support {name}$"):
        torchff.from_openmm(system)
