"""Hessians and normal modes, against closed forms and OpenMM."""

import math

import numpy as np
import pytest
import torch

import torchff

DOUBLE = {"dtype": torch.float64}
AXIS = np.array([2.0, -1.0, 2.0]) / 3
CARBON, OXYGEN = 12.011, 15.999
AVOGADRO, DALTON, LIGHT_SPEED = 6.02214076e23, 1.66053906892e-27, 299792458  # CODATA 2022, in SI


def wavenumber(stiffness, mass):
    """In cm⁻¹, from kJ/mol/nm² and daltons, by way of SI units."""
    newtons_per_metre = stiffness * 1e3 / AVOGADRO / 1e-18
    omega = math.sqrt(newtons_per_metre / (mass * DALTON))
    return omega / (math.tau * LIGHT_SPEED * 100)


def along_axis(*places):
    return torch.tensor(np.outer(places, AXIS) + np.array([0.3, 0.5, -0.2]))


def diatomic(k=1.1e6, masses=(CARBON, OXYGEN), periodic=None, **options):
    bond = torchff.HarmonicBond([[0, 1]], 0.113, k, periodic=periodic, **DOUBLE)
    return torchff.Model({"bond": bond}, masses=masses, **options), along_axis(0, 0.113)


@pytest.mark.parametrize("sign", [1, -1], ids=["minimum", "maximum"])
def test_a_diatomic(sign):
    model, coords = diatomic(sign * 1.1e6)
    block = sign * 1.1e6 * np.outer(AXIS, AXIS)
    expected = torch.tensor(np.block([[block, -block], [-block, block]]))
    torch.testing.assert_close(model.hessian(coords), expected)

    frequencies, modes = model.normal_modes(coords)
    reduced = CARBON * OXYGEN / (CARBON + OXYGEN)
    assert frequencies.tolist() == pytest.approx([sign * wavenumber(1.1e6, reduced)], rel=1e-8)
    mode = np.outer([OXYGEN**0.5, -(CARBON**0.5)], AXIS) / (CARBON + OXYGEN) ** 0.5
    assert abs(float((modes[0] * torch.tensor(mode)).sum())) == pytest.approx(1)


@pytest.mark.parametrize("bent_by", [0, 1e-6])
def test_a_linear_triatomic(bent_by):
    k, k_angle, length = 8e5, 450.0, 0.116
    terms = {
        "bond": torchff.HarmonicBond([[0, 1], [1, 2]], length, k, **DOUBLE),
        "angle": torchff.HarmonicAngle([[0, 1, 2]], math.pi, k_angle, **DOUBLE),
    }
    coords = along_axis(-length, 0, length)
    coords[1, 0] += bent_by
    model = torchff.Model(terms, masses=[OXYGEN, CARBON, OXYGEN])
    frequencies, modes = model.normal_modes(coords)
    light = OXYGEN / (1 + 2 * OXYGEN / CARBON)
    bend = wavenumber(2 * k_angle / length**2, light)
    expected = [bend, bend, wavenumber(k, OXYGEN), wavenumber(k, light)]
    assert frequencies.tolist() == pytest.approx(expected, rel=1e-4 if bent_by else 1e-8)
    torch.testing.assert_close(modes.flatten(1) @ modes.flatten(1).T, torch.eye(4, **DOUBLE))


@pytest.mark.parametrize(
    ("periodic", "options", "count"),
    [
        (None, {}, 3),
        (False, {}, 1),
        (None, {"remove_rotations": True}, 1),
        (None, {"remove_translations": False}, 6),
    ],
)
def test_rigid_motions_in_a_box(periodic, options, count):
    model, coords = diatomic(periodic=periodic)
    frequencies, modes = model.normal_modes(coords, 2 * torch.eye(3, **DOUBLE), **options)
    assert modes.shape == (count, 2, 3)
    expected = [0.0] * (count - 1) + model.normal_modes(coords).frequencies.tolist()
    assert frequencies.tolist() == pytest.approx(expected, abs=1e-3)


def test_one_atom_has_no_modes():
    model, coords = torchff.Model({}, masses=[OXYGEN], **DOUBLE), along_axis(0.7)
    assert torch.equal(model.hessian(coords), torch.zeros(3, 3, **DOUBLE))
    assert model.normal_modes(coords).modes.shape == (0, 1, 3)


