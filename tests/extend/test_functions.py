"""The functions that a formula may call, and two orders of their derivatives, beside PyTorch's."""

import ctypes
import math
import subprocess

import numpy as np
import pytest
import torch
from extend.kit_systems import HEADERS, on_the_cpu

import torchff
from torchff.extend import toolchain

pytestmark = on_the_cpu


def both_signs(low, high):
    sizes = np.geomspace(low, high, 200)
    return np.concatenate([-sizes, sizes])


WIDE, UNIT, TURNS = both_signs(1e-6, 1e6), both_signs(1e-6, 0.999), both_signs(1e-6, 50)
POSITIVE, WHOLE = np.geomspace(1e-12, 1e12, 400), np.arange(-60.0, 60.0)


def tanh(x):
    """PyTorch's own derivative cancels in the tails."""
    tails = x.sign() * (1 - 2 * torch.sigmoid(-2 * x.abs()))
    return torch.where(x.abs() < 1, x.tanh(), tails)


# In the header's order: the function, and the values of x and y.
CASES = {
    "sqrt": (lambda x, y: x.sqrt(), POSITIVE, 1),
    "exp": (lambda x, y: x.exp(), both_signs(1e-6, 80), 1),
    "log": (lambda x, y: x.log(), POSITIVE, 1),
    "sin": (lambda x, y: x.sin(), TURNS, 1),
    "cos": (lambda x, y: x.cos(), TURNS, 1),
    "tan": (lambda x, y: x.tan(), TURNS, 1),
    "asin": (lambda x, y: x.asin(), UNIT, 1),
    "acos": (lambda x, y: x.acos(), UNIT, 1),
    "atan": (lambda x, y: x.atan(), WIDE, 1),
    "sinh": (lambda x, y: x.sinh(), both_signs(1e-6, 80), 1),
    "cosh": (lambda x, y: x.cosh(), both_signs(1e-6, 80), 1),
    "tanh": (lambda x, y: tanh(x), both_signs(1e-6, 30), 1),
    "erf": (lambda x, y: x.erf(), np.r_[UNIT, np.linspace(-8, 8, 400)], 1),
    "erfc": (lambda x, y: x.erfc(), np.r_[UNIT, np.linspace(-8, 9, 400)], 1),
    "abs": (lambda x, y: x.abs(), WIDE, 1),
    "floor": (lambda x, y: (x / y).floor(), np.r_[49 * WHOLE, WIDE], 49),
    "ceil": (lambda x, y: x.ceil(), np.r_[WHOLE / 2, both_signs(1e6, 1e17), 2**23 + 1], 1),
    "atan2": (torch.atan2, UNIT, TURNS[::-1] + 0.3),
    "pow": (torch.pow, np.geomspace(0.01, 30, 400), 4 * np.cos(np.arange(400))),
    "whole power": (lambda x, y: x**7 + 1, np.r_[0, TURNS], 1),
    "inverse power": (lambda x, y: x**-2, TURNS, 1),
    "real power": (lambda x, y: x**1.5, np.geomspace(0.01, 30, 400), 1),
    "min and max": (lambda x, y: x.minimum(y) + 2 * x.clamp(min=0.5), TURNS, -0.25),
    "steps": (lambda x, y: (x >= 0) + 2 * (x == 0) + torch.where(x == 0, y, 4), WHOLE, 3),
    "logic": (
        lambda x, y: torch.where((x.abs() >= 1) & (x != -1) & (x != y), 1 / x, y / 0.3),
        WHOLE[WHOLE != 0] / 2,
        3,
    ),
}


@pytest.fixture(scope="module")
def native():
    operator = torchff.extend.load(
        HEADERS / "functions.h", kind="bond", parameters=["which", "x", "y"]
    ).operator

    def function(name, x, y):
        coords, rows = torch.eye(2, 3, dtype=x.dtype).expand(len(x), 2, 3), torch.tensor([[0, 1]])
        which = x.new_full((1,), list(CASES).index(name))
        return operator(coords, rows, which, x[:, None], y[:, None])

    return function


