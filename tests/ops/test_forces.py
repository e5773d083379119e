"""The operators that add forces in place."""

import pytest
import torch
from ops.cases import each_case, each_precision
from ops.compare import TOLERANCE, assert_near
from ops.systems import real

pytestmark = each_case(lambda case: case.forces)


def add_forces(case, arguments, forces):
    # A shift changes no force, so the forces operator has no such argument.
    arguments = {name: value for name, value in arguments.items() if name != "do_shift"}
    return getattr(torch.ops.torchff, case.forces)(**arguments, forces=forces)


@each_precision
@pytest.mark.parametrize("cell", ["open", "unreduced"])
def test_forces_are_added(case, cell, dtype, rng):
    arguments = case.arguments(cell, dtype)
    gradient = case.expected(arguments)["coords"]
    before = real(rng.normal(size=gradient.shape) * gradient.std().item(), dtype)
    forces = before.clone()
    assert add_forces(case, arguments, forces) is None
    assert_near(forces, before - gradient, TOLERANCE[dtype])


def test_a_strided_view_is_written_through(case):
    arguments = case.arguments()
    storage = real([[1.0] * 64] * 6)
    add_forces(case, arguments, storage[::2].t())
    assert_near(storage[::2].t(), 1 - case.expected(arguments)["coords"], 1e-11)
    assert (storage[1::2] == 1).all()


def test_no_rows_add_nothing(case):
    arguments = case.arguments(rows=0)
    forces = torch.ones_like(arguments["coords"])
    add_forces(case, arguments, forces)
    assert (forces == 1).all()


def test_autograd_sees_the_write(case):
    arguments = case.arguments()
    forces = torch.ones_like(arguments["coords"])
    product = (forces * real(2.0).requires_grad_()).sum()
    add_forces(case, arguments, forces)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_backward_through_the_forces_raises(case):
    arguments = case.arguments()
    coords = arguments["coords"].clone().requires_grad_()
    forces = torch.zeros_like(coords)
    add_forces(case, arguments | {"coords": coords}, forces)
    assert_near(forces.detach(), -case.expected(arguments)["coords"], 1e-11)
    with pytest.raises(RuntimeError, match=f"{case.forces} adds in place and has no derivative"):
        (forces * coords).sum().backward()


def test_forward_mode_raises(case):
    arguments = case.arguments()

    def forces_at(coords):
        forces = torch.zeros_like(coords)
        add_forces(case, arguments | {"coords": coords}, forces)
        return forces

    with pytest.raises(RuntimeError, match="adds in place and has no derivative"):
        torch.func.jvp(forces_at, (arguments["coords"],), (arguments["coords"],))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda forces: forces[1:], r"must have shape \(64, 3\), got \(63, 3\)"),
        (lambda forces: forces.float(), "must be float64, like coords, got float32"),
        (lambda forces: forces.to("meta"), "must be on .*, like coords, got meta"),
        (lambda forces: forces[:1].expand(64, 3), "must have memory for each element, got an exp"),
        (lambda forces: forces.requires_grad_(), "is changed in place, so it must not be a leaf"),
    ],
    ids=["shape", "dtype", "device", "expanded", "leaf"],
)
def test_unfit_forces_are_refused(case, spoil, message):
    arguments = case.arguments()
    with pytest.raises(ValueError, match=f"forces {message}"):
        add_forces(case, arguments, spoil(torch.zeros_like(arguments["coords"])))


def test_a_refused_call_leaves_no_partial_forces(case, refuses_value, backend):
    arguments = case.arguments()
    arguments[case.rows_name][-1, 0] = 64
    forces = torch.ones_like(arguments["coords"])
    with refuses_value("must hold indices from 0 to 63, got 64"):
        add_forces(case, arguments, forces)
    # A GPU's error comes late, so its forces must not pass for right meanwhile.
    assert (forces == 1).all() if backend == "cpu" else forces.isnan().all()


def test_inference_mode(case):
    arguments = case.arguments()
    with torch.inference_mode():
        forces = torch.zeros_like(arguments["coords"])
        add_forces(case, arguments, forces)
    assert_near(forces, -case.expected(arguments)["coords"], 1e-11)
