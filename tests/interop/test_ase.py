import numpy as np
import pytest
from numpy.testing import assert_allclose

pytest.importorskip("ase")

from ase import Atoms, units
from ase.calculators.calculator import PropertyNotImplementedError
from ase.calculators.lj import LennardJones
from ase.md.verlet import VelocityVerlet
from ase.neighborlist import neighbor_list

from torchff.interop.ase import TorchffCalculator


def water_atoms(water):
    atoms = Atoms("OH2" * 216, 10 * water.coords.numpy(), cell=10 * water.box.numpy(), pbc=True)
    atoms.calc = TorchffCalculator(water.model)
    return atoms


def test_against_the_lennard_jones_of_ase(argon, crystal):
    build, options = argon
    ours, theirs = crystal(3), crystal(3)
    ours.calc, theirs.calc = TorchffCalculator(build(27)), LennardJones(**options)
    assert_allclose(ours.get_forces(), theirs.get_forces(), atol=1e-12)
    assert_allclose(ours.get_stress(), theirs.get_stress(), atol=1e-14)
    # ASE shifts each pair's energy to zero at the cutoff.
    sixth = (options["sigma"] / options["rc"]) ** 6
    shifts = np.bincount(neighbor_list("i", ours, options["rc"])) * 2 * options["epsilon"]
    expected = theirs.get_potential_energies() + shifts * (sixth**2 - sixth)
    assert_allclose(ours.get_potential_energies(), expected, 1e-10)
    assert_allclose(ours.get_potential_energy(), expected.sum(), 1e-10)


def test_wrapping_breaks_no_molecule_and_leaves_the_model_alone(water):
    atoms = water_atoms(water)
    atoms.translate([3, 5, 7])
    expected = water.model(water.coords + water.coords.new_tensor([0.3, 0.5, 0.7]), water.box)
    atoms.wrap()
    assert_allclose(atoms.get_potential_energy() / (units.kJ / units.mol), expected.item(), 1e-7)
    assert water.model.terms["bond"].periodic is False


def test_dynamics_conserves_energy(water):
    atoms = water_atoms(water)
    start = atoms.get_total_energy()
    VelocityVerlet(atoms, 0.2 * units.fs).run(40)
    assert abs(atoms.get_total_energy() - start) < 0.01 * atoms.get_kinetic_energy()


def test_what_cannot_be_computed_is_refused(argon, crystal):
    atoms = crystal(2)
    atoms.calc, atoms.pbc = TorchffCalculator(argon[0](8)), False
    with pytest.raises(PropertyNotImplementedError, match="needs a periodic cell"):
        atoms.get_stress()
    atoms.pbc = True, True, False
    with pytest.raises(ValueError, match=r"all axes or none, got \[True, True, False\]"):
        atoms.get_forces()
    atoms.pbc = True
    del atoms[0]
    with pytest.raises(ValueError, match=r"\(8, 3\), got \(7, 3\)"):
        atoms.get_forces()
