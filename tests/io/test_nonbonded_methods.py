"""LJPME, Ewald, parameter offsets and the other pair terms, beside OpenMM's Reference platform."""

import numpy as np
import openmm as mm
import pytest
import sample_files as samples
import torch
from openmm import app, unit
from sample_files import TRICLINIC, nonbonded_force

import torchff
from torchff.io.convert import convert_system
from torchff.terms.inverse_powers import LennardJones1264
from torchff.terms.listed_pairs import ListedPairs

COORDS = samples.ethanol_coords()
LENNARD_JONES = "4*e*((s/r)^12 - (s/r)^6)"
QUADRATURE = 1e-5  # OpenMM integrates the tail of a custom force numerically


@pytest.fixture
def system(xml):
    system = app.ForceField(str(xml)).createSystem(
        samples.ethanol_topology(TRICLINIC), nonbondedMethod=app.PME, nonbondedCutoff=0.9
    )
    for index in reversed(range(system.getNumForces())):
        if not isinstance(system.getForce(index), mm.NonbondedForce):
            system.removeForce(index)
    nonbonded_force(system).setPMEParameters(2.9, 20, 21, 24)
    nonbonded_force(system).setLJPMEParameters(3.3, 12, 15, 14)
    return system


def context_of(system, coords=COORDS):
    context = mm.Context(system, mm.VerletIntegrator(1e-3), mm.Platform.getPlatform("Reference"))
    context.setPositions(coords)
    return context


def answer(context):
    state = context.getState(energy=True, forces=True)
    found = state.getPotentialEnergy(), state.getForces(asNumpy=True)
    return [each.value_in_unit_system(unit.md_unit_system) for each in found]


def inputs(context):
    state = context.getState(positions=True)
    found = state.getPositions(asNumpy=True), state.getPeriodicBoxVectors(asNumpy=True)
    return [torch.tensor(each.value_in_unit(unit.nanometer)) for each in found]


def assert_matches(term, context, energy_error=0.0):
    want_energy, want_forces = answer(context)
    energy, forces = term.energy_and_forces(*inputs(context))
    assert energy.item() == pytest.approx(want_energy, rel=1e-8, abs=1e-8 + energy_error)
    assert np.linalg.norm(forces.numpy() - want_forces) < 1e-8 * np.linalg.norm(want_forces)


def convert(system):
    return torchff.from_openmm(system, dtype=torch.float64).terms["nonbonded"]


def set_method(system, method):
    force = nonbonded_force(system)
    force.setNonbondedMethod(getattr(force, method))
    if method == "Ewald":
        system.setDefaultPeriodicBoxVectors(*np.diag(np.diag(TRICLINIC)))
    return force


@pytest.mark.parametrize("nearest_image", [False, True])
def test_ljpme_with_molecules_split_across_the_box(system, nearest_image):
    force = set_method(system, "LJPME")
    force.setExceptionsUsePeriodicBoundaryConditions(nearest_image)
    force.setUseSwitchingFunction(True)  # which has no effect, like the dispersion correction
    force.setSwitchingDistance(0.6)
    force.setUseDispersionCorrection(True)
    coords = COORDS.copy()
    coords[[1, 7, 13]] += TRICLINIC
    term = convert(system)
    assert term.dispersion_pme == torchff.PME(3.3, (12, 15, 14), order=5)
    assert_matches(term, context_of(system, coords))


