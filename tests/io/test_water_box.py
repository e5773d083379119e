import numpy as np
import openmm as mm
import pytest
import torch
from openmm import app
from sample_files import nonbonded_force, openmm_answer

import torchff


def openmm_water(molecules, box):
    topology = app.Topology()
    topology.setPeriodicBoxVectors([mm.Vec3(*row) for row in box.tolist()])
    chain = topology.addChain()
    for _ in range(molecules):
        residue = topology.addResidue("HOH", chain)
        oxygen = topology.addAtom("O", app.element.oxygen, residue)
        for name in ("H1", "H2"):
            topology.addBond(oxygen, topology.addAtom(name, app.element.hydrogen, residue))
    return app.ForceField("tip3p.xml").createSystem(
        topology, nonbondedMethod=app.PME, nonbondedCutoff=0.9, rigidWater=False
    )


def test_it_is_openmms_tip3p():
    model, coords, box, topology = torchff.water_box(1, dtype=torch.float64)
    system = openmm_water(216, box)
    nonbonded_force(system).setPMEParameters(np.sqrt(-np.log(1e-3)) / 0.9, 48, 48, 48)
    want_energies, want_forces = openmm_answer(system, coords)
    energies = {name: energy.item() for name, energy in model.energy_terms(coords, box).items()}
    assert energies == pytest.approx(want_energies, rel=2e-4)
    forces = model.energy_and_forces(coords, box)[1].numpy()
    assert np.linalg.norm(forces - want_forces) < 1e-3 * np.linalg.norm(want_forces)
    assert torch.equal(model.masses, torchff.from_openmm(system, torch.float64).masses)
    assert topology is None
    assert -43 < energies["nonbonded"] / 216 + (energies["bond"] + energies["angle"]) / 216 < -36


def test_tiling_multiplies_the_energy():
    one, tiled = torchff.water_box(1), torchff.water_box((2, 1, 3))
    assert (tiled.coords.shape, tiled.coords.dtype) == ((6 * 648, 3), torch.float32)
    assert torch.allclose(tiled.box, one.box * torch.tensor([2, 1, 3]))
    energy = tiled.model(tiled.coords, tiled.box).item()
    assert energy == pytest.approx(6 * one.model(one.coords, one.box).item(), rel=3e-4)


@pytest.mark.parametrize("repeats", [0, -1, 1.5, "2", (1, 2), (1, 0, 1), True, None])
def test_bad_repeats(repeats):
    with pytest.raises(ValueError, match="repeats must be a positive integer"):
        torchff.water_box(repeats)
