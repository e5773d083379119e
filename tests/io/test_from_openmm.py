import copy
import subprocess
import sys

import numpy as np
import openmm as mm
import pytest
import sample_files as samples
import torch
from openmm import app, unit
from sample_files import TRICLINIC, nonbonded_force, openmm_answer

import torchff

METHODS = ["NoCutoff", "CutoffNonPeriodic", "CutoffPeriodic", "PME"]


@pytest.fixture(scope="module")
def protein(villin):
    pdb = app.PDBFile(str(villin))
    system = app.ForceField(*samples.AMBER14).createSystem(
        pdb.topology, nonbondedMethod=app.PME, nonbondedCutoff=0.9, rigidWater=False
    )
    nonbonded_force(system).setPMEParameters(2.9, 36, 30, 28)
    return system, pdb.getPositions(asNumpy=True).value_in_unit(unit.nanometer)


@pytest.fixture
def system(xml):
    system = app.ForceField(str(xml)).createSystem(
        samples.ethanol_topology(TRICLINIC), nonbondedMethod=app.PME, nonbondedCutoff=0.9
    )
    nonbonded_force(system).setPMEParameters(2.9, 20, 21, 24)
    return system


def box_of(system):
    vectors = system.getDefaultPeriodicBoxVectors()
    return np.array([vector.value_in_unit(unit.nanometer) for vector in vectors])


def assert_matches(system, coords=None):
    coords = samples.ethanol_coords() if coords is None else coords
    want_energies, want_forces = openmm_answer(system, coords)
    model = torchff.from_openmm(system, dtype=torch.float64)
    inputs = torch.tensor(coords), torch.tensor(box_of(system))
    energies = dict.fromkeys(want_energies, 0.0)
    for name, energy in model.energy_terms(*inputs).items():
        energies[name.partition("_")[0]] += energy.item()
    assert energies == pytest.approx(want_energies, rel=1e-7, abs=1e-6)
    forces = model.energy_and_forces(*inputs)[1].numpy()
    assert np.linalg.norm(forces - want_forces) < 1e-7 * np.linalg.norm(want_forces)
    return model


