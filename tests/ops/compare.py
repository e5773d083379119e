"""Energies with their gradients, and how closely two sets of them must agree."""

import torch

# Relative to the largest element. In float32, r⁻¹³ magnifies a distance's rounding 13 times.
TOLERANCE = {torch.float64: 1e-11, torch.float32: 3e-5}


def real_names(arguments):
    """The arguments that have a gradient."""
    return [
        name
        for name, value in arguments.items()
        if isinstance(value, torch.Tensor) and value.is_floating_point()
    ]


def in_precision(arguments, dtype):
    return arguments | {name: arguments[name].to(dtype) for name in real_names(arguments)}


def evaluate(function, arguments, names=None):
    """{"energy": E, name: dE/d(name), ...}, for all real tensors unless `names` says which."""
    names = real_names(arguments) if names is None else names
    leaves = {name: arguments[name].detach().requires_grad_() for name in names}
    energy = function(**arguments | leaves)
    gradients = torch.autograd.grad(energy.sum(), list(leaves.values()))
    return {"energy": energy.detach(), **dict(zip(names, gradients, strict=True))}


def assert_near(actual, expected, tolerance, label="value"):
    """No NaN or infinity passes, on either side."""
    expected = torch.as_tensor(expected, dtype=torch.float64, device=actual.device)
    assert actual.shape == expected.shape, label
    assert expected.isfinite().all(), f"the expected {label} is not finite"
    if expected.numel():
        error, scale = (actual - expected).abs().max().item(), expected.abs().max().item()
        assert error <= tolerance * scale, f"{label} is off by {error:.3g} in {scale:.3g}"


def assert_agree(actual, expected, tolerance):
    """Compares each entry that `expected` has."""
    for name, value in expected.items():
        assert_near(actual[name], value, tolerance, name)


def assert_same_bits(actual, expected):
    for name, value in expected.items():
        assert torch.equal(actual[name], value), name


def assert_all_zero(results):
    for name, value in results.items():
        assert (value == 0).all(), name
