"""The comparisons of torchff.testing, and two exact ones."""

import torch

from torchff.testing._compare import (  # noqa: F401
    TOLERANCE,
    assert_agree,
    assert_near,
    evaluate,
    in_precision,
    real_names,
)


def assert_same_bits(actual, expected):
    for name, value in expected.items():
        assert torch.equal(actual[name], value), name


def assert_all_zero(results):
    for name, value in results.items():
        assert (value == 0).all(), name
