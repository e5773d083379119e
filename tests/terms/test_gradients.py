"""Derivatives of whole models against finite differences."""

import pytest
import torch
from torch.func import functional_call

import torchff


def slope(function, value, direction, step=1e-6):
    with torch.no_grad():
        ahead, behind = (function(value + sign * step * direction) for sign in (1, -1))
    return (ahead - behind).item() / (2 * step)


def assert_gradient(function, value, rng, gradient=None):
    if gradient is None:
        value = value.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(function(value), value)
    direction = value.new_tensor(rng.normal(size=value.shape)) * value.detach().abs().mean()
    expected = slope(function, value, direction)
    assert abs(expected) > 1e-4
    assert (gradient * direction).sum().item() == pytest.approx(expected, rel=1e-5)


def test_coords_and_box(model, coords, box, rng):
    assert_gradient(lambda x: model(x, box), coords, rng)
    assert_gradient(lambda h: model(coords, h), box, rng)


def test_each_entry_of_the_stress(model, coords, box):
    def strained(strain):
        return model(coords + coords @ strain, box + box @ strain)

    zero = torch.zeros_like(box).requires_grad_()
    (stress,) = torch.autograd.grad(strained(zero), zero)
    expected = [slope(strained, zero, entry) for entry in torch.eye(9).to(box).view(9, 3, 3)]
    assert stress.flatten().tolist() == pytest.approx(expected, rel=1e-6, abs=1e-6)


def test_every_parameter(model, coords, box, rng):
    model(coords, box).backward()
    for term in model.terms.values():
        for name, value in term.named_parameters():

            def energy(changed, term=term, name=name):
                return functional_call(term, {name: changed}, (coords, box))

            assert_gradient(energy, value, rng, value.grad)


def test_every_parameter_through_the_forces(model, coords, box, rng):
    weights = coords.new_tensor(rng.normal(size=coords.shape))
    (model.energy_and_forces(coords, box, create_graph=True)[1] * weights).sum().backward()
    for term in model.terms.values():
        for value in term.parameters():

            def loss(changed, term=term, value=value):
                original, value.data = value.data, changed
                forces = term.energy_and_forces(coords, box)[1]
                value.data = original
                return (forces * weights).sum()

            assert_gradient(loss, value, rng, value.grad)


def test_a_charge_gradient_includes_its_scaled_pairs():
    term = torchff.Nonbonded(
        [2.0, 3.0],
        0.25,
        [1.0, 4.0],
        cutoff=0.1,
        scaled_pairs=torchff.ScaledPairs([[0, 1]], coulomb=0.75, lennard_jones=0.5),
        coulomb_constant=10.0,
        dtype=torch.float64,
    )
    term(torch.tensor([[0, 0, 0], [0.5, 0, 0]], dtype=torch.float64)).backward()
    lennard_jones = 0.5 * 4 * 2 * (2.0**-12 - 2.0**-6)
    assert term.charges.grad.tolist() == pytest.approx([7.5 * 3 / 0.5, 7.5 * 2 / 0.5])
    assert term.epsilon.grad.tolist() == pytest.approx([lennard_jones / 2, lennard_jones / 8])


def test_charges_that_depend_on_the_coordinates(model, coords, box, rng):
    term = model.terms["nonbonded"]

    def energy(x):
        charges = term.charges * (1 + (x - x.roll(1, 0)).norm(dim=1))
        return functional_call(model, {"terms.nonbonded.charges": charges}, (x, box))

    assert_gradient(energy, coords, rng)


@pytest.mark.parametrize("through_forces", [False, True])
def test_atoms_with_no_charge_or_epsilon(through_forces, model, coords, box):
    term = model.terms["nonbonded"]
    term.cutoff = 1.5  # so that every atom has a partner
    term.epsilon.data[::3] = term.charges.data[::2] = 0
    energy, forces = term.energy_and_forces(coords, box, create_graph=True)
    (forces.square().sum() if through_forces else energy).backward()
    assert all(parameter.grad.isfinite().all() for parameter in term.parameters())
    assert (term.epsilon.grad[::3] == 0).all()
    assert (term.epsilon.grad[1::3] != 0).all()
    assert (term.charges.grad != 0).all()


def test_tables_get_symmetric_gradients(coords, box):
    table = coords.new_tensor([[0.1, 0.12], [0.12, 0.15]])
    term = torchff.Nonbonded(
        torch.zeros_like(coords[:, 0]),
        table,
        table,
        atom_types=torch.arange(len(coords)) % 2,
        cutoff=0.9,
        scaled_pairs=torchff.ScaledPairs([[0, 3]]),
        dispersion_correction=True,
    )
    term(coords, box).backward()
    for gradient in (term.sigma.grad, term.epsilon.grad):
        assert gradient[0, 1] == gradient[1, 0] != 0


def test_parameters_without_rows_still_get_gradients(build, coords, box):
    model = build(exceptions=None)
    model(coords, box).backward()
    assert all(each.grad.shape == each.shape for each in model.parameters())
