"""Training on a whole model's forces."""

import pytest
import torch

import torchff


@pytest.fixture
def water():
    model, coords, box, _ = torchff.water_box(
        1, dtype=torch.float64, device=torch.get_default_device()
    )
    shear = torch.tensor([[1, 0, 0], [0.04, 1, 0], [-0.03, 0.05, 1]], dtype=torch.float64)
    return model, coords @ shear, box @ shear


def test_the_gradient_of_a_force_loss_in_a_triclinic_box(water, rng):
    model, coords, box = water

    def loss(create_graph=False):
        return model.energy_and_forces(coords, box, create_graph)[1].square().mean()

    parameters = [each for each in model.parameters() if each.numel()]
    gradients = torch.autograd.grad(loss(True), parameters)
    for parameter, gradient in zip(parameters, gradients, strict=True):
        step = 1e-6 * parameter.detach() * torch.tensor(rng.uniform(0, 1, parameter.shape))
        parameter.data += step
        ahead = loss()
        parameter.data -= 2 * step
        difference = (ahead - loss()).item() / 2
        parameter.data += step
        assert (gradient * step).sum().item() == pytest.approx(difference, rel=1e-5)


def test_forces_are_no_constants_to_a_transform_or_to_forward_mode(water):
    model, coords, box = water
    leaf, direction = coords.clone().requires_grad_(), coords.sin()
    forces = model.energy_and_forces(leaf, box, create_graph=True)[1]
    (expected,) = torch.autograd.grad(forces, leaf, direction)

    def forces_at(x):
        return model.energy_and_forces(x, box)[1]

    reverse = torch.func.grad(lambda x: (forces_at(x) * direction).sum())(coords)
    torch.testing.assert_close(reverse, expected)
    torch.testing.assert_close(torch.func.jvp(forces_at, (coords,), (direction,))[1], expected)
    with torch.autograd.forward_ad.dual_level():
        dual = forces_at(torch.autograd.forward_ad.make_dual(coords, direction))
        torch.testing.assert_close(torch.autograd.forward_ad.unpack_dual(dual).tangent, expected)
