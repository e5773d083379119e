"""Wrapping and joining molecules never changes what the model computes."""

import numpy as np
import pytest
import torch
from md.systems import array, rigid_water
from numpy.testing import assert_allclose

import torchff

VERLET = torchff.VelocityVerlet(0.001)


def double(values):
    return torch.tensor(np.array(values), dtype=torch.float64)


def assert_models_energy(simulation):
    expected = simulation.model(simulation.coords, simulation.box)
    assert_allclose(array(simulation.potential_energy), array(expected), atol=1e-7)


def test_molecules_that_the_box_splits_are_constrained_whole():
    model, coords, box = rigid_water(dtype=torch.float64)
    split = coords.remainder(box.diag())
    assert (split[::3] - split[1::3]).norm(dim=1).max() > 1
    anchored = model.with_terms({"anchors": torchff.PositionRestraints(range(648), split, 1e3)})
    whole, joined = (
        torchff.Simulation(model, coords, box, VERLET),
        torchff.Simulation(anchored, split, box, VERLET),
    )
    assert_allclose(array(joined.wrapped_coords), array(whole.wrapped_coords), atol=1e-12)
    assert_allclose(array(joined.coords), array(split), atol=0.02)
    assert_models_energy(joined)
    expected = joined.unroll(1).coords[0]
    joined.step(1)
    assert_allclose(array(joined.coords), array(expected), atol=1e-12)


def test_a_tether_across_the_box_leaves_plain_bonds_alone():
    terms = {
        "bonds": torchff.HarmonicBond([[0, 1], [2, 3]], 0.1, 1e3, periodic=False),
        "tether": torchff.HarmonicBond([[0, 3]], 0.5, 100.0),
    }
    model = torchff.Model(terms, masses=np.ones(4), dtype=torch.float64)
    coords = double([[0.1, 0, 0], [0.2, 0, 0], [1.7, 0, 0], [1.8, 0, 0]])
    assert_models_energy(torchff.Simulation(model, coords, double(2 * np.eye(3)), VERLET))


def ring_through_the_box(constrained):
    links = np.stack([np.arange(10), (np.arange(10) + 1) % 10], 1)
    model = torchff.Model(
        {"bonds": torchff.HarmonicBond(links, 0.1, 1e4)}, masses=np.ones(10),
        constraint_pairs=links[constrained], constraint_lengths=0.1, dtype=torch.float64,
    )  # fmt: skip
    return torchff.Simulation(
        model, double(np.arange(10)[:, None] * [0.1, 0, 0]), double(np.eye(3)), VERLET
    )


@pytest.mark.parametrize("constrained", [0, 1, 5, 9])
def test_an_endless_chain_is_not_cut_at_a_constraint(constrained):
    assert float(ring_through_the_box([constrained]).potential_energy) == pytest.approx(0, abs=1e-9)


def test_an_endless_chain_of_constraints_is_refused():
    with pytest.raises(ValueError, match=r"got 0.9 nm for the 0.1 .* closes through the box"):
        ring_through_the_box(list(range(10)))


def test_a_bond_that_is_added_later_joins_atoms_that_were_wrapped_apart():
    model = torchff.Model({}, masses=[1.0, 1.0], dtype=torch.float64)
    simulation = torchff.Simulation(
        model, double([[-0.05, 0, 0], [0.05, 0, 0]]), double(2 * np.eye(3)), VERLET
    )
    model.terms["bond"] = torchff.HarmonicBond(
        [[0, 1]], 0.1, 1e3, periodic=False, dtype=torch.float64
    )
    assert float(simulation.potential_energy) == pytest.approx(0, abs=1e-12)


def test_a_model_inside_a_module_constrains_nothing():
    class Part(torch.nn.Module):
        def __init__(self):
            super().__init__()
            bond = torchff.HarmonicBond([[0, 1]], 0.1, 1.0, dtype=torch.float64)
            self.inner = torchff.Model(
                {"bond": bond}, constraint_pairs=[[0, 1]], constraint_lengths=0.1
            )

        def forward(self, coords):
            return self.inner(coords[2:])

    coords = double(np.arange(4)[:, None] * [0.15, 0, 0])
    simulation = torchff.Simulation(
        torchff.Model({"part": Part()}, masses=np.ones(4)), coords, None, VERLET
    )
    assert simulation.degrees_of_freedom == 12
    assert torch.equal(simulation.coords, coords)
