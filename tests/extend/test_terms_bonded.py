"""Compiled terms on rows of atoms."""

import numpy as np
import pytest
import torch
from extend.kit_systems import (
    HEADERS,
    assert_like_openmm,
    assert_like_reference,
    derivatives,
    on_the_cpu,
    scattered,
)

import torchff
from torchff.extend.toolchain import CSRC

pytestmark = [on_the_cpu, pytest.mark.usefixtures("quick_builds")]

ATOMS = 24


def rows_of(width):
    """None joins the two halves of the atoms."""
    starts = [*range(13 - width), *range(12, 25 - width)]
    return np.array(starts)[:, None] + np.arange(width)


def bent(kind, rng):
    extension = torchff.extend.load(
        HEADERS / "bend.h",
        kind=kind,
        parameters={"k": "row", "x0": "row", "scale": "global"},
        reference=lambda x, k, x0, scale: scale * k * (x - x0) ** 2,
    )
    rows = rows_of(extension.atoms)
    return extension.term(rows, k=rng.uniform(1, 2, len(rows)), x0=0.4, scale=0.7)


def chain_reference(a, b, c, d, k):
    return 2 * k * (torch.linalg.cross(a, b) * c).sum(1) / d.norm(dim=1)


@pytest.fixture(params=["angle", "torsion", "vectors"])
def term(request, rng):
    if request.param != "vectors":
        return bent(request.param, rng)
    extension = torchff.extend.load(
        HEADERS / "chain.h", kind="vectors", atoms=5, parameters=["k"], reference=chain_reference
    )
    return extension.term(rows_of(5), k=rng.uniform(1, 2, len(rows_of(5))))


@pytest.mark.parametrize("kind", ["angle", "torsion"])
def test_it_matches_openmm(kind, rng):
    openmm, term = pytest.importorskip("openmm"), bent(kind, rng)
    force = getattr(openmm, f"Custom{kind.title()}Force")("scale*k*(theta - 0.4)^2")
    getattr(force, f"addPer{kind.title()}Parameter")("k")
    for row, k in zip(term.atoms.tolist(), term.k.tolist(), strict=True):
        getattr(force, f"add{kind.title()}")(*row, [k])
    force.addGlobalParameter("scale", 0.7)
    force.addEnergyParameterDerivative("scale")
    force.setUsesPeriodicBoundaryConditions(True)
    coords, box = scattered(ATOMS)
    # OpenMM finds the nearest image only of a vector that is short beside the box.
    coords = 0.3 * (coords @ box.inverse() % 1) @ box + (coords @ box.inverse()).floor() @ box
    assert_like_openmm(term, force, coords, box)


def test_two_orders_of_derivatives_for_one_system_and_for_batches(term):
    assert_like_reference(term, *scattered(ATOMS), [0, 12, ATOMS])


def test_the_energy_of_each_row(term):
    coords, box = scattered(ATOMS)
    frames, boxes = torch.stack([coords, 1.1 * coords]), torch.stack([box, 1.1 * box])
    (slopes,) = torch.autograd.grad(term(frames[1], boxes[1]), term.k)
    found = term.interaction_energies(frames, boxes)
    torch.testing.assert_close(found.energies[found.systems == 1], term.k * slopes)
    batch = torch.arange(ATOMS) // 12
    shares = term.atom_energies(coords, boxes, batch)
    torch.testing.assert_close(shares.view(2, 12).sum(1), term(coords, boxes, batch))


def test_a_simulation_takes_it(term):
    coords, box = scattered(ATOMS)
    model = torchff.Model({"own": term}, masses=torch.full((ATOMS,), 12.0, dtype=torch.float64))
    simulation = torchff.Simulation(model, coords, box, torchff.VelocityVerlet(0.001))
    simulation.step(5)
    expected = model.energy_and_forces(simulation.coords, box)[1]
    torch.testing.assert_close(simulation.forces, expected)


def test_a_built_in_formula_compiles_as_it_is_and_third_derivatives_need_a_reference():
    def load(**options):
        header, names = CSRC / "bond" / "morse_bond.h", ["b0", "k", "d"]
        return torchff.extend.load(
            header, kind="bond", parameters=names, formula="Morse", **options
        )

    def third(term):
        energy = term(coords, box)
        for _ in range(3):
            (energy,) = torch.autograd.grad(energy.sum(), term.b0, create_graph=True)
        return energy

    coords, box = scattered(ATOMS)
    values = {"b0": 0.5, "k": 30.0, "d": 4.0, "dtype": torch.float64}
    own, built_in = load().term(rows_of(2), **values), torchff.MorseBond(rows_of(2), **values)
    inputs = [coords.requires_grad_(), box.requires_grad_()]
    found, expected = (derivatives(t(*inputs), [*inputs, *t.parameters()]) for t in (own, built_in))
    torch.testing.assert_close(found, expected)

    with pytest.raises(NotImplementedError, match=r"morse_bond .* pass `reference`"):
        third(own)
    load(reference=lambda r, b0, k, d: d * (1 - torch.exp(-(k / (2 * d)).sqrt() * (r - b0))) ** 2)
    torch.testing.assert_close(third(own), third(built_in))
