"""Derivatives of every order and mode, against finite differences of the kernels."""

import pytest
import torch
from ops.cases import CASE, CASES, REGISTERED, each_case
from ops.compare import assert_agree, assert_near, evaluate, real_names
from ops.systems import real
from torch.autograd import forward_ad

STEP = 1e-6
DIFFERENCE_TOLERANCE = 1e-6


class Line:
    """A case's energy as a function of its real tensors, and a direction that moves them all."""

    def __init__(self, case, rng):
        # In a smaller cell, a cluster list with exclusions fits only the coordinates it came from.
        side = 4 if case.on_clusters else 3
        self.case, self.arguments = case, case.arguments(side=side, rows=9)
        self.names = real_names(self.arguments)
        self.values = tuple(self.arguments[name] for name in self.names)
        self.directions = tuple(
            real(rng.uniform(-0.1, 0.1, value.shape)) * value.abs().mean() for value in self.values
        )

    def energy(self, *values):
        return self.case.operator(**self.arguments | dict(zip(self.names, values, strict=True)))

    def at(self, step):
        return [x + step * dx for x, dx in zip(self.values, self.directions, strict=True)]

    def leaves(self, step=0.0):
        return [value.requires_grad_() for value in self.at(step)]

    def gradients(self, step=0.0):
        leaves = self.leaves(step)
        return torch.autograd.grad(self.energy(*leaves), leaves)

    def along(self, gradients):
        return sum((g * dx).sum() for g, dx in zip(gradients, self.directions, strict=True))

    def hessian_product(self):
        ahead, behind = self.gradients(STEP), self.gradients(-STEP)
        return [(a - b) / (2 * STEP) for a, b in zip(ahead, behind, strict=True)]

    def assert_near(self, actual, expected, tolerance):
        for name, found, wanted in zip(self.names, actual, expected, strict=True):
            assert_near(found, wanted, tolerance, name)


@pytest.fixture
def line(case, rng):
    return Line(case, rng)


@pytest.mark.parametrize("case", CASES + REGISTERED, ids=str)
@pytest.mark.usefixtures("reproducible")
def test_gradcheck_and_gradgradcheck(line, case, backend):
    # Every element of the table's cases is moved in turn. The others move along one direction, as
    # do all on the slow emulator, where test_against_reference.py still checks each element.
    fast = case in REGISTERED or backend == "emulated"
    options = {"eps": 1e-7, "atol": 1e-5, "rtol": 1e-5, "fast_mode": fast}
    assert torch.autograd.gradcheck(line.energy, line.leaves(), **options)
    assert torch.autograd.gradgradcheck(line.energy, line.leaves(), fast_mode=True)


@each_case()
def test_double_backward(line):
    leaves = line.leaves()
    gradients = torch.autograd.grad(line.energy(*leaves), leaves, create_graph=True)
    products = torch.autograd.grad(line.along(gradients), leaves)
    line.assert_near(products, line.hessian_product(), DIFFERENCE_TOLERANCE)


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
    with forward_ad.dual_level():
        energy = line.energy(*map(forward_ad.make_dual, line.values, line.directions))
        slope = forward_ad.unpack_dual(energy).tangent
    assert_near(slope, line.along(line.gradients()), 1e-10)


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
