"""The operators that give an angle for each row."""

import numpy as np
import pytest
import torch
from ops.cases import ROWS, each_precision
from ops.compare import TOLERANCE, assert_agree, assert_near, evaluate, in_precision
from ops.systems import CELLS, index, make_system, real

from torchff import ops, reference

each_measure = pytest.mark.parametrize("name", ["angles", "torsions"])


def arguments_of(name, rng, cell="triclinic", dtype=torch.float64, rows=ROWS, side=4):
    system = make_system(cell, side)
    chains = system.chains(rng, rows, 3 if name == "angles" else 4)
    return in_precision({"coords": system.coords, name: chains, "box": system.box}, dtype)


@each_precision
@pytest.mark.parametrize("cell", CELLS)
@each_measure
def test_values_and_gradients(name, cell, dtype, rng):
    arguments = arguments_of(name, rng, cell, dtype)
    exact = in_precision(arguments, torch.float64)
    values = getattr(ops, name)(**arguments)
    assert values.dtype == dtype
    assert_near(values, getattr(reference, name)(**exact), TOLERANCE[dtype])

    def squares(module):
        return lambda **given: getattr(module, name)(**given).square().sum()

    expected = evaluate(squares(reference), exact)
    assert_agree(evaluate(squares(ops), arguments), expected, TOLERANCE[dtype])


@each_measure
@pytest.mark.usefixtures("reproducible")
def test_gradcheck_in_both_modes_and_to_second_order(name, rng):
    arguments = arguments_of(name, rng, rows=5, side=3)
    leaves = [arguments[key].clone().requires_grad_() for key in ("coords", "box")]

    def measure(coords, box):
        return getattr(ops, name)(coords, arguments[name], box)

    assert torch.autograd.gradcheck(measure, leaves)
    assert torch.autograd.gradcheck(measure, leaves, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(measure, leaves, fast_mode=True)


@each_measure
@pytest.mark.usefixtures("reproducible")
def test_strided_incoming_gradients(name, rng):
    arguments = arguments_of(name, rng)
    coords = arguments["coords"].clone().requires_grad_()
    values = getattr(ops, name)(**arguments | {"coords": coords})
    for weights in (real(rng.normal(size=(ROWS, 2)))[:, 1], real(2.0).expand(ROWS)):
        strided, plain = (
            torch.autograd.grad(values, coords, each, retain_graph=True)[0]
            for each in (weights, weights.contiguous())
        )
        assert torch.equal(strided, plain)


@each_measure
def test_no_rows(name, rng):
    arguments = arguments_of(name, rng, rows=0)
    coords = arguments["coords"].clone().requires_grad_()
    values = getattr(ops, name)(**arguments | {"coords": coords})
    assert values.shape == (0,)
    assert torch.equal(torch.autograd.grad(values.sum(), coords)[0], torch.zeros_like(coords))


@each_measure
def test_bad_rows_are_refused(name, rng, refuses_value):
    coords, rows, _ = arguments_of(name, rng).values()
    measure = getattr(ops, name)
    with pytest.raises(ValueError, match=rf"{name} must have shape \(N, \d\), got \({ROWS}, 2\)"):
        measure(coords, rows[:, :2])
    with pytest.raises(ValueError, match=f"{name} must be int64, got int32"):
        measure(coords, rows.int())
    with pytest.raises(ValueError, match="coords must be float32 or float64, got float16"):
        measure(coords.half(), rows)
    rows[5, 1] = 64
    with refuses_value(f"{name} must hold indices from 0 to 63, got 64 in row 5"):
        measure(coords, rows)


def assert_within_rounding(actual, expected):
    assert ((actual - real(expected)).abs() <= 4 * torch.finfo(actual.dtype).eps).all()


@each_precision
def test_angles_keep_their_precision_from_folded_to_straight(dtype):
    expected = np.array([0, 1e-6, 1e-3, *np.linspace(0.1, 3.1, 61), np.pi - 1e-3, np.pi - 1e-6])
    ends = np.column_stack([np.cos(expected), np.sin(expected), 0 * expected])
    coords = real([[2, 0, 0], [0, 0, 0], *ends], dtype)
    rows = index([[0, 1, 2 + n] for n in range(len(ends))])
    assert_within_rounding(ops.angles(coords, rows), expected)


@each_precision
def test_torsions_keep_their_sign_and_precision_round_the_circle(dtype):
    half = np.array([0, 1e-6, 1e-3, *np.linspace(0.1, 3.1, 61), np.pi - 1e-3, np.pi - 1e-6])
    expected = np.concatenate([half, -half])
    ends = np.column_stack([np.cos(expected), np.sin(expected), 1 + 0 * expected])
    coords = real([[1, 0, 0], [0, 0, 0], [0, 0, 1], *ends], dtype)
    rows = index([[0, 1, 2, 3 + n] for n in range(len(ends))])
    assert_within_rounding(ops.torsions(coords, rows), expected)
    assert_within_rounding(ops.torsions(coords, rows.flip(1)), expected)
