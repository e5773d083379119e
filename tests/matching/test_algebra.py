import random

import pytest
import torch

from torchff.expressions.algebra import Algebra, TooComplex
from torchff.expressions.algebra_polynomials import equal, without_groups
from torchff.expressions.evaluate import Formula
from torchff.expressions.parser import parse
from torchff.expressions.patterns import quotient, singular_atoms


def expanded(*texts):
    algebra = Algebra(["r"])
    return [algebra.expand(parse(text)) for text in texts]


@pytest.mark.parametrize(
    "texts",
    [
        ("(a + b)^2*r", "r*a^2 + 2*a*b*r + b*b*r"),
        ("1/(r+a) + 1/(r-a)", "2*r/(r^2 - a^2)"),
        ("0.1*r + 0.2*r - 0.3*r", "0"),
        ("r/3", "0.3333333333333333*r"),
        ("(2^(1/6)*r)^6", "2*r^6"),
        ("sqrt(r + a)^3", "(r + a)*sqrt(4*a + 4*r)/2"),
        ("exp(a*r)*exp(-r)", "exp(r*(a - 1))"),
        ("sin(a - r)*cos(a - r)", "-sin(r - a)*cos(r - a)"),
        ("log(r/a)", "-log(a/r)"),
        ("select(step(r - a), b, 0)", "b*step(r - a)"),
        ("select(2 - 1, r, a)", "r"),
        ("floor(0.3/0.1)*r", "2*r"),
    ],
)
def test_equal(texts):
    assert equal(*expanded(*texts))


@pytest.mark.parametrize(
    "texts",
    [
        ("sqrt(r^2)", "r"),
        ("sqrt(a*b)", "sqrt(-a)*sqrt(b)"),
        ("sqrt(a - r)", "sqrt(r - a)"),
        ("r + 1e-300", "r"),
        ("r*(1 + 1e-13)", "r"),
        ("r^12.0001", "r^12"),
        ("step(r - a)", "step(a - r)"),
        ("atan2(r, a)", "atan2(a, r)"),
        ("select(r - a, b, 0)", "b*(r - a)"),
    ],
)
def test_not_equal(texts):
    assert not equal(*expanded(*texts))


def test_a_quotient_is_cancelled():
    top, bottom, expected = expanded("a*a*c - b*b*c", "a + b", "(a - b)*c")
    assert equal(quotient(top, bottom), expected)
    assert not singular_atoms(quotient(top, bottom))


@pytest.mark.parametrize(
    "text",
    [
        "3^(10^9)",
        "sin(" * 100 + "r" + ")" * 100,
        "x30; " + "".join(f"x{n}=x{n - 1}*x{n - 1} + 3;" for n in range(30, 0, -1)) + "x0=r",
    ],
    ids=["digits", "depth", "degree"],
)
def test_work_is_bounded(text):
    with pytest.raises(TooComplex):
        expanded(text)


def random_text(rng, depth):
    if depth == 0:
        return rng.choice(["r", "r", "a", "b", "2", "0.5", "(-1)"])
    shapes = "(X+Y) (X-Y) (X-Y) (2*X*Y) (3*X*Y) (X/Y) (X)^2 (X)^-2 sqrt(X) exp(X/9) cos(X) tanh(X)"
    shape = rng.choice(
        [*shapes.split(), "abs(X)", "log(X)", "min(X,Y)", "(select(step(r-a),b,r)+X)"]
    )
    return shape.replace("X", random_text(rng, depth - 1)).replace("Y", random_text(rng, depth - 1))


def test_random_formulas_keep_their_values():
    rng, compared = random.Random(0), 0
    values = list(torch.tensor([[rng.uniform(-2, 2) for _ in range(20)] for _ in "rab"]).double())
    for _ in range(200):
        text = random_text(rng, rng.randint(2, 4))
        try:
            (whole,) = expanded(text)
        except ArithmeticError:
            continue
        expected = Formula(parse(text), "rab")(values).expand(20)
        defined = expected.abs() < 1e4
        for each in (whole, *without_groups(whole, clear=False)):
            found = Formula(each.tree(), "rab")(values).expand(20)
            torch.testing.assert_close(found[defined], expected[defined], rtol=1e-6, atol=1e-6)
        compared += bool(defined.any())
    assert compared > 150