@pytest.mark.parametrize("switch", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_each_nonbonded_method(protein, method, switch):
    system = copy.deepcopy(protein[0])
    force = nonbonded_force(system)
    force.setNonbondedMethod(getattr(force, method))
    force.setUseSwitchingFunction(switch)
    force.setSwitchingDistance(0.75)
    force.setReactionFieldDielectric(40.0)
    model = assert_matches(system, protein[1])
    assert list(model.terms) == ["bond", "angle", "torsion", "nonbonded"]
    assert len(model.terms["nonbonded"].exception_pairs) == 0


def test_single_precision_is_the_default(protein):
    system, coords = protein
    coords, box = torch.tensor(coords).float(), torch.tensor(box_of(system)).float()
    want_energies, want_forces = openmm_answer(system, coords)
    energy, forces = torchff.from_openmm(system).energy_and_forces(coords, box)
    assert energy.item() == pytest.approx(sum(want_energies.values()), abs=0.1)
    assert np.linalg.norm(forces.numpy() - want_forces) < 1e-4 * np.linalg.norm(want_forces)


@pytest.mark.parametrize("method", ["CutoffPeriodic", "PME"])
@pytest.mark.parametrize("correction", [False, True])
@pytest.mark.parametrize("nearest_image", [False, True])
def test_molecules_split_across_a_triclinic_box(system, method, correction, nearest_image):
    force = nonbonded_force(system)
    force.setNonbondedMethod(getattr(force, method))
    force.setUseDispersionCorrection(correction)
    force.setExceptionsUsePeriodicBoundaryConditions(nearest_image)
    for other in system.getForces():
        if hasattr(other, "setUsesPeriodicBoundaryConditions"):
            other.setUsesPeriodicBoundaryConditions(nearest_image)
    coords = samples.ethanol_coords()
    coords[[1, 7, 13]] += TRICLINIC
    assert_matches(system, coords)


def test_pme_parameters_are_honoured_or_chosen(system):
    assert torchff.from_openmm(system).terms["nonbonded"].electrostatics == torchff.PME(
        2.9, (20, 21, 24), order=5
    )
    nonbonded_force(system).setPMEParameters(0, 0, 0, 0)
    nonbonded_force(system).setEwaldErrorTolerance(1e-5)
    chosen = torchff.from_openmm(system).terms["nonbonded"].electrostatics
    assert chosen == torchff.PME.from_tolerance(TRICLINIC, 0.9, samples.ATOMS, 1e-5)


def test_several_forces_of_one_class_all_count(system):
    for force in system.getForces():
        system.addForce(copy.deepcopy(force))
    assert {"bond_2", "nonbonded_2"} < set(assert_matches(system).terms)


def test_exceptions_off_the_common_scale_keep_their_own_values(system):
    force = nonbonded_force(system)
    before = torchff.from_openmm(system).terms["nonbonded"]
    force.addException(1, 5, 0.06 * 0.06, 0.26, 0.035, replace=True)  # another Coulomb scale
    force.addException(2, 5, 0.8 * 0.06 * 0.06, 0.2601, 0.035, replace=True)  # another σ
    force.addException(3, 5, 0.8 * 0.06 * 0.06, 0.26, 0.0, replace=True)  # no Lennard-Jones
    force.addException(8, 17, 0.8 * 0.42 * 0.42, 0.2, 0.1)  # between atoms that have none
    term = assert_matches(system).terms["nonbonded"]
    assert sorted(term.exception_pairs.tolist()) == [[1, 5], [2, 5], [3, 5], [8, 17]]
    assert len(term.scaled_pairs) == len(before.scaled_pairs) - 3
    assert (term.coulomb_scale, term.lennard_jones_scale) == pytest.approx((0.8, 0.5))


def test_a_system_without_charges(tmp_path):
    forcefield = app.ForceField(str(samples.write_ethanol_xml(tmp_path / "neutral.xml", 0.0)))
    term = assert_matches(forcefield.createSystem(samples.ethanol_topology())).terms["nonbonded"]
    assert (len(term.scaled_pairs), len(term.exception_pairs)) == (9 * samples.MOLECULES, 0)


def test_masses_and_constraints(xml):
    topology = samples.ethanol_topology()
    system = app.ForceField(str(xml)).createSystem(topology, constraints=app.HBonds)
    model = assert_matches(system)
    assert model.masses[[0, 1, 7]].tolist() == [12.01, 1.008, 16.0]
    pairs = map(tuple, model.constraint_pairs.tolist())
    lengths = dict(zip(pairs, model.constraint_lengths.tolist(), strict=True))
    assert (len(lengths), lengths[0, 1], lengths[7, 8]) == (18, 0.109, 0.096)


def test_forces_without_energy_are_accepted(system):
    system.addForce(mm.MonteCarloBarostat(1, 300))
    system.addForce(mm.AndersenThermostat(300, 1))
    assert len(assert_matches(system).terms) == 4


def test_everything_unsupported_is_named_at_once(system):
    force = nonbonded_force(system)
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setIncludeDirectSpace(False)
    system.addForce(mm.DrudeForce())
    system.addForce(mm.GayBerneForce())
    with pytest.raises(ValueError, match=r"includeDirectSpace.*DrudeForce.*GayBerneForce"):
        torchff.from_openmm(system)


def test_bad_arguments(system):
    with pytest.raises(TypeError, match=r"openmm\.System, got str"):
        torchff.from_openmm("system.xml")
    with pytest.raises(ValueError, match=r"dtype .* got torch\.float16"):
        torchff.from_openmm(system, dtype=torch.float16)
    nonbonded_force(system).addException(0, 99, 0, 1, 0)
    with pytest.raises(ValueError, match="from 0 to 26, got 99"):
        torchff.from_openmm(system)
    system.addParticle(1.0)
    with pytest.raises(ValueError, match="28 particles, got 27"):
        torchff.from_openmm(system)


def test_the_extras_are_optional():
    script = """
import sys
sys.modules["openmm"] = sys.modules["mdtraj"] = None
import torchff
from torchff.cli import main
assert main(["energy", "--repeats", "1"]) == 0
assert main(["energy", "--repeats", "1", "--trajectory", "run.dcd"]) == 1
torchff.from_openmm(None)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install 'torchff[trajectory]'" in result.stderr.splitlines()[0]
    assert "pip install 'torchff[openmm]'" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("formula", ["lam*(r - 0.1)^2", "lam*sin(r)"])
def test_no_hydrogen_is_left_light_in_silence(formula):
    system, plain, custom = mm.System(), mm.HarmonicBondForce(), mm.CustomBondForce(formula)
    for mass in (12, 1, 1):
        system.addParticle(mass)
    plain.addBond(0, 1, 0.1, 1)
    custom.addGlobalParameter("lam", 1)
    custom.addBond(0, 2)
    system.addForce(plain)
    system.addForce(custom)
    model = torchff.from_openmm(system)
    if "sin" in formula:
        with pytest.raises(ValueError, match="got none for atom 2"):
            torchff.repartition_hydrogen_mass(model, 3)
    else:
        assert torchff.repartition_hydrogen_mass(model, 3).masses.tolist() == [8, 3, 3]
