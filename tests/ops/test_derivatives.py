"""Derivatives of every order and mode, against finite differences of the kernels."""

import pytest
import torch
from ops.cases import CASE, CASES, REGISTERED, each_case
from ops.compare import assert_agree, assert_near, evaluate
from ops.systems import real
from torch.autograd import forward_ad

from torchff.testing._derivatives import DIFFERENCE_TOLERANCE, STEP, Line


@pytest.fixture
def line(case, rng):
    # In a smaller cell, a cluster list with exclusions fits only the coordinates it came from.
    side = 4 if case.on_clusters else 3
    return Line(case.operator, case.arguments(side=side, rows=9), rng)


@pytest.mark.parametrize("case", CASES + REGISTERED, ids=str)
@pytest.mark.usefixtures("reproducible")
def test_gradcheck_and_gradgradcheck(line, case, backend):
    # Every element of the table's cases is moved in turn. The others move along one direction, as
    # do all on the slow emulator, where test_against_reference.py still checks each element.
    line.gradcheck(fast=case in REGISTERED or backend == "emulated")
    line.gradgradcheck()


@each_case()
def test_double_backward(line):
    line.check_double_backward()


@each_case()
def test_backward_through_the_twins_energy_and_gradients_at_once(line, case):
    leaves = dict(zip(line.names, line.leaves(), strict=True))
    wanted = sum(1 << case.schema_names.index(name) for name in line.names)
    energy, *outputs = case.twin(wanted, **line.arguments | leaves)
    gradients = dict(zip(sorted(line.names, key=case.schema_names.index), outputs, strict=True))
    loss = 3 * energy + line.along(gradients[name] for name in line.names)
    expected = [3 * g + h for g, h in zip(line.gradients(), line.hessian_product(), strict=True)]
    results = torch.autograd.grad(loss, list(leaves.values()))
    line.assert_near(results, expected, DIFFERENCE_TOLERANCE)


@each_case()
def test_forward_mode(line):
    line.check_forward_mode()


@each_case()
def test_forward_mode_twice(line):
    def energy(step):
        return line.energy(*line.at(step))

    curvature = torch.func.jacfwd(torch.func.jacfwd(energy))(real(0.0))
    assert_near(curvature, line.along(line.hessian_product()), DIFFERENCE_TOLERANCE)


@each_case()
def test_forward_mode_over_func_grad(line):
    gradient = torch.func.grad(line.energy, tuple(range(len(line.names))))
    gradients, products = torch.func.jvp(gradient, line.values, line.directions)
    line.assert_near(gradients, line.gradients(), 1e-10)
    line.assert_near(products, line.hessian_product(), DIFFERENCE_TOLERANCE)


SAMPLES = [
    "morse_bond",
    "periodic_torsion",
    "nonbonded_from_clusters-ewald",
    "pme",
    "ewald",
    "cmap",
]
each_sample = each_case(lambda case: str(case) in SAMPLES)


@each_sample
def test_third_derivative(line):
    def derivative(step, order):
        step = real(step).requires_grad_()
        value = line.energy(*line.at(step))
        for _ in range(order):
            (value,) = torch.autograd.grad(value, step, create_graph=True)
        return value.detach()

    expected = (derivative(STEP, 2) - derivative(-STEP, 2)) / (2 * STEP)
    assert_near(derivative(0.0, 3), expected, DIFFERENCE_TOLERANCE)


@each_sample
@pytest.mark.usefixtures("reproducible")
def test_a_tangent_on_the_incoming_gradient(line):
    leaves = line.leaves()
    energy = line.energy(*leaves)
    with forward_ad.dual_level():
        scale = forward_ad.make_dual(real(1.0), real(2.0))
        duals = torch.autograd.grad(energy, leaves, scale)
        tangents = [forward_ad.unpack_dual(dual).tangent for dual in duals]
    line.assert_near(tangents, [2 * gradient for gradient in line.gradients()], 1e-14)


def test_vmap_over_open_systems():
    case = CASE["harmonic_angle"]
    arguments = case.arguments("open")
    frames = torch.stack([arguments["coords"], arguments["coords"].square()])

    def energy(coords):
        return case.operator(**arguments | {"coords": coords})

    gradients, energies = torch.func.vmap(torch.func.grad_and_value(energy))(frames)
    for frame, gradient, value in zip(frames, gradients, energies, strict=True):
        expected = evaluate(case.operator, arguments | {"coords": frame}, ["coords"])
        assert_agree({"energy": value, "coords": gradient}, expected, 1e-11)


def test_changing_an_input_before_double_backward_raises():
    case = CASE["harmonic_bond"]
    arguments = case.arguments()
    coords = arguments["coords"].clone().requires_grad_()
    energy = case.operator(**arguments | {"coords": coords})
    (gradient,) = torch.autograd.grad(energy, coords, create_graph=True)
    arguments["k"].mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        gradient.square().sum().backward()
