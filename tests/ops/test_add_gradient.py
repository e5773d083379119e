"""The force-only form of each operator, which dynamics calls."""

import pytest
import torch
from ops.batches import frames
from ops.cases import each_case, each_precision
from ops.compare import TOLERANCE, assert_near
from ops.modes import deterministic

pytestmark = each_case(lambda case: case.schema_names[0] == "coords")


def add_gradient(case, total, arguments):
    getattr(torch.ops.torchff, f"_{case.name}_add_gradient")(total, **arguments)


@each_precision
def test_the_gradient_is_added(case, dtype):
    arguments = case.arguments("unreduced", dtype)
    gradient = case.expected(arguments, "unreduced")["coords"]
    total = gradient.flip(0).to(dtype).contiguous()
    add_gradient(case, total, arguments)
    assert_near(total, gradient + gradient.flip(0), TOLERANCE[dtype])


def test_frames_add_once_though_reproducible_sums_take_two_passes(case):
    arguments = frames(case).arguments
    gradient = case.twin(1, **arguments)[1]
    total = gradient.clone()
    with deterministic():
        add_gradient(case, total, arguments)
    assert_near(total, 2 * gradient, 1e-11)


def test_a_total_that_does_not_fit_is_refused(case):
    arguments = case.arguments()
    coords = arguments["coords"]
    for total in (coords[1:].clone(), coords.float(), coords.T.contiguous().T):
        with pytest.raises(ValueError, match="total must be"):
            add_gradient(case, total, arguments)