def test_against_differences_of_openmm_forces():
    openmm = pytest.importorskip("openmm")
    system, bonds = openmm.System(), openmm.HarmonicBondForce()
    angles, torsions = openmm.HarmonicAngleForce(), openmm.PeriodicTorsionForce()
    nonbonded = openmm.NonbondedForce()
    for mass, charge in [(1.008, 0.4), (OXYGEN, -0.4), (OXYGEN, -0.4), (1.008, 0.4)]:
        system.addParticle(mass)
        nonbonded.addParticle(charge, 0.2, 0.3)
    for i, length in enumerate([0.097, 0.147, 0.097]):
        bonds.addBond(i, i + 1, length, 4e5)
    for i in range(2):
        angles.addAngle(i, i + 1, i + 2, 1.75, 500.0)
    torsions.addTorsion(0, 1, 2, 3, 2, 0.3, 6.0)
    nonbonded.createExceptionsFromBonds([(0, 1), (1, 2), (2, 3)], 1 / 1.2, 0.5)
    for force in (bonds, angles, torsions, nonbonded):
        system.addForce(force)
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(1.0), platform)
    context.setPositions([[0.09, 0, -0.02], [0, 0, 0], [0, 0, 0.147], [-0.03, 0.09, 0.17]])
    openmm.LocalEnergyMinimizer.minimize(context, 1e-6)
    x = np.array(context.getState(getPositions=True).getPositions(asNumpy=True))

    def forces(positions):
        context.setPositions(positions)
        return np.array(context.getState(getForces=True).getForces(asNumpy=True)).ravel()

    steps = 1e-6 * np.eye(12).reshape(12, 4, 3)
    expected = np.array([(forces(x - step) - forces(x + step)) / 2e-6 for step in steps])
    coords = torch.tensor(x)
    model = torchff.from_openmm(system, torch.float64, coords.device)
    np.testing.assert_allclose(model.hessian(coords).cpu(), expected, atol=1e-2)

    weights = np.repeat(model.masses.tolist(), 3) ** -0.5
    squares, vectors = np.linalg.eigh(expected * np.outer(weights, weights))
    frequencies, modes = model.normal_modes(coords)
    assert frequencies.tolist() == pytest.approx([wavenumber(s, 1) for s in squares[6:]], rel=1e-5)
    overlaps = modes.flatten(1).cpu().numpy() @ vectors[:, 6:]
    np.testing.assert_allclose(abs(overlaps), np.eye(6), atol=1e-4)


def test_a_periodic_hessian_is_the_slope_of_the_forces(coords, box, rng):
    pme = torchff.PME(3.0, (8, 8, 10), 6)
    term = torchff.Nonbonded([0.5, -0.3, 0.2], 0.1, 0.4, cutoff=0.9, electrostatics=pme, **DOUBLE)
    coords, step = coords[:3], 1e-6 * torch.tensor(rng.normal(size=(3, 3)))
    up, down = (term.energy_and_forces(coords + each, box)[1] for each in (step, -step))
    with torch.inference_mode():
        hessian = term.hessian(coords.clone(), box.clone())
    torch.testing.assert_close(
        hessian @ step.flatten(), (down - up).flatten() / 2, atol=1e-9, rtol=1e-6
    )


def test_large_systems_are_refused():
    coords = torch.zeros(1, 3).expand(10**6, 3)  # whose Hessian could not be allocated
    model = torchff.Model({}, masses=torch.ones(10**6))
    for method in (model.hessian, model.normal_modes):
        with pytest.raises(ValueError, match="at most 2,000 atoms for a Hessian, got 1,000,000"):
            method(coords)
    model, coords = diatomic()
    with pytest.raises(ValueError, match="at most 1 atoms"):
        model.normal_modes(coords, max_atoms=1)
    with pytest.raises(ValueError, match="coords must be one frame"):
        model.hessian(coords[None])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"masses": None}, "must have masses"),
        ({"masses": [1.0, 0.0]}, "masses must be positive"),
        ({"constraint_pairs": [[0, 1]], "constraint_lengths": 0.1}, "no constraints"),
    ],
)
def test_models_without_normal_modes_are_refused(options, message):
    model, coords = diatomic(**options)
    with pytest.raises(ValueError, match=message):
        model.normal_modes(coords)