def orders(function, x, y):
    """The value, its two derivatives, and the derivatives of their sum."""
    inputs = x, y = x.clone().requires_grad_(), y.clone().requires_grad_()
    value = function(x, y) + 0 * (x * y).square()
    first = torch.autograd.grad(value.sum(), inputs, create_graph=True)
    return torch.stack([value, *first, *torch.autograd.grad(sum(first).sum(), inputs)]).detach()


@pytest.fixture(scope="module")
def on_scalars(tmp_path_factory):
    """`orders` from the number type that a GPU uses."""
    library = str(tmp_path_factory.mktemp("scalars") / "scalars.so")
    flags = ["-std=c++17", "-O1", "-shared", "-fPIC", f"-I{toolchain.CSRC}", "-o", library]
    subprocess.run([*toolchain.compiler_words(), *flags, HEADERS / "scalars.cpp"], check=True)
    run = ctypes.CDLL(library).orders

    def function(name, x, y):
        found = [(ctypes.c_double * 5)(list(CASES).index(name), *p) for p in zip(x, y, strict=True)]
        for each in found:
            run(each)
        return torch.tensor(np.array(found).T)

    return function


@pytest.mark.parametrize("number", ["float32", "float64", "scalar"])
@pytest.mark.parametrize("name", CASES)
def test_a_function_is_right_to_rounding(name, number, native, on_scalars):
    dtype = torch.float32 if number == "float32" else torch.float64
    function, *values = CASES[name]
    x, y = (torch.tensor(each.copy(), dtype=dtype) for each in np.broadcast_arrays(*values))
    if number == "scalar":
        found = on_scalars(name, x.tolist(), y.tolist())
    else:
        found = orders(lambda x, y: native(name, x, y), x, y).double()
    x, y, eps = x.double(), y.double(), torch.finfo(dtype).eps
    expected = orders(function, x, y)
    if name in ("floor", "ceil", "steps"):
        assert torch.equal(found, expected)
        return
    # A few roundings of the result, and of the argument. Derivatives may be sums that cancel.
    moved = (orders(function, x * (1 + 4 * eps), y) - expected).abs() * (name != "logic")
    scale = torch.cat([expected[:1].abs(), 4 * expected[1:].abs().amax(0).expand(4, -1)])
    assert ((found - expected).abs() <= 6 * eps * scale + moved).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_ends_of_each_range(dtype, native):
    limits = torch.finfo(dtype)
    ends = [0, -1, -math.inf, math.inf, math.nan, limits.max, limits.tiny / 8, 200, -1000]
    x = torch.tensor(ends, dtype=dtype)
    for name in ("log", "atan", "asin", "sinh", "cosh", "tanh", "erf", "erfc", "ceil"):
        found = native(name, x, torch.ones_like(x))
        torch.testing.assert_close(found, getattr(x, name)(), equal_nan=True, msg=name)
    x, y = torch.cartesian_prod(*[torch.tensor([-3, -2, -0.5, 0, 1, 2, 2.5], dtype=dtype)] * 2).T
    torch.testing.assert_close(native("pow", x, y), x**y, equal_nan=True)


def test_a_fixed_exponent_takes_a_base_of_any_sign(native):
    x, y = torch.tensor([[-1.5, -1.5, 0, 0, 0], [2, 3, 1, 2, 3]], dtype=torch.float64)
    x = x.clone().requires_grad_()
    (slope,) = torch.autograd.grad(native("pow", x, y).sum(), x, create_graph=True)
    (curvature,) = torch.autograd.grad(slope.sum(), x)
    assert slope.tolist() == pytest.approx([-3, 6.75, 1, 0, 0])
    assert curvature.tolist() == pytest.approx([2, -9, 0, 2, 0])
