"""The layer, its derivatives and its training."""

import runpy
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from linear_layer import linear, sum_axis, transpose
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.testing import assert_close


def sample(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (partial(linear, tiled=True), [(3, 4), (4, 2), (2,)]),
        (partial(linear, tiled=False), [(3, 4), (4, 2), (2,)]),
        (transpose, [(3, 4)]),
        (partial(sum_axis, axis=0), [(3, 4)]),
        (partial(sum_axis, axis=1), [(3, 4)]),
    ],
)
def test_first_and_second_derivatives(function, shapes):
    assert gradcheck(function, sample(*shapes))
    assert gradgradcheck(function, sample(*shapes))


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize("batch", [0, 301])
def test_the_layer_on_threads(batch, tiled, three_threads):
    input, weight, bias = leaves = sample((batch, 130), (130, 259), (259,))
    results = linear(*leaves, tiled=tiled), input @ weight + bias
    assert_close(*results)
    assert_close(*(torch.autograd.grad(each.sin().sum(), leaves) for each in results))


def test_opcheck():
    a, b, bias = sample((3, 4), (4, 2), (4,))
    calls = {"matmul": (a, b, True), "transpose": (a,), "add_bias": (a, bias), "sum_axis": (a, 1)}
    for name, arguments in calls.items():
        torch.library.opcheck(getattr(torch.ops.linear_layer, name).default, arguments)


def test_forward_mode_and_torch_func_raise():
    (a,) = sample((3, 4))
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        transpose(forward_ad.make_dual(a, a))
    with pytest.raises(RuntimeError, match="functorch"):
        torch.func.jvp(transpose, (a,), (a,))


def test_it_learns_digits_as_nn_linear_does(monkeypatch, capsys):
    pytest.importorskip("mlxtend")
    monkeypatch.setattr(sys, "argv", ["train_digits.py", "--epochs=2"])
    runpy.run_path(str(Path(__file__).parents[1] / "train_digits.py"), run_name="__main__")
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    last = {name: (float(loss), float(accuracy)) for name, _, loss, accuracy, _ in rows}
    assert last["linear_layer"] == pytest.approx(last["nn.Linear"], abs=0.01)
    assert last["linear_layer"][1] > 0.88