@pytest.mark.parametrize("tolerance", [5e-4, 1e-5])
def test_ljpme_from_a_tolerance_is_as_accurate_as_openmms(rng, tolerance):
    system, force = mm.System(), mm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors(*np.diag([2.1, 2.3, 2.6]))
    coords = (np.array(list(np.ndindex(6, 6, 7))) + rng.uniform(-0.2, 0.2, (252, 3))) * 0.35
    for _ in coords:
        system.addParticle(1)
        force.addParticle(0, rng.uniform(0.2, 0.3), rng.uniform(0.2, 1))
    force.setNonbondedMethod(force.LJPME)
    force.setEwaldErrorTolerance(tolerance)
    system.addForce(force)
    context, term = context_of(system, coords), convert(system)
    forces = term.energy_and_forces(*inputs(context))[1].numpy()

    alpha = force.getLJPMEParametersInContext(context)[0]
    assert term.dispersion_pme.alpha == pytest.approx(alpha)
    term.dispersion_pme = torchff.PME(alpha, (60, 60, 64), order=8)
    converged = term.energy_and_forces(*inputs(context))[1].numpy()
    assert 0 < np.linalg.norm(forces - converged) < np.linalg.norm(answer(context)[1] - converged)


@pytest.mark.parametrize("tolerance", [0.05, 5e-3, 5e-4, 1e-5, 1e-8])
def test_ewald_takes_the_waves_that_openmm_does(system, tolerance):
    force = set_method(system, "Ewald")
    force.setEwaldErrorTolerance(tolerance)
    force.setParticleParameters(0, 1.0, 0.3, 0.4)  # a net charge
    system.setDefaultPeriodicBoxVectors(*np.diag([1.9, 2.7, 4.4]))
    assert_matches(convert(system), context_of(system))


@pytest.mark.parametrize("method", ["Ewald", "PME", "LJPME"])
def test_reciprocal_space_alone(system, method):
    set_method(system, method).setIncludeDirectSpace(False)
    assert_matches(convert(system), context_of(system))


def add_offsets(force):
    """On atoms with and without Lennard-Jones, on a 1-4 pair, and on a pair that was excluded."""
    force.addGlobalParameter("a", 0.25)
    force.addGlobalParameter("b", 0.5)
    force.addParticleParameterOffset("a", 1, 0.3, 0.02, 0.1)
    force.addParticleParameterOffset("b", 1, -0.1, 0.0, 0.05)
    force.addParticleParameterOffset("b", 8, 0.2, -0.01, 0.2)
    rows = [force.getExceptionParameters(i) for i in range(force.getNumExceptions())]
    for name, interacts in (("a", True), ("b", False)):
        last = max(i for i, row in enumerate(rows) if (row[2]._value != 0) == interacts)
        force.addExceptionParameterOffset(name, last, 0.1, 0.01 if interacts else -0.9, 0.2)


@pytest.mark.parametrize("method", ["NoCutoff", "CutoffPeriodic", "PME", "LJPME", "Ewald"])
def test_parameter_offsets(system, method):
    add_offsets(set_method(system, method))
    term, context = convert(system), context_of(system)
    assert len(term.scaled_pairs) > 0
    assert_matches(term, context)
    for values in ({"a": 0.0, "b": 0.0}, {"a": 1.0, "b": 0.1}, {"a": 0.4, "b": 0.9}):
        for name, value in values.items():
            context.setParameter(name, value)
            term.globals[name].data.fill_(value)
        assert_matches(term, context)

    term(*inputs(context)).backward()
    for name, value in values.items():
        energies = []
        for step in (1e-5, -1e-5, 0):
            context.setParameter(name, value + step)
            energies.append(answer(context)[0])
        slope = (energies[0] - energies[1]) / 2e-5
        assert term.globals[name].grad.item() == pytest.approx(slope, rel=1e-6)


def test_a_declared_pair_does_not_follow_an_offset_from_zero(system):
    force = nonbonded_force(system)
    declared = convert(system)
    first, second = declared.scaled_pairs[0].tolist()
    force.setParticleParameters(first, 0, 0.3, 0)
    force.addException(first, second, 0, 0.3, 0, replace=True)
    force.addGlobalParameter("a", 1)
    force.addParticleParameterOffset("a", first, 0.5, 0, 0.3)
    one_four = torchff.ScaledPairs(declared.scaled_pairs.numpy(), 0.8, 0.5)
    assert_matches(convert_system(system, torch.float64, one_four).model, context_of(system))


