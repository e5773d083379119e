"""Values and derivatives of expressions, beside OpenMM's."""

import functools
import random

import numpy as np
import pytest
import torch
from expressions.custom_forces import answers, mm, system_of

from torchff.expressions.evaluate import Formula
from torchff.expressions.parser import FUNCTIONS, parse
from torchff.expressions.tree import Call, walk
from torchff.expressions.writer import to_text


def ours(text):
    formula = Formula(parse(text), "xyz")
    return lambda point: formula(list(point.unbind())) + 0 * point.sum()


def theirs(text, point):
    force = mm.CustomExternalForce(text)
    force.addParticle(0, [])
    energy, forces = answers(system_of(force, 1), [point])
    return np.array([energy, *-forces[0]])


def value_and_gradient(text, point):
    point = torch.tensor(point, dtype=torch.float64, requires_grad=True)
    value = ours(text)(point)
    return np.array([value.item(), *torch.autograd.grad(value, point)[0].tolist()])


def random_text(rng, depth, variables):
    """With few parentheses, so that precedence matters."""
    choice = rng.random()
    if depth == 0 or choice < 0.1:
        return rng.choice([*variables, *variables, "2", "3", "0.5", "1.7e0"])
    parts = [random_text(rng, depth - 1, variables) for _ in range(3)]
    if choice < 0.55:
        return parts[0] + rng.choice(["+", "-", "*", "/", "^", "*-", "^-", " - -"]) + parts[1]
    if choice < 0.65:
        return rng.choice(["(%s)", "-%s"]) % parts[0]
    name = rng.choice(list(FUNCTIONS))
    return f"{name}({','.join(parts[: FUNCTIONS[name]])})"


def is_defined(text, point):
    """In every part. OpenMM never finishes simplifying a constant that is NaN."""
    total = functools.reduce(lambda a, b: Call("+", (a, b)), walk(parse(text)))
    return np.isfinite(value_and_gradient(to_text(total), point)).all()


def test_random_expressions():
    rng = random.Random(0)
    compared = []
    for _ in range(500):
        text = f"{random_text(rng, 3, 'xyza')}; a={random_text(rng, 2, 'xyz')};"
        point = [rng.uniform(0.1, 0.9), rng.uniform(-1, 1), rng.uniform(1, 2)]
        if not is_defined(text, point):
            continue
        expected = theirs(text, point)
        if np.abs(expected).max() < 1e4:  # false for NaN
            compared.append(text)
            got = value_and_gradient(text, point)
            np.testing.assert_allclose(got, expected, rtol=1e-7, atol=1e-9, err_msg=text)
    assert len(compared) > 300
    assert all(any(f"{name}(" in text for text in compared) for name in FUNCTIONS)


@pytest.mark.parametrize(
    "text",
    [
        "abs(z)+2*min(z,0)+4*max(z,0)+8*min(0,z)+16*max(0,z)",
        "step(z)+2*delta(z)+floor(z)*x+ceil(z+x)*y",
        "select(z, y/z, x*y)",
        "select(step(z), x*y, y*log(z-1)/z)",
        "select(z, a, x)+select(z, a^2, y^3); a=x*sqrt(z-1)",
        "select(step(x), select(z, 1/z, y*y), select(y, log(-x), 1/z))",
        "select(step(a-9), x, a*y); a=exp(9999*y)",
        "min(y/z, x*y)+max(log(z), y^3)",
        "z^2+z^2.5+z^3+(-x)^3+(-x)^-2+(-x)^21+sqrt(z)^2",
        "max(z-1, 0)^1.5*y+0*log(z)",
        "atan2(z, z)",
    ],
)
def test_awkward_points(text):
    point = [0.5, 2.0, 0.0]
    np.testing.assert_allclose(value_and_gradient(text, point), theirs(text, point), atol=1e-14)
    point = torch.tensor(point, dtype=torch.float64)
    backward = torch.autograd.functional.hessian(ours(text), point)
    assert backward.isfinite().all()
    torch.testing.assert_close(torch.func.hessian(ours(text))(point), backward)


def test_a_root_of_zero_has_no_slope():
    assert value_and_gradient("sqrt(z*y)+(z*y)^(1/6)+x", [0.5, 2, 0]).tolist() == [0.5, 1, 0, 0]


def test_what_is_undefined_stays_so():
    assert np.isnan(value_and_gradient("select(x, sqrt(-x), y)", [0.5, 2, 0])[:2]).all()


def test_shared_parts_and_constants_are_worked_out_once():
    formula = Formula(parse("a^12-(r/2)^6*sqrt(4)*cos(0); a=r/2"), ["r"])
    operations = [step[0] for step in formula._steps]
    assert sorted(operations) == sorted(["number", "/", *"*****", "scale", "-"])
