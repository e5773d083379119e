"""Each kind of force gives a simulation the energy and forces that it gives the model."""

import numpy as np
import pytest
import torch
from md.systems import array
from numpy.testing import assert_allclose

import torchff
from torchff import LangevinMiddle, MonteCarloBarostat, Simulation
from torchff.terms.solvent import OBC2, GeneralizedBorn

LANGEVIN, ATOMS, EDGE = LangevinMiddle(300, 5, 0.001), 20, 2.0
CHAINS = np.arange(ATOMS).reshape(4, 5).tolist()
CHARGES = np.tile([0.3, -0.3], ATOMS // 2)


def start():
    """Four chains, of which two lie outside the box."""
    chain = np.cumsum([[0, 0, 0], [0.2, 0, 0], [0, 0.2, 0], [0, 0, 0.2], [0.15, 0.1, 0]], 0)
    places = np.array([[0, 0, 0], [0.7, 0, 0], [2, 0.7, 0], [0, -4, 0.7]])
    noise = np.random.default_rng(0).normal(0, 0.02, (ATOMS, 3))
    return torch.tensor((places[:, None] + chain).reshape(-1, 3) + noise)


def cmap(mm):
    force = mm.CMAPTorsionForce()
    force.addMap(6, np.random.default_rng(0).normal(0, 5, 36))
    for chain in CHAINS:
        force.addTorsion(0, *chain[:4], *chain[1:])
    return force


def rb(mm):
    force = mm.RBTorsionForce()
    for chain in CHAINS:
        force.addTorsion(*chain[:4], 1, 2, -3, 4, 5, -6)
    return force


def nonbonded(method, offset=False):
    def build(mm):
        force = mm.NonbondedForce()
        force.setNonbondedMethod(getattr(force, method))
        force.setCutoffDistance(0.9)
        force.setEwaldErrorTolerance(1e-2)
        for charge in CHARGES:
            force.addParticle(charge, 0.15, 0.5)
        force.addException(0, 1, 0, 1, 0)
        if offset:
            force.addGlobalParameter("lam", 0.5)
            force.addParticleParameterOffset("lam", 3, 0.5, 0.01, 0.1)
        return force

    return build


def born(mm):
    force = mm.GBSAOBCForce()
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setCutoffDistance(0.9)
    for charge in CHARGES:
        force.addParticle(charge, 0.15, 0.8)
    return force


def with_lambda(force):
    if "lam" in force.getEnergyFunction():
        force.addGlobalParameter("lam", 0.5)
    return force


def bonds(expression):
    def build(mm):
        force = with_lambda(mm.CustomBondForce(expression))
        for chain in CHAINS:
            force.addBond(chain[0], chain[3], [])
        return force

    return build


def external(expression):
    def build(mm):
        force = with_lambda(mm.CustomExternalForce(expression))
        force.addParticle(17, [])
        return force

    return build


def pairs(expression):
    def build(mm):
        force = with_lambda(mm.CustomNonbondedForce(expression))
        force.setNonbondedMethod(force.CutoffPeriodic)
        force.setCutoffDistance(0.9)
        for _ in range(ATOMS):
            force.addParticle([])
        return force

    return build


# What makes the force, and how many molecules it leaves.
FORCES = {
    "cmap": (cmap, 4),
    "rb": (rb, 8),
    "ljpme": (nonbonded("LJPME"), 19),
    "ewald": (nonbonded("Ewald"), 19),
    "offsets": (nonbonded("PME", offset=True), 19),
    "12-6-4": (pairs("1e-9/r^12 - 1e-4/r^6 - 1e-2/r^4"), 20),
    "born": (born, 20),
    "matched-bond": (bonds("500*lam*(r - 0.2)^2"), 16),
    "generic-bond": (bonds("50*lam*tanh(r)"), 16),
    "matched-external": (external("lam*((x - 1)^2 + (y - 1)^2 + (z - 1)^2)"), 20),
    "generic-external": (external("lam*x*y^2"), 20),
    "generic-pairs": (pairs("lam*sin(3*r)"), 20),
}


def assert_consistent(simulation):
    energy, forces = simulation.model.energy_and_forces(simulation.coords, simulation.box)
    assert forces.abs().max() > 0.1
    assert_allclose(array(simulation.forces), array(forces), atol=1e-8)
    assert_allclose(array(simulation.potential_energy), array(energy), atol=1e-8)


@pytest.mark.parametrize("name", FORCES)
def test_steps_under_a_barostat(name):
    mm = pytest.importorskip("openmm")
    (build, molecules), system, coords = FORCES[name], mm.System(), start()
    system.setDefaultPeriodicBoxVectors(*EDGE * np.eye(3))
    for _ in range(ATOMS):
        system.addParticle(12)
    system.addForce(build(mm))
    model = torchff.from_openmm(system, torch.float64, coords.device)
    box = EDGE * torch.eye(3, dtype=torch.float64)
    simulation = Simulation(model, coords, box, LANGEVIN, 1, barostat=MonteCarloBarostat(1, 2))
    assert simulation._atoms.molecules.count == molecules
    assert simulation.remove_com_every == (0 if "external" in name else 100)
    assert simulation._forces.suits_a_graph == ("generic" not in name)
    simulation.step(3)
    assert_consistent(simulation)
    for value in model.global_parameters().values():
        before = simulation.forces
        value.data.fill_(0.9)
        assert (simulation.forces - before).abs().max() > 0.1
        assert_consistent(simulation)


@pytest.mark.usefixtures("only_cpu")
def test_implicit_solvent_goes_on_bit_for_bit_whatever_else_the_model_does():
    def new():
        term = GeneralizedBorn(CHARGES, 0.15, 0.8, rescaling=OBC2, cutoff=0.9, dtype=torch.float64)
        model = torchff.Model({"born": term}, masses=[1.0] * ATOMS)
        return Simulation(model, start() % EDGE, None, LANGEVIN, 1)

    first, second = new(), new()
    first.step(60)
    second.load_state_dict(first.state_dict())
    second.model(start().flip(0))
    for each in (first, second):
        each.step(20)
    assert torch.equal(first.velocities, second.velocities)
    assert_consistent(first)


def test_a_change_of_a_string_is_followed(mixture):
    simulation = mixture.simulation(LANGEVIN)
    term = simulation.model.terms["nonbonded"]
    term.sigma.data[::2] = 0.15
    before = simulation.forces
    term.combining_rule = "geometric"
    assert (simulation.forces - before).abs().max() > 1e-3
    assert_consistent(simulation)