def test_an_offset_outside_the_force_is_refused(system):
    nonbonded_force(system).addGlobalParameter("a", 1)
    nonbonded_force(system).addParticleParameterOffset("a", 27, 0.5, 0, 0)
    with pytest.raises(ValueError, match=r"particle offsets .* from 0 to 26, got 27"):
        convert(system)


def custom_system(expression, exclusions, **per_atom):
    system, force = mm.System(), mm.CustomNonbondedForce(expression)
    system.setDefaultPeriodicBoxVectors(*TRICLINIC)
    for name in per_atom:
        force.addPerParticleParameter(name)
    for values in zip(*per_atom.values(), strict=True):
        system.addParticle(1)
        force.addParticle([float(each) for each in values])
    for pair in exclusions.tolist():
        force.addExclusion(*pair)
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setCutoffDistance(0.9)
    force.setUseSwitchingFunction(True)
    force.setSwitchingDistance(0.5)
    force.setUseLongRangeCorrection(True)
    system.addForce(force)
    return system, force


def bond_force(expression, pairs, **per_bond):
    force = mm.CustomBondForce(expression)
    for name in per_bond:
        force.addPerBondParameter(name)
    for pair, *values in zip(pairs.tolist(), *per_bond.values(), strict=True):
        force.addBond(*pair, values)
    return force


def assert_matches_with_tail(term, system):
    context = context_of(system)
    tail = term.interaction_energies(*inputs(context))["tail"].energies.item()
    assert abs(tail) > 0.01
    assert_matches(term, context, QUADRATURE * abs(tail))


CUT = {"cutoff": 0.9, "switch_distance": 0.5, "dispersion_correction": True, "dtype": torch.float64}


def test_the_geometric_rule(system, rng):
    source = convert(system)
    sigma, epsilon = rng.uniform([0.15, 0.2], [0.35, 0.8], (4, 2))[np.arange(27) % 4].T
    sigma[3], epsilon[5] = 0, 0
    scaled = torchff.ScaledPairs(source.scaled_pairs, 0.5, 0.4)
    term = torchff.Nonbonded(
        np.zeros(27), sigma, epsilon, combining_rule="geometric", exclusions=source.exclusions,
        scaled_pairs=scaled, **CUT,
    )  # fmt: skip
    rule = "; s = sqrt(s1*s2); e = sqrt(e1*e2)"
    restated, _ = custom_system(LENNARD_JONES + rule, source.exclusions, s=sigma, e=epsilon)
    s, e = (np.sqrt(each[scaled.pairs.numpy()].prod(1)) for each in (sigma, epsilon))
    restated.addForce(bond_force(LENNARD_JONES, scaled.pairs, s=s, e=0.4 * e))
    assert_matches_with_tail(term, restated)


def test_12_6_4(system, rng):
    exclusions, types = convert(system).exclusions, np.arange(27) % 4 % 3
    tables = {"a": 1e-7, "b": 1e-3, "c": 1e-2}
    tables = {name: size * rng.uniform(0.5, 1, (3, 3)) for name, size in tables.items()}
    tables = {name: table + table.T for name, table in tables.items()}
    expression = "a(t1, t2)/r^12 - b(t1, t2)/r^6 - c(t1, t2)/r^4"
    restated, force = custom_system(expression, exclusions, t=types)
    for name, table in tables.items():
        force.addTabulatedFunction(name, mm.Discrete2DFunction(3, 3, table.ravel()))
    term = LennardJones1264(types, *tables.values(), exclusions=exclusions, **CUT)
    assert_matches_with_tail(term, restated)


def test_listed_pairs(system, rng):
    pairs = convert(system).scaled_pairs
    s, e, q = rng.uniform([0.2, 0.1, -0.2], [0.3, 0.5, 0.2], (len(pairs), 3)).T
    system.removeForce(0)
    system.addForce(bond_force(f"100*q/r + {LENNARD_JONES}", pairs, s=s, e=e, q=q))
    assert_matches(ListedPairs(pairs, s, e, q, coulomb_constant=100), context_of(system))
