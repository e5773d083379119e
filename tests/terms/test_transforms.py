"""Whole models under torch.func, forward mode and autocast, where a silent zero could hide."""

import pickle

import pytest
import torch
from torch import func
from torch.autograd import forward_ad


@pytest.fixture
def plane(model, coords, box, rng):
    """The energy over two directions that move atoms, box and charges, and its Hessian at zero."""
    charges = model.terms["nonbonded"].charges.detach()
    start = coords, box, charges
    steps = [0.01 * torch.tensor(rng.normal(size=(*each.shape, 2))) for each in start]

    def energy(t):
        x, h, q = (value + (step * t).sum(-1) for value, step in zip(start, steps, strict=True))
        return func.functional_call(model, {"terms.nonbonded.charges": q}, (x, h))

    def gradient(t):
        return torch.autograd.grad(energy(t.requires_grad_()), t)[0]

    units = torch.eye(2, dtype=torch.float64)
    hessian = torch.stack([(gradient(1e-5 * e) - gradient(-1e-5 * e)) / 2e-5 for e in units])
    return energy, torch.zeros_like(units[0]), hessian


SECOND = {
    "hessian": func.hessian,
    "jacfwd of jacfwd": lambda f: func.jacfwd(func.jacfwd(f)),
    "jacrev of jacfwd": lambda f: func.jacrev(func.jacfwd(f)),
    "jacrev of jacrev": lambda f: func.jacrev(func.jacrev(f)),
}


@pytest.mark.parametrize("transform", SECOND)
def test_second_derivatives(transform, plane):
    energy, zero, expected = plane
    torch.testing.assert_close(SECOND[transform](energy)(zero), expected, rtol=1e-5, atol=0)


def test_forward_mode_of_every_result(model, coords, box):
    direction = coords.sin()

    def results(x):
        fused = model.energy_forces_and_stress(x, box)
        return model(x, box), *model.energy_and_forces(x, box), *fused, model.atom_energies(x, box)

    ahead, behind = (results(coords + step * direction) for step in (1e-6, -1e-6))
    with forward_ad.dual_level():
        duals = results(forward_ad.make_dual(coords, direction))
        plain = [forward_ad.unpack_dual(each).tangent for each in duals]
    for tangents in (plain, func.jvp(results, (coords,), (direction,))[1]):
        for found, first, second in zip(tangents, ahead, behind, strict=True):
            expected = (first - second) / 2e-6
            assert (found - expected).norm() < 1e-6 * expected.norm()


def test_a_loss_on_forces_without_a_graph_raises(model, coords, box):
    energy, forces = model.energy_and_forces(coords.requires_grad_(), box)
    with pytest.raises(RuntimeError, match="does not require grad"):
        (energy + forces.square().sum()).backward()


@pytest.mark.parametrize("boxes", ["each", "shared"])
def test_vmap_over_frames(boxes, model, coords, box, assert_same):
    scales = coords.new_tensor([1.0, 1.01, 0.8])[:, None, None]
    inputs = scales * coords, scales * box if boxes == "each" else box
    dims = 0, 0 if boxes == "each" else None
    energies, forces = model.energy_and_forces(*inputs)
    assert_same(func.vmap(model, dims)(*inputs), energies)
    assert_same(func.vmap(func.grad(model), dims)(*inputs), -forces)
    assert_same(func.vmap(model.energy_and_forces, dims)(*inputs), (energies, forces))
    term = model.terms["nonbonded"]
    assert_same(func.vmap(term.atom_energies, dims)(*inputs), term.atom_energies(*inputs))
    with pytest.raises(ValueError, match="pairs cannot be listed under vmap"):
        func.vmap(model.atom_energies, dims)(*inputs)


def test_vmap_over_parameters(model, coords, box, assert_same):
    def energy(charges):
        return func.functional_call(model, {"terms.nonbonded.charges": charges}, (coords, box))

    ensemble = coords.T.sin()
    assert_same(func.vmap(energy)(ensemble), torch.stack([energy(each) for each in ensemble]))


@pytest.mark.usefixtures("reproducible")
def test_autocast_changes_nothing(build, coords, box):
    model, coords, box = build(torch.float32), coords.float(), box.float()

    def results():
        values = (
            *model.energy_forces_and_stress(coords, box, True),
            model.atom_energies(coords, box),
        )
        loss = sum(each.square().mean() for each in values)
        return values, torch.autograd.grad(loss, list(model.parameters()))

    expected = results()
    with torch.autocast(coords.device.type, torch.bfloat16):
        torch.testing.assert_close(results(), expected)


def test_inference_mode(model, coords, box, assert_same):
    with torch.inference_mode():
        found = model(coords.clone(), box), model.atom_energies(coords.clone(), box)
    assert_same(found, (model(coords, box), model.atom_energies(coords, box)))


@pytest.mark.torchscript
def test_a_model_is_pickled_after_use_and_after_scripting(model, coords, box, assert_same):
    expected = model(coords, box)
    torch.jit.script(model)
    assert_same(pickle.loads(pickle.dumps(model))(coords, box), expected)
