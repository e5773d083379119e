"""What goes into a kernel, and what stays generic. Nothing here is compiled."""

import math
import re

import pytest
import torch
from expressions import custom_forces as forces
from expressions.custom_forces import generic, system_of
from torch.testing import assert_close

import torchff
from torchff import CustomBond, CustomCompoundBond, CustomNonbonded, TabulatedFunction
from torchff.expressions.cpp import statements
from torchff.expressions.differentiate import gradient
from torchff.expressions.evaluate import Formula
from torchff.expressions.lowering import lower
from torchff.expressions.parser import parse
from torchff.expressions.tree import Call, Name, Number
from torchff.extend import CompileError, loading, toolchain
from torchff.terms.custom.compiling import plan_kernel

ODD_NAMES = ["class", "N", "t0", "p[0]", "a::b", '"q"', "#if", "x\\", "{}", "λ", "link", "_", "%s"]


def source(term):
    return plan_kernel(term).program.source()


def bond(expression, **options):
    return CustomBond(expression, [[0, 1]], **options)


def pairs(expression, **options):
    return CustomNonbonded(expression, 2, {"a": [0, 1], "b": [1, 0]}, **options)


@pytest.mark.parametrize("name", ODD_NAMES)
def test_names_leave_no_trace(name):
    def sources(own, shared, defined, table):
        options = {"globals": {shared: 1.0}, "functions": {table: TabulatedFunction([1.0, 2.0])}}
        listed = f"{own}*sin({defined})+{table}({own}); {defined}={shared}*r"
        pair = f"{own}1*{own}2*sin({defined})+{table}({own}1); {defined}={shared}*r"
        return (
            source(bond(listed, per_item={own: 1.0}, **options)),
            source(CustomNonbonded(pair, 2, {own: 1.0}, **options)),
        )

    plain = ["a", "b", "c", "d"]
    for k in range(4):
        assert sources(*plain[:k], name, *plain[k + 1 :]) == sources(*plain)


def test_spelling_and_unused_text_leave_no_trace():
    assert source(bond(" 2.50e0 *\n sin( r );unused=#pragma;")) == source(bond("2.5*sin(r)"))


def test_a_table_may_have_the_name_of_a_function():
    table = TabulatedFunction([3.0, 5.0, 7.0])
    term = bond("r*sqrt(k^0.5)", per_item={"k": 4.0}, functions={"sqrt": table})
    (column,), values = plan_kernel(term).columns, term._values()
    assert column(torch.empty(1), values.per_item, values).tolist() == [7.0]


@pytest.mark.parametrize("value", [0.1, -1e-320, 1e308, 1 / 3, 1e22, -0.0, 7.0])
def test_numbers_are_printed_exactly(value):
    (text,) = statements([Number(value)], {})[1]
    assert float(re.fullmatch(r"N\((-?\d[\d.]*(?:e[-+]\d+)?)\)", text)[1]) == value
    assert "." in text or "e" in text  # never an integer, which could overflow


@pytest.mark.parametrize("number", ["1/0", "-1/0", "log(-1)", "exp(999)"])
def test_numbers_that_have_no_literal(number):
    text = source(bond(f"min(r, {number})+r^({number})"))
    assert "kInfinity" in text
    assert not re.search(r"\b(inf|nan)\b", text)


@pytest.mark.parametrize("node", [Call("unknown", [Number(1)]), Name("unknown")])
def test_only_known_nodes_are_written(node):
    with pytest.raises(ValueError, match="cannot evaluate"):
        statements([node], {})


def test_a_rounded_quotient_stays_a_division():
    lines = statements([lower(parse("floor(x/49)+x/8"))], {Name("x"): "x"})[0]
    assert [line.split(" = ")[1] for line in lines if "x" in line] == [
        "x / N(49.0);",
        "x * N(0.125);",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "select(step(x), sqrt(x)*y, log(-x))",
        "max(x, 0)^1.5+abs(x)^0.3*y",
        "min(x, y)+max(x, y)^2+abs(x-y)",
        "sqrt(x^2*y^2)+atan2(x, y)",
        "abs(x)^(y+3)+x^17+x^(floor(y)+3)",
        "select(x, y/x, y)",
    ],
)
def test_derivatives_at_edges_are_those_of_autograd(text):
    grid = torch.tensor([-1.5, 0.0, 0.5, 2.0], dtype=torch.float64)
    values = [each.clone().requires_grad_() for each in torch.cartesian_prod(grid, grid).unbind(1)]
    result = Formula(parse(text), "xy")(values)
    expected = [result, *torch.autograd.grad(result.sum(), values)]
    found = gradient(lower(parse(text)), [Name("x"), Name("y")])
    assert_close([Formula(each, "xy")(values) for each in found], expected)


