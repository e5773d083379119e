"""torchff-lib's operators for reciprocal space, against its formulas written out in NumPy."""

import math

import numpy as np
import pytest
import torch
from ops.compare import assert_near
from ops.systems import as_numpy, grid, index, make_system, real

ALPHA, SIZE, K_MAX = 3.1, 30, 4
native = torch.ops.torchff


def moduli(size, dtype=torch.float32):
    angles = math.tau / size * np.arange(size)
    values = real((66 + 52 * np.cos(angles) + 2 * np.cos(2 * angles)) / 120, dtype)
    return values, values, values[: size // 2 + 1]


def options(name, coarse=False):
    k_max, size = (1, 7) if coarse else (K_MAX, SIZE)
    return (k_max, ALPHA) if name.startswith("ewald") else (size, ALPHA, *moduli(size))


def sites(rank):
    """The box is not symmetric, and the charges sum to zero."""
    system, rng = make_system("left_handed", 2), np.random.default_rng(0)
    q, p, t = rng.normal(size=8), 0.1 * rng.normal(size=(8, 3)), 0.01 * rng.normal(size=(8, 3, 3))
    t = t + t.swapaxes(1, 2) - 2 / 3 * np.einsum("jaa,bc->jbc", t, np.eye(3))
    moments = [real(q - q.mean()), real(p), real(t)]
    return system.coords, system.box, *moments[: rank + 1], *[None] * (2 - rank)


def written_out(coords, box, q, p, t):
    x, box, q = map(as_numpy, (coords, box, q))
    p = np.zeros((len(q), 3)) if p is None else as_numpy(p)
    t = np.zeros((len(q), 3, 3)) if t is None else as_numpy(t)
    n = grid(2 * K_MAX + 1) - K_MAX
    m = n[n.any(1)] @ np.linalg.inv(box).T
    volume, c, squared = abs(np.linalg.det(box)), ALPHA / math.sqrt(math.pi), (m**2).sum(1)
    waves = np.exp(2j * np.pi * m @ x.T)
    strengths = q + 2j * np.pi * m @ p.T - 4 * np.pi**2 / 3 * np.einsum("ma,jab,mb->mj", m, t, m)
    S, g = (strengths * waves).sum(1), np.exp(-((np.pi / ALPHA) ** 2) * squared) / squared
    squares = (q**2).sum() + 2 / 3 * ALPHA**2 * (p**2).sum() + 8 / 45 * ALPHA**4 * (t**2).sum()
    at_sites = (g * S)[:, None] / waves
    return (
        (g * abs(S) ** 2).sum() / (2 * np.pi * volume) - c * squares,
        at_sites.real.sum(0) / (np.pi * volume) - 2 * c * q,
        -2 / volume * at_sites.imag.T @ m + 4 / 3 * ALPHA**2 * c * p,
    )


each_name = pytest.mark.parametrize("name", ["ewald_long_range", "pme_long_range"])


@each_name
@pytest.mark.parametrize("rank", range(3))
def test_energy_potential_and_field(name, rank):
    arguments, tolerance = sites(rank), 1e-12 if name.startswith("ewald") else 2e-5
    results = getattr(native, f"{name}_all")(*arguments, *options(name))
    for result, expected in zip(results, written_out(*arguments), strict=True):
        assert_near(result, expected, tolerance)
    assert_near(getattr(native, name)(*arguments, *options(name)), results[0], 1e-12)


@each_name
def test_all_results_have_second_derivatives(name):
    arguments = [each.clone().requires_grad_() for each in sites(2)]

    def results(*given):
        return getattr(native, f"{name}_all")(*given, *options(name, coarse=True))

    settings = {"fast_mode": True, "nondet_tol": 1e-9}
    assert torch.autograd.gradcheck(results, arguments, check_forward_ad=True, **settings)
    assert torch.autograd.gradgradcheck(results, arguments, **settings)


@each_name
def test_frames_by_vmap_and_in_a_compiled_graph(name):
    coords, *rest = sites(1)
    frames, rest = torch.stack([coords, coords.flip(0)]), (*rest, *options(name, coarse=True))

    def field(each):
        return getattr(native, f"{name}_all")(each, *rest)[2]

    expected = torch.stack([field(each) for each in frames])
    compiled = torch.compile(field, backend="aot_eager", fullgraph=True)
    for function in (field, torch.vmap(field), compiled):
        assert_near(function(frames), expected, 1e-11)


@each_name
def test_concatenated_systems(name):
    coords, box, *moments = sites(2)
    operator, rest = getattr(native, f"{name}_all"), options(name, coarse=True)
    together = operator(coords, box, *moments, *rest, offsets=index([0, 3, 8]))
    alone = operator(coords[3:], box, *(each[3:] for each in moments), *rest)
    for both, expected, place in zip(together, alone, (1, slice(3, 8), slice(3, 8)), strict=True):
        assert_near(both[place], expected, 1e-11)


@pytest.mark.parametrize("axis", range(3))
def test_other_moduli_are_not_ignored(axis):
    def energy(change):
        given = [change(m) if n == axis else m for n, m in enumerate(moduli(7, torch.float64))]
        return native.pme_long_range(*sites(0), 7, ALPHA, *given)

    name = "xyz"[axis] + "moduli"
    if torch.get_default_device().type == "cpu":
        with pytest.raises(ValueError, match=f"^{name} must be those of order 6"):
            energy(torch.square)
    else:
        assert energy(torch.square).isnan()
    with pytest.raises(ValueError, match=rf"^{name} must have shape \([74],\), got \(3,\)"):
        energy(lambda values: values[:3])
    with pytest.raises(ValueError, match=r"^the moduli have no gradient"):
        energy(lambda values: values.clone().requires_grad_())
