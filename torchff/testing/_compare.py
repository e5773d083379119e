"""Energies with their gradients, and how closely two sets of them must agree."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

Arguments = dict[str, Any]
Energy = Callable[..., Tensor]

# Relative to the largest element. In float32, r⁻¹³ magnifies a distance's rounding 13 times.
TOLERANCE = {torch.float64: 1e-11, torch.float32: 3e-5}


def real_names(arguments: Arguments) -> list[str]:
    """The arguments that have a gradient."""
    return [
        name
        for name, value in arguments.items()
        if isinstance(value, Tensor) and value.is_floating_point()
    ]


def in_precision(arguments: Arguments, dtype: torch.dtype) -> Arguments:
    return arguments | {name: arguments[name].to(dtype) for name in real_names(arguments)}


def evaluate(
    function: Energy, arguments: Arguments, names: Sequence[str] | None = None
) -> dict[str, Tensor]:
    """{"energy": E, name: dE/d(name), ...}, for all real tensors unless `names` says which."""
    names = real_names(arguments) if names is None else names
    leaves = {name: arguments[name].detach().requires_grad_() for name in names}
    energy = function(**arguments | leaves)
    gradients = torch.autograd.grad(energy.sum(), list(leaves.values()))
    return {"energy": energy.detach(), **dict(zip(names, gradients, strict=True))}


def require(condition: object, message: str) -> None:
    """An `assert` that `python -O` keeps."""
    if not condition:
        raise AssertionError(message)


def assert_near(
    actual: Tensor, expected: Any, tolerance: float, label: str = "value", least: float = 0.0
) -> None:
    """No NaN or infinity passes, on either side. For a sum that may cancel, `least` is the
    smallest size that the tolerance is taken of."""
    expected = torch.as_tensor(expected, dtype=torch.float64, device=actual.device)
    shapes = f"{tuple(actual.shape)}, not {tuple(expected.shape)}"
    require(actual.shape == expected.shape, f"{label} has the shape {shapes}")
    require(expected.isfinite().all(), f"the expected {label} is not finite")
    if expected.numel():
        error, scale = (actual - expected).abs().max().item(), expected.abs().max().item()
        allowed = tolerance * max(scale, least)
        require(
            error <= allowed, f"{label} is off by {error:.3g} in {scale:.3g} ({allowed:.1g} passes)"
        )


def assert_agree(
    actual: Mapping[str, Tensor],
    expected: Mapping[str, Any],
    tolerance: float,
    least: Mapping[str, float] | None = None,
) -> None:
    """Compares each entry that `expected` has."""
    for name, value in expected.items():
        label = name if name == "energy" else f"gradient for {name}"
        assert_near(actual[name], value, tolerance, label, (least or {}).get(name, 0.0))