def test_what_is_costly_and_the_same_for_many_pairs_is_done_first():
    text = source(pairs("erf(a1)*erf(a2)*tanh(g)*exp(-(b1+b2)*r)", globals={"g": 1.0}))
    assert "exp(" in text
    assert not re.search("erf|tanh", text)


@pytest.mark.parametrize(
    ("text", "sources"),
    [
        ("a1*a2/r^(b2+b1)", ("product", "mean")),
        ("a1*b2/r", ("atom", "atom", "atom")),
        ("a1*a2/r+a1", ("atom", "product", "atom")),
        ("1/r", ("atom",)),
    ],
)
def test_only_values_that_are_not_combined_need_the_order(text, sources):
    assert sorted(plan_kernel(pairs(text)).program.sources) == sorted(sources)


def test_a_branch_is_not_evaluated_first():
    """PyTorch would give log(0) a gradient of zero times infinity."""
    assert "log(" in source(pairs("select(step(r-9), log(a1)*log(a2), r)"))


SQUARE, SPLINE = TabulatedFunction(torch.eye(2)), TabulatedFunction([0.0, 1.0], [(0, 1)])
SURFACE = TabulatedFunction(torch.eye(2), [(0, 1)] * 2)
MANY = {f"k{n}": 1.0 for n in range(33)}
FAR_APART = "+".join(f"distance(p{2 * k + 1},p{2 * k + 2})" for k in range(7))


class Own(CustomBond):
    pass


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: bond("f(r)", functions={"f": SPLINE}), "f depends on the geometry"),
        (lambda: pairs("f(r)", functions={"f": SPLINE}), "f depends on the distance"),
        (lambda: pairs("r*f(a1,a2)", functions={"f": SURFACE}), "no discrete table"),
        (lambda: pairs("r*f(a1,b2)", functions={"f": SQUARE}), "no discrete table"),
        (lambda: pairs("r*f(a1+a2,0)", functions={"f": SQUARE}), "no discrete table"),
        (lambda: pairs("r*f(a1,a2)*f(b1,b2)", functions={"f": SQUARE}), "different parameters"),
        (lambda: pairs("r", interaction_groups=[([0], [1])]), "interaction groups"),
        (lambda: bond("r*(" + "+".join(MANY) + ")", per_item=MANY), "33 numbers"),
        (lambda: bond("+".join(f"sin({k}*r)" for k in range(2, 400))), "operations"),
        (lambda: bond("1"), "0 vectors"),
        (lambda: CustomCompoundBond(FAR_APART, [range(14)]), "13 vectors"),
        (lambda: Own("sin(r)", [[0, 1]]), "its class"),
    ],
)
def test_a_term_that_stays_generic(make, reason):
    model = torchff.Model({"odd": make()})
    with pytest.warns(UserWarning, match=rf"\(odd\) stays generic.*{reason}") as caught:
        assert torchff.compile_expressions(model) is model
    assert (len(caught), model.terms.odd.is_compiled) == (1, False)


@pytest.mark.parametrize("name", ["external", "compound", "centroid", "gb", "hbond", "many"])
def test_a_force_that_stays_generic(name):
    force = forces.PERIODIC[name]()
    force.setName("mine")
    reason = "reads coordinates" if name in ("external", "compound") else "has no kernel"
    with pytest.warns(UserWarning, match=rf"{type(force).__name__} \(mine\).*{reason}") as caught:
        torchff.from_openmm(system_of(force), compile_expressions=True)
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
def test_a_formula_that_matches_needs_no_compiler(monkeypatch):
    monkeypatch.setattr(toolchain, "has_compiler", lambda: False)
    force = forces.bond()
    force.setEnergyFunction("k*(r-or)^2")
    model = torchff.from_openmm(system_of(force), compile_expressions=True)
    assert isinstance(model.terms.bond, torchff.HarmonicBond)


@pytest.mark.parametrize("has_compiler", [False, True])
def test_without_a_compiler_that_works(has_compiler, monkeypatch):
    def fail(*_, **__):
        raise CompileError("the disk is full")

    monkeypatch.setattr(toolchain, "has_compiler", lambda: has_compiler)
    monkeypatch.setattr(loading, "load_source", fail)
    force = forces.angle()
    force.setEnergyFunction(f"k*sin(theta)^{math.e}")
    system, x = system_of(force), torch.tensor(forces.coordinates())
    reason = "the disk is full" if has_compiler else r"no C\+\+ compiler"
    with pytest.warns(UserWarning, match=f"CustomAngleForce, the term custom_angle,.*{reason}"):
        model = torchff.from_openmm(system, torch.float64, compile_expressions=True)
    assert_close(model(x), generic(system)(x))


def test_only_a_module_is_taken():
    with pytest.raises(TypeError, match="got System"):
        torchff.compile_expressions(system_of(forces.bond()))
