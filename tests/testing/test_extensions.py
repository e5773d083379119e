"""The systems that check_operator builds for an extension. It shares the example's build."""

import math

import numpy as np
import pytest
import torch
from examples.installing import EXTENSIONS
from ops.systems import index, make_system

from torchff import extend
from torchff.reference.geometry import links
from torchff.testing import check_operator

HEADER = EXTENSIONS / "buckingham" / "src" / "torchff_buckingham" / "buckingham.h"
VALUES = {"A": 2.4e5, "B": (30, 40), "C": 2.4e-3}
SLOW = ["gradcheck", "gradgradcheck", "opcheck"]


def buckingham(reference=None):
    return extend.load(HEADER, kind="pair", parameters=["A", "B", "C"], reference=reference)


def test_a_reference_with_another_formula_fails():
    extension = buckingham(lambda r, A, B, C: A * torch.exp(-B * r) - C / r**6.0001)
    with pytest.raises(AssertionError, match=r"2 of 10 checks failed\n  float64: energy is off by"):
        check_operator(extension, VALUES, skip=SLOW)


def test_other_units_and_the_values_that_are_drawn():
    seen = []

    def reference(r, A, B, C):
        seen.append([each.detach() for each in (r, A, B)])
        return A * torch.exp(-B * r) - C / r**6

    values = {"A": 5.7e4, "B": (3.0, 4.0), "C": 570}
    ran = check_operator(buckingham(reference), values, distance=3.7, skip=SLOW)
    assert {"float64", "float32", "lattice", "strain", "batch", "flat"} <= set(ran)
    for drawn, (low, high) in zip(
        zip(*seen, strict=True), [(2.7, 6.8), (5.13e4, 6.27e4), (3, 4)], strict=True
    ):
        drawn = torch.cat(drawn)
        assert low <= drawn.min() < drawn.max() <= high


def test_without_a_reference_the_other_checks_run():
    ran = check_operator(buckingham(), VALUES, skip=SLOW)
    assert "flat" in ran and "float64" not in ran


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ({"A": 1.0}, {}, "buckingham needs a value for each of A, B, C, got A"),
        (VALUES | {"D": 1.0}, {}, "got A, B, C, D"),
        (VALUES | {"B": math.nan}, {}, "B must be a finite number or a range"),
        (VALUES | {"B": [[1.0]]}, {}, "B must be a finite number or a range"),
        (VALUES, {"distance": 0}, "distance must be positive"),
        (VALUES, {"reference": abs}, "reference is given to torchff.extend.load"),
    ],
)
def test_bad_input(values, options, message):
    with pytest.raises(ValueError, match=message):
        check_operator(buckingham(), values, **options)


@pytest.mark.parametrize("cell", ["open", "unreduced"])
def test_the_longest_rows_are_bent_and_meet_no_atom_twice(cell):
    system, rng = make_system(cell), np.random.default_rng(0)
    rows = index([system.long_chain(rng, 12) for _ in range(20)])
    assert (rows.sort().values.diff() > 0).all()
    vectors = links(system.coords, rows, system.box)
    assert vectors.norm(dim=2).max() <= 0.5
    assert torch.cosine_similarity(vectors[:, 1:], vectors[:, :-1], dim=2).abs().max() < 0.9
