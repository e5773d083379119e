"""Angle bending. The vertex is the middle atom of each row."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .geometry import length, links, safe_sqrt, total

# AMOEBA's anharmonic coefficients, for deviations in radians.
AMOEBA_CUBIC = -0.8021409131831525
AMOEBA_QUARTIC = 0.18383715560065766
AMOEBA_PENTIC = -0.13166366417009362
AMOEBA_SEXTIC = 0.23708998569690343


def _sine_squared_and_cosine(
    coords: Tensor, angles: Tensor, box: Tensor | None
) -> tuple[Tensor, Tensor]:
    vectors = links(coords, angles, box)
    first, second = vectors.unbind(1)
    scale = length(first) * length(second)
    sine_squared = torch.linalg.cross(first, second).square().sum(1) / scale**2
    return sine_squared, -(first * second).sum(1) / scale


def angles(coords: Tensor, angles: Tensor, box: Tensor | None = None) -> Tensor:
    sine_squared, cosine = _sine_squared_and_cosine(coords, angles, box)
    return torch.atan2(safe_sqrt(sine_squared), cosine)


def _deviation_and_square(
    coords: Tensor, angles: Tensor, theta0: Tensor, box: Tensor | None
) -> tuple[Tensor, Tensor]:
    sine_squared, cosine = _sine_squared_and_cosine(coords, angles, box)
    sine = safe_sqrt(sine_squared)
    # Near π, θ itself would round away the bend that the Hessian depends on.
    deviation = torch.where(
        cosine < 0,
        (math.pi - theta0) - torch.atan2(sine, -cosine),
        torch.atan2(sine, cosine) - theta0,
    )
    # A straight angle has no derivative, but its squared deviation from straight has two.
    return deviation, deviation**2 + torch.where(sine_squared == 0, sine_squared, 0.0)


def harmonic_angle_energy(
    coords: Tensor, angles: Tensor, theta0: Tensor, k: Tensor, box: Tensor | None = None
) -> Tensor:
    return total(0.5 * k * _deviation_and_square(coords, angles, theta0, box)[1])


def anharmonic_factor(
    delta: Tensor, cubic: float, quartic: float, pentic: float, sextic: float
) -> Tensor:
    return 1 + delta * (cubic + delta * (quartic + delta * (pentic + delta * sextic)))


def amoeba_angle_energy(
    coords: Tensor,
    angles: Tensor,
    theta0: Tensor,
    k: Tensor,
    cubic: float = AMOEBA_CUBIC,
    quartic: float = AMOEBA_QUARTIC,
    pentic: float = AMOEBA_PENTIC,
    sextic: float = AMOEBA_SEXTIC,
    box: Tensor | None = None,
) -> Tensor:
    delta, square = _deviation_and_square(coords, angles, theta0, box)
    return total(k * square * anharmonic_factor(delta, cubic, quartic, pentic, sextic))


def cosine_angle_energy(
    coords: Tensor, angles: Tensor, theta0: Tensor, k: Tensor, box: Tensor | None = None
) -> Tensor:
    cosine = _sine_squared_and_cosine(coords, angles, box)[1]
    return total(0.5 * k * (cosine - theta0.cos()) ** 2)
