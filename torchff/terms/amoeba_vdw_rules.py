"""AMOEBA's combining rules, and the quadrature of its dispersion correction."""

import numpy as np
import torch
from torch import Tensor

from ..reference.geometry import safe_sqrt
from ..reference.vdw import switch

CHOICES = {
    "potential": ("buffered-14-7", "lennard-jones"),
    "sigma_rule": ("arithmetic", "geometric", "cubic-mean"),
    "epsilon_rule": ("arithmetic", "geometric", "harmonic", "w-h", "hhg"),
}

# OpenMM integrates the correction by the midpoint rule, with these constants in nm.
_TAIL_END, _STEPS_PER_NM = 20.0, 200
LONGEST_TAIL_CUTOFF = _TAIL_END - 1
_NODES = 12  # exact for Lennard-Jones, and to 1e-12 for a 14-7 whose minimum is within the cutoff


def _ratio(above: Tensor, below: Tensor) -> Tensor:
    """For a numerator that is zero wherever the denominator is."""
    return above / (below + (below == 0))


def _outer_sum(values: Tensor) -> Tensor:
    return values.unsqueeze(-1) + values.unsqueeze(-2)


def outer_product(values: Tensor) -> Tensor:
    return values.unsqueeze(-1) * values.unsqueeze(-2)


def combined_sigma(sigma: Tensor, rule: str) -> Tensor:
    """From (..., T) to (..., T, T). A pair of like types gets twice their σ."""
    if rule == "arithmetic":
        return _outer_sum(sigma)
    if rule == "geometric":
        return 2 * outer_product(safe_sqrt(sigma))
    squares = sigma * sigma
    return _ratio(_outer_sum(2 * sigma * squares), _outer_sum(squares))


def combined_epsilon(epsilon: Tensor, sigma: Tensor, rule: str) -> Tensor:
    if rule == "arithmetic":
        return _outer_sum(0.5 * epsilon)
    if rule == "harmonic":
        return _ratio(2 * outer_product(epsilon), _outer_sum(epsilon))
    root = safe_sqrt(epsilon)
    if rule == "geometric":
        return outer_product(root)
    if rule == "w-h":
        return _ratio(2 * outer_product(root * sigma**3), _outer_sum(sigma**6))
    return _ratio(outer_product(2 * epsilon), _outer_sum(root).square())


def tail_quadrature(cutoff: float, switch_distance: float | None) -> np.ndarray:
    """Distances and weights, (2, K), such that Σ weight·u(distance) is OpenMM's 2π·∫ u·r² dr over
    what the cutoff and the switch remove.

    Its sum has thousands of points. But u·r⁶ is smooth in 1/r, so the Gauss rule of those points
    gives the same sum from a few.
    """
    start = cutoff if switch_distance is None else switch_distance
    steps = int(_STEPS_PER_NM * (_TAIL_END - start))
    width = (_TAIL_END - start) / steps
    r = start + width * (np.arange(steps) + 0.5)
    kept = 0 if switch_distance is None else switch(torch.from_numpy(r), start, cutoff).numpy()
    weights = 2 * np.pi * width * (1 - kept) / r**4

    # Golub and Welsch's method, with the orthonormal polynomials from a QR factorization.
    polynomials = np.polynomial.chebyshev.chebvander(2 * start / r - 1, _NODES - 1)
    basis = np.linalg.qr(np.sqrt(weights)[:, None] * polynomials)[0]
    inverses, vectors = np.linalg.eigh(basis.T / r @ basis)
    return np.stack([1 / inverses, weights.sum() * vectors[0] ** 2 / inverses**6])
