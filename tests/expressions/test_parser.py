import copy
import pickle
import random

import pytest

from torchff.expressions import parser
from torchff.expressions.evaluate import Formula
from torchff.expressions.parser import parse
from torchff.expressions.tree import Call, Name, Number, names, walk
from torchff.expressions.writer import to_text


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("-x^2", "-(x^2)"),
        ("-x*y", "(-x)*y"),
        ("2^-1*x", "(2^(-1))*x"),
        ("a^-b^c", "a^(-(b^c))"),
        ("a^b^c", "a^(b^c)"),
        ("a-b-c/d/e", "(a-b)-((c/d)/e)"),
        ("a--b", "a-(-b)"),
        (" or *\tlambda ;\n;", "or*lambda"),
        ("1.e+1+.5E-1", "10+0.05"),
        ("a; a=b+1; b=2*c", "2*c+1"),
        ("a; b=1; a=b", "b"),
        ("a; a=a+1; a=2", "2+1"),
    ],
)
def test_grammar(text, meaning):
    assert parse(text) is parse(meaning)


def test_nodes():
    tree = parse("f(x, 2)-y", {"f": 2})
    assert tree == Call("-", (Call("f", (Name("x"), Number(2))), Name("y")))
    assert tree != parse("y-f(x, 2)", {"f": 2})
    with pytest.raises(AttributeError):
        tree.function = "+"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "found the end at position 0"),
        ("+x", r"found '\+' at position 0"),
        ("x y", "found 'y' at position 2"),
        ("2x", "found 'x' at position 1"),
        ("sin (x)", r"found '\(' at position 4"),
        ("(x, y)", "found ',' at position 2"),
        ("x; a=(1", "found the end at position 7"),
        ("x**2", "position 2"),
        ("x; a", "definition.*position 2"),
        ("x;=1", "definition.*position 2"),
        ("1+1e", "Invalid number '1e' at position 2"),
        ("1e999", "Invalid number"),
        ("2*pow(x, 2)", "Unknown function 'pow' at position 2"),
        ("min(x)", "'min' takes 2 argument"),
        ("(" * 300 + "x" + ")" * 300, "Nesting beyond"),
        ("-" * 300 + "x", "Nesting beyond"),
        ("x^" * 300 + "x", "Nesting beyond"),
        ("x+" * parser.MAX_DEPTH + "x", "Depth beyond"),
        (" " * parser.MAX_LENGTH + "x", "the limit is"),
    ],
    ids=lambda text: text[:12],
)
def test_errors(text, message):
    with pytest.raises(ValueError, match=message):
        parse(text)


def test_an_unknown_name_is_named():
    with pytest.raises(ValueError, match=r"Unknown name 'kk'.*r, k"):
        Formula(parse("kk*r"), ["r", "k"])


def test_deep_and_shared_formulas_stay_cheap():
    """As a tree, it has 2^1500 leaves."""
    tree = parse("a0" + "".join(f"; a{k}=a{k + 1}+a{k + 1}" for k in range(1500)))
    assert (len(walk(tree)), names(tree)) == (1501, ["a1500"])
    assert parse(to_text(tree)) is tree
    assert pickle.loads(pickle.dumps(tree)) is copy.deepcopy(tree) is tree
    assert len(repr(tree)) < 100
    chain = parse("a0" + "".join(f"; a{k}=sin(1-a{k + 1})" for k in range(700)))
    assert parse(to_text(chain)) is chain


def test_nested_choices_have_a_limit():
    """Each branch that can be NaN needs its own copy of what it shares."""
    steps = "".join(f"; a{k}=select(a{k + 1}, 1/a{k + 1}, log(a{k + 1}))" for k in range(40))
    with pytest.raises(ValueError, match="more than 50000 operations"):
        Formula(parse("a0" + steps), ["a40"])


def test_fuzz():
    """Any text is refused with a position, or can be written back and scheduled."""
    rng = random.Random(0)
    operands = ["x", "_1", "0", "1", "2.5", "1e308", "(x)", "-x", "sqrt(x)", "max(0,_1)", "λ"]
    noise = [*"(),;=. \n\0e-", "select(", "sec(", "neg(", "; x=", "1e", "²", "\u00a0", "٣"]
    accepted = 0
    for _ in range(3000):
        pieces = [rng.choice(operands)]
        for _ in range(rng.randrange(6)):
            pieces += [rng.choice("+-*/^"), rng.choice(operands)]
        for _ in range(rng.randrange(3)):
            pieces.insert(rng.randrange(len(pieces) + 1), rng.choice(noise))
        try:
            tree = parse("".join(pieces))
        except ValueError as error:
            assert " at position " in str(error)
            continue
        accepted += 1
        assert parse(to_text(tree)) is tree
        Formula(tree, names(tree))
    assert 1000 < accepted < 2000
