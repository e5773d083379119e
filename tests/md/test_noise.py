"""The counter-based random numbers."""

import math

import numpy as np
import pytest
import torch
from md.systems import array
from numpy.testing import assert_allclose

from torchff.ops.md import draw_normals


def draw(columns=1, replicas=1, step=0, seed=0, stream=0):
    noise = torch.empty(replicas, 4, columns, dtype=torch.float32)
    draw_normals(noise, torch.tensor(step), seed, stream)
    return array(noise)


def test_the_bits_are_the_published_ones_of_philox():
    words = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]  # Random123's, for all zeros
    expected = []
    for first, second in (words[:2], words[2:]):
        radius, angle = math.sqrt(-2 * math.log(first / 2**32)), math.tau * second / 2**32
        expected += [radius * math.cos(angle), radius * math.sin(angle)]
    assert_allclose(draw().ravel(), expected, atol=2e-6)


def test_the_numbers_are_normal_and_independent():
    rows = draw(25_001, 2, 7, 11).reshape(8, -1)
    values = np.sort(rows.ravel())
    levels = array(torch.special.ndtr(torch.tensor(values)))
    distance = np.abs(levels - (np.arange(len(values)) + 0.5) / len(values)).max()
    assert distance < 1.63 / math.sqrt(len(values))  # Kolmogorov's, at one in a hundred
    assert abs((values**4).mean() - 3) < 0.07
    assert_allclose(np.corrcoef([*rows[:, 1:], *rows[:, :-1] ** 2]), np.eye(16), atol=0.025)


@pytest.mark.parametrize(
    "change",
    [{"step": 1}, {"step": 2**32}, {"seed": 1}, {"seed": 2**62 + 1}, {"stream": 1}],
    ids=str,
)
def test_every_part_of_the_counter_and_the_seed_counts(change):
    base = {"seed": 2**62 * (change.get("seed", 0) > 1)}
    first, second = draw(500, **base).ravel(), draw(500, **(base | change)).ravel()
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.08


def test_a_number_does_not_depend_on_how_many_are_drawn():
    assert (draw(9000, 3)[:2, :, :70] == draw(70, 2)).all()
