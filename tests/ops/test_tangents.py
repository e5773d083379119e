"""The kernels on dual numbers, which give forward mode and second derivatives."""

import math

import pytest
import torch
from ops.cases import CASE, each_case
from ops.compare import TOLERANCE, assert_near, in_precision, real_names
from ops.systems import index, real
from torch.autograd import forward_ad

from torchff import ops
from torchff.ops import _derivatives


def tangents_of(case, arguments, direction):
    """{"energy": its tangent, name: that of its gradient, ...}"""
    names = sorted(real_names(arguments), key=case.schema_names.index)
    varied = [name for name in names if name in direction]
    wanted, moved = (sum(1 << case.schema_names.index(n) for n in each) for each in (names, varied))
    operator = getattr(torch.ops.torchff, f"{case.name}_tangents")
    results = operator(wanted, moved, [direction[name] for name in varied], **arguments)
    return dict(zip(["energy", *names], results, strict=True))


def draw_direction(arguments, rng):
    values = {name: arguments[name] for name in real_names(arguments)}
    return {n: real(rng.normal(size=x.shape), x.dtype) * x.abs().mean() for n, x in values.items()}


@each_case()
def test_float32_follows_float64(case, rng):
    arguments = case.arguments(dtype=torch.float32)
    direction = draw_direction(arguments, rng)
    found = tangents_of(case, arguments, direction)
    expected = tangents_of(case, *(in_precision(x, torch.float64) for x in (arguments, direction)))
    for name in direction:
        assert_near(found[name], expected[name], 10 * TOLERANCE[torch.float32], name)


@each_case()
def test_the_hessian_is_symmetric_between_any_two_arguments(case, rng):
    arguments = case.arguments()
    direction = draw_direction(arguments, rng)
    rows = []
    for name, tangent in direction.items():
        products = tangents_of(case, arguments, {name: tangent})
        rows.append(torch.stack([(products[other] * v).sum() for other, v in direction.items()]))
    assert_near(torch.stack(rows), torch.stack(rows).T, 1e-11)


@each_case()
def test_no_second_derivative_runs_the_reference(case, rng, monkeypatch):
    monkeypatch.delattr(_derivatives, "reference_tangents")
    arguments = case.arguments()
    direction = draw_direction(arguments, rng)
    values, tangents = tuple(arguments[name] for name in direction), tuple(direction.values())
    expected = tangents_of(case, arguments, direction)

    def energy(*values):
        return case.operator(**arguments | dict(zip(direction, values, strict=True)))

    gradient = torch.func.grad(energy, tuple(range(len(values))))
    leaves = [value.clone().requires_grad_() for value in values]
    with forward_ad.dual_level():
        duals = torch.autograd.grad(energy(*map(forward_ad.make_dual, leaves, tangents)), leaves)
        forward_over_reverse = [forward_ad.unpack_dual(dual).tangent for dual in duals]
    for products in (
        forward_over_reverse,
        torch.func.jvp(gradient, values, tangents)[1],
        torch.func.vjp(gradient, *values)[1](tangents),
        torch.func.grad(lambda x: torch.func.jvp(energy, x, tangents)[1])(values),
        torch.autograd.functional.vhp(energy, values, tangents)[1],
    ):
        for name, product in zip(direction, products, strict=True):
            assert_near(product, expected[name], 1e-11, name)


@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
@pytest.mark.parametrize("bend", [0.0, 1e-30, 1e-12, 1e-7, 1e-5])
def test_the_hessian_of_a_straight_or_nearly_straight_angle(bend, dtype):
    coords = real([[-1, 0, 0], [0, 0, 0], [1, bend, 0]], dtype)
    theta0, k = real([math.pi], dtype), real([3.0], dtype)

    def energy(x):
        return ops.harmonic_angle_energy(x, index([[0, 1, 2]]), theta0, k)

    # The bend is y₀ − 2y₁ + y₂, and the same along z.
    weights = real([1, -2, 1])
    expected = 3 * torch.kron(weights.outer(weights), real([0, 1, 1]).diag())
    for hessian in (
        torch.func.hessian(energy)(coords),
        torch.autograd.functional.hessian(energy, coords),
    ):
        assert_near(hessian.view(9, 9), expected, 1e-6 + 10 * bend)


def test_the_hessian_of_a_bond_of_no_length():
    def energy(x):
        return ops.harmonic_bond_energy(x, index([[0, 1]]), real([0.0]), real([2.0]))

    hessian = torch.autograd.functional.hessian(energy, real([[1, 2, 3]] * 2))
    expected = 2 * torch.kron(real([[1, -1], [-1, 1]]), real([1, 1, 1]).diag())
    assert_near(hessian.view(6, 6), expected, 1e-14)


def test_a_vectorized_hessian():
    case = CASE["harmonic_bond"]
    arguments = case.arguments(side=3, rows=9)

    def energy(coords):
        return case.operator(**arguments | {"coords": coords})

    hessian = torch.autograd.functional.hessian
    expected = hessian(energy, arguments["coords"])
    assert_near(hessian(energy, arguments["coords"], vectorize=True), expected, 1e-11)


@pytest.mark.parametrize(
    ("varied", "spoil", "message"),
    [
        (0b1, lambda x: [], "varied must hold a bit for each of the 0 tangents, got 1"),
        (
            0b1,
            lambda x: [x[1:]],
            r"tangent of coords must be float64 of shape \(64, 3\).*\(63, 3\)",
        ),
        (0b1, lambda x: [x.float()], "tangent of coords must be float64 .*, got float32"),
        (0b10, lambda x: [x], "pairs has no gradient, but a tangent was given"),
    ],
)
def test_bad_tangents(varied, spoil, message):
    arguments = CASE["harmonic_bond"].arguments()
    operator = torch.ops.torchff.compute_harmonic_bond_energy_tangents
    with pytest.raises(ValueError, match=message):
        operator(1, varied, spoil(arguments["coords"]), **arguments)


def test_a_third_derivative_under_torch_func_is_right_or_raises():
    def energy(length):
        coords = length * real([[0, 0, 0], [1, 0, 0]])
        return ops.coulomb_energy(coords, index([[0, 1]]), None, real([1, 1]), 1.0, 9.0, False)

    curvature = torch.func.hessian(energy)
    assert_near(torch.func.jacrev(curvature)(real(2.0)), -6 / 2**4, 1e-12)
    with pytest.raises(NotImplementedError, match="third derivatives only in reverse mode"):
        torch.func.jacfwd(curvature)(real(2.0))
