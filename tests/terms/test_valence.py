"""AMOEBA's valence terms in scripts, batches and dynamics."""

import pytest
import torch
from numpy.testing import assert_allclose
from sample_terms import sample_arguments, sample_box, sample_coords

import torchff

NAMES = ["in_plane", "out_of_plane", "pi", "stretch_bend"]
NAMES += ["stretch_torsion", "angle_torsion", "torsion_torsion"]


@pytest.fixture
def valence():
    chosen = {name: sample_arguments()[name] for name in NAMES}
    terms = {name: kind(**given, dtype=torch.float64) for name, (kind, given) in chosen.items()}
    return torchff.Model(terms, masses=[12.0] * 6, dtype=torch.float64)


def test_a_script_gives_the_same(valence):
    arguments = sample_coords(), sample_box()
    forces = torch.jit.script(valence).energy_and_forces(*arguments)[1]
    assert torch.equal(forces, valence.energy_and_forces(*arguments)[1])


def test_the_rows_of_each_frame_add_up(valence):
    frames, box = torch.stack([sample_coords(), -1.1 * sample_coords()]), sample_box()
    for term in valence.terms.values():
        shares = term.atom_energies(frames, box)
        assert_allclose(shares.sum(1).detach(), term(frames, box).detach(), rtol=1e-12)


def test_steps_repeat_recorded_calls(valence, monkeypatch):
    integrator = torchff.VelocityVerlet(0.001)
    simulation = torchff.Simulation(valence, sample_coords(), sample_box(), integrator)
    with monkeypatch.context() as patch:
        for term in valence.terms.values():
            patch.setattr(type(term), "evaluate", None)
        simulation.step(10)
    energy, forces = valence.energy_and_forces(simulation.coords, simulation.box)
    assert_allclose(simulation.forces, forces, atol=1e-10)
    assert_allclose(simulation.potential_energy, energy, atol=1e-10)
