import math
import re
import runpy
import sys
from pathlib import Path

import pytest
import torch
from lltm import LLTMCell, native_cell, plain_cell
from torch.autograd import forward_ad
from torch.testing import assert_close


def sample(batch=3, features=4, size=5, dtype=torch.float64):
    torch.manual_seed(0)
    state, weight = (batch, size), (3 * size, features + size)
    shapes = (batch, features), state, state, weight, (3 * size,)
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


def values_and_gradients(step, arguments):
    hidden, cell = step(*arguments)
    leaves = [each for each in arguments if each.requires_grad]
    return hidden, cell, torch.autograd.grad(hidden.sin().sum() + cell.sum(), leaves)


def assert_like_plain(arguments):
    found, expected = (values_and_gradients(step, arguments) for step in (native_cell, plain_cell))
    assert_close(found, expected)


def test_one_unit_by_hand():
    one = torch.ones(1, 1, dtype=torch.float64)
    weight = one.new_tensor([[1, 0], [0, 1], [-1, 0]])
    hidden, cell = native_cell(2 * one, 3 * one, 0.5 * one, weight, one.new_zeros(3))
    expected = 0.5 + math.expm1(-2) / (1 + math.exp(-2))
    assert cell.item() == pytest.approx(expected)
    assert hidden.item() == pytest.approx(math.tanh(expected) / (1 + math.exp(-3)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(3, 4, 5), (1, 1, 1), (7, 2, 19), (0, 4, 5), (3, 0, 5)])
def test_values_and_gradients(shape, dtype):
    assert_like_plain(sample(*shape, dtype))


def test_strided_arguments():
    assert_like_plain([torch.stack([each.t()] * 2, -1)[..., 0].t() for each in sample()])


@pytest.mark.parametrize("wanted", range(5))
def test_one_gradient_alone(wanted):
    assert_like_plain([each.requires_grad_(i == wanted) for i, each in enumerate(sample())])


def test_gradcheck():
    assert torch.autograd.gradcheck(native_cell, sample())


def test_opcheck():
    torch.library.opcheck(torch.ops.lltm.cell.default, sample())


def test_inference_mode():
    with torch.inference_mode():
        assert_close(native_cell(*sample()), plain_cell(*sample()))


def test_autocast_changes_nothing():
    arguments = sample(dtype=torch.float32)
    with torch.autocast("cpu"):
        found = values_and_gradients(native_cell, arguments)
    assert_close(found, values_and_gradients(plain_cell, arguments))


def test_other_derivatives_raise():
    input, *rest = sample()
    hidden, _ = native_cell(input, *rest)
    with pytest.raises(RuntimeError, match="no second derivatives"):
        torch.autograd.grad(hidden.sum(), input, create_graph=True)
    with pytest.raises(RuntimeError, match="functorch"):
        torch.func.grad(lambda x: native_cell(x, *rest)[0].sum())(input)
    with forward_ad.dual_level():
        with pytest.raises(RuntimeError, match="jvp is not implemented"):
            native_cell(forward_ad.make_dual(input, input), *rest)
        with pytest.raises(RuntimeError, match="forward AD"):
            torch.autograd.grad(hidden, input, forward_ad.make_dual(hidden, hidden))


@pytest.mark.parametrize(
    ("position", "spoil", "message"),
    [
        (0, lambda x: x[0], "input must have two axes"),
        (0, torch.Tensor.half, "input must be float or double"),
        (1, lambda x: x[:1], r"hidden must have shape \[3, 5\], got \[1, 5\]"),
        (2, lambda x: x[:, :1], "cell must have shape"),
        (2, lambda x: x.to("meta"), "cell must be on cpu"),
        (3, torch.t, "weight must have shape"),
        (4, torch.Tensor.float, "bias must be double, got float"),
    ],
)
def test_bad_arguments_are_refused(position, spoil, message):
    arguments = sample()
    arguments[position] = spoil(arguments[position])
    with pytest.raises(ValueError, match=message):
        native_cell(*arguments)


def test_the_module_through_a_sequence():
    torch.manual_seed(0)
    layer = LLTMCell(4, 5).double()
    found, expected = None, (torch.zeros(3, 5, dtype=torch.float64),) * 2
    for input in torch.randn(6, 3, 4, dtype=torch.float64):
        found = layer(input, found)
        expected = plain_cell(input, *expected, layer.weight, layer.bias)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(h.sum(), layer.parameters()) for h, _ in (found, expected)))


def test_the_benchmark_reports_both(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["benchmark.py", "--repeats=2"])
    runpy.run_path(str(Path(__file__).parents[1] / "benchmark.py"), run_name="__main__")
    assert re.search(r"PyTorch( +[\d.]+){2}\nC\+\+( +[\d.]+){2}\n", capsys.readouterr().out)
