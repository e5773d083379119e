"""Autocast changes no derivative that the reference computes, wherever its backward runs."""

import pytest
import torch
from ops.cases import each_case
from ops.compare import assert_near, real_names

import torchff


def assert_unchanged_by_autocast(compute):
    expected = compute()
    with torch.autocast(expected[0].device.type):
        found = compute()
    for actual, wanted in zip(found, expected, strict=True):
        assert actual.dtype == wanted.dtype
        assert_near(actual, wanted, 1e-5)


@each_case()
def test_first_and_second_derivatives(case):
    arguments = case.arguments(dtype=torch.float32)
    names = real_names(arguments)

    def energy(*values):
        return case.operator(**arguments | dict(zip(names, values, strict=True)))

    def compute():
        values = [arguments[name] for name in names]
        first = torch.func.grad(energy, tuple(range(len(names))))(*values)
        leaves = [value.clone().requires_grad_() for value in values]
        gradients = torch.autograd.grad(energy(*leaves), leaves, create_graph=True)
        slope = sum((g * value).sum() for g, value in zip(gradients, values, strict=True))
        return [*first, *torch.autograd.grad(slope, leaves)]

    assert_unchanged_by_autocast(compute)


@pytest.mark.large
def test_a_model():
    model, coords, box, _ = torchff.water_box(1, device=torch.get_default_device())

    def compute():
        loss = model.energy_and_forces(coords, box, create_graph=True)[1].square().mean()
        (trained,) = torch.autograd.grad(loss, model.terms["nonbonded"].charges)
        return [trained, *torch.func.grad(model, (0, 1))(coords, box)]

    assert_unchanged_by_autocast(compute)
