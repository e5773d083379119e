"""Charge equilibration against dense solves of matrices that are summed here by hand."""

import itertools
import math

import pytest
import torch

from torchff import COULOMB_CONSTANT, ml
from torchff.ml.equilibration.solver import ChargeProblem
from torchff.ops._conjugate_gradients import ConvergenceError

F64 = torch.float64
CELL = [[0.7, 0.0, 0.0], [0.1, 0.8, 0.0], [-0.1, 0.15, 0.75]]


def sample(count, seed=0, dtype=F64):
    """Coordinates, electronegativities, hardnesses and widths."""
    generator = torch.Generator().manual_seed(seed)
    random = torch.rand(count, 6, generator=generator, dtype=F64, device="cpu")
    random = random.to(torch.get_default_device(), dtype)
    chi, hardness, widths = random[:, 3:].T
    return 0.7 * random[:, :3], 300 + 400 * chi, 500 + 600 * hardness, 0.05 + 0.04 * widths


def coulomb_matrix(coords, widths, box=None):
    """With a box: Gaussians are smooth enough for a plain sum over waves."""
    vectors, variances = coords[:, None] - coords, widths[:, None] ** 2 + widths**2
    if box is None:
        own = torch.eye(len(coords), dtype=F64)
        r = (vectors.square().sum(2) + own).sqrt()
        pairs = torch.erf(r / (2 * variances).sqrt()) / r
        return COULOMB_CONSTANT * (pairs * (1 - own) + own / math.sqrt(math.pi) / widths)
    steps = [n for n in itertools.product(range(-11, 12), repeat=3) if n > (0, 0, 0)]
    waves = math.tau * torch.tensor(steps, dtype=F64) @ box.inverse().T
    squares = waves.square().sum(1)
    terms = (vectors @ waves.T).cos() * (-variances[..., None] * squares / 2).exp() / squares
    return COULOMB_CONSTANT * 8 * math.pi / box.det() * terms.sum(2)


def dense_solve(coulomb, chi, hardness, total):
    matrix = coulomb + hardness.diag()
    bordered = torch.nn.functional.pad(matrix, [0, 1, 0, 1], value=1.0).clone()
    bordered[-1, -1] = 0
    q = torch.linalg.solve(bordered, torch.cat([-chi, chi.new_tensor([total])]))[:-1]
    return q, chi @ q + q @ matrix @ q / 2


@pytest.mark.parametrize("widths", [None, 0.08])
@pytest.mark.parametrize("total", [0, -1])
def test_a_diatomic(widths, total):
    r, chi, (first, second) = 0.2, (400.0, 650.0), (900.0, 1200.0)
    arguments = [torch.tensor(each, dtype=F64) for each in (chi, (first, second))]
    coords = torch.tensor([[0, 0, 0], [0, 0, r]], dtype=F64)
    charges, energy = ml.ChargeEquilibration(1e-10)(
        coords, None, *arguments, widths, total_charge=total
    )
    mutual = COULOMB_CONSTANT / r
    if widths:
        mutual *= math.erf(r / 2 / widths)
        first, second = (
            j + COULOMB_CONSTANT / math.sqrt(math.pi) / widths for j in (first, second)
        )
    q = (chi[1] - chi[0] + total * (second - mutual)) / (first + second - 2 * mutual)
    other = total - q
    own = chi[0] * q + chi[1] * other + (first * q**2 + second * other**2) / 2
    assert charges.tolist() == pytest.approx([q, other], rel=1e-8)
    assert energy.item() == pytest.approx(own + mutual * q * other, rel=1e-8)


def test_a_batch_of_molecules_crystals_and_a_slab():
    counts, totals = [7, 1, 0, 6, 5, 5], [1.0, -2.0, 0.0, 0.0, -1.0, 0.0]
    periodic = torch.tensor([[False] * 3] * 3 + [[True] * 3] * 2 + [[True, True, False]])
    box, parts = torch.tensor(CELL, dtype=F64), [sample(n, seed) for seed, n in enumerate(counts)]
    coords, *predicted = map(torch.cat, zip(*parts, strict=True))
    batch = torch.arange(6).repeat_interleave(torch.tensor(counts))
    charges, energies = ml.ChargeEquilibration(1e-8)(
        coords, box, *predicted, total_charge=torch.tensor(totals), batch=batch, periodic=periodic
    )
    assert energies[2] == 0
    for system in (0, 1, 3, 4, 5):
        x, chi, hardness, widths = parts[system]
        if system == 5:  # the layer's own tests check a slab's potentials
            layer = ml.Electrostatics(1e-8, self_energy=True)
            at = layer.at(x, box, periodic=(True, True, False), widths=widths)
            coulomb = torch.stack([at.potential(unit) for unit in torch.eye(5, dtype=F64)])
        else:
            coulomb = coulomb_matrix(x, widths, box if system > 2 else None)
        want = dense_solve(coulomb, chi, hardness, totals[system])
        got = charges[batch == system], energies[system]
        torch.testing.assert_close(got, want, rtol=1e-6, atol=1e-6)


def test_frames_share_what_is_given_once():
    coords, *predicted = sample(5)
    frames, layer = torch.stack([coords, 1.1 * coords]), ml.ChargeEquilibration()
    charges, energies = layer(frames, None, *predicted, total_charge=[0, 1])
    want = layer(frames[1], None, *predicted, total_charge=1)
    torch.testing.assert_close((charges[1], energies[1]), tuple(want))
    assert [each.shape for each in layer(frames[:1], None, *predicted)] == [(1, 5), (1,)]


@pytest.mark.parametrize("periodic", [False, True, (True, False, True)])
def test_first_and_second_derivatives(periodic):
    coords, chi, hardness, widths = sample(5)
    batch, layer = torch.tensor([0, 0, 0, 1, 1]), ml.ChargeEquilibration(1e-9, tolerance=1e-13)

    def solve(coords, box, chi, hardness, widths, totals):
        predicted = 500 * chi, 500 * hardness, widths / 10
        charges, energy = layer(
            coords, box, *predicted, total_charge=totals, batch=batch, periodic=periodic
        )
        return charges, energy / 100 + charges.sin().prod()

    box, totals = (torch.tensor(each, dtype=F64) for each in (CELL, [1.0, 0.0]))
    given = [coords, box, chi / 500, hardness / 500, 10 * widths, totals]
    given = [each.requires_grad_() for each in given]
    torch.manual_seed(0)
    options = {"fast_mode": True, "atol": 1e-7, "rtol": 1e-5, "nondet_tol": 1e-9}
    assert torch.autograd.gradcheck(solve, given, **options)
    assert torch.autograd.gradgradcheck(solve, given, **options)


def force_loss_gradients(solve, given, scale=1.0, order=2):
    """For a network that also reads the charges."""
    given = [each.clone().requires_grad_() for each in given]
    charges, energy = solve(*given)
    loss = energy + 100 * (3 * charges + given[0][:, 0]).sin().sum()
    for _ in range(order - 1):
        loss = torch.autograd.grad(loss, given[0], create_graph=True)[0].square().mean()
    return [each.double() / scale for each in torch.autograd.grad(scale * loss, given)]


@pytest.mark.parametrize(
    ("dtype", "scale", "order"),
    [(F64, 1.0, 2), (F64, 1.0, 3), (torch.float32, 1e-22, 2), (torch.float32, 1e20, 2)],
)
def test_training_on_forces_at_any_scale(dtype, scale, order):
    def densely(coords, chi, hardness, widths):
        return dense_solve(coulomb_matrix(coords, widths), chi, hardness, 1.0)

    def iteratively(coords, *predicted):
        return ml.ChargeEquilibration(1e-10)(coords, None, *predicted, total_charge=1)

    want = force_loss_gradients(densely, sample(12), order=order)
    got = force_loss_gradients(iteratively, sample(12, dtype=dtype), scale, order)
    for one, other in zip(got, want, strict=True):
        assert (one - other).norm() < (1e-7 if dtype == F64 else 2e-4) * other.norm()


def test_a_common_potential_does_not_stall_float32():
    coords, chi, *rest = sample(60, dtype=torch.float32)
    chi, box = chi.round().requires_grad_(), torch.tensor(CELL)
    layer = ml.ChargeEquilibration(tolerance=1e-7, max_iterations=60)
    charges = layer(coords, box, chi + 1e6, *rest, total_charge=2).charges
    want = layer(coords, box, chi, *rest, total_charge=2).charges
    torch.testing.assert_close(charges, want, rtol=0, atol=2e-6)
    assert charges.sum().item() == pytest.approx(2, abs=1e-5)
    assert torch.autograd.grad(charges.sum(), chi)[0].abs().max() < 1e-9


def test_forces_of_the_energy_need_no_second_solve(monkeypatch):
    solves, solve = [], ChargeProblem.solve
    monkeypatch.setattr(ChargeProblem, "solve", lambda *args: solves.append(1) or solve(*args))
    coords, *predicted = sample(5)
    ml.ChargeEquilibration()(coords.requires_grad_(), None, *predicted).energy.backward()
    assert len(solves) == 1


def test_failures_raise():
    coords, chi, hardness, widths = sample(12)
    with pytest.raises(ConvergenceError, match="did not converge in 2 iterations"):
        ml.ChargeEquilibration(max_iterations=2)(coords, None, chi, hardness, widths)
    with pytest.raises(ConvergenceError, match="grow without bound"):
        ml.ChargeEquilibration()(coords / 10, None, chi, hardness)

    def charges(x):
        return ml.ChargeEquilibration()(x, None, chi, hardness, widths).charges

    for transform in (torch.func.jacrev, torch.func.jacfwd):
        with pytest.raises(NotImplementedError, match="neither forward mode nor"):
            transform(charges)(coords)
    with pytest.raises(NotImplementedError, match="vectorize"):
        torch.autograd.functional.jacobian(charges, coords, vectorize=True)


def test_coords_that_are_no_tensor_are_named():
    coords, electronegativities, hardnesses, _ = sample(2)
    with pytest.raises(ValueError, match="coords must be float32 or float64"):
        ml.ChargeEquilibration()(coords.tolist(), None, electronegativities, hardnesses, 0.1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"electronegativities": [0.0, math.nan]}, "finite, got nan for atom 1"),
        ({"hardnesses": [1.0]}, r"hardnesses must be torch.float64 of shape \(2,\)"),
        ({"hardnesses": [1.0, -1e4]}, "own energy convex, got -10000 for atom 1"),
        ({"widths": [0.1, 0.0]}, "widths must be finite and positive"),
        ({"total_charge": [0.0, 1.0]}, "total_charge must be one number"),
        ({"total_charge": math.inf}, "total_charge must be finite"),
    ],
)
def test_bad_input(changes, message):
    coords, *predicted = sample(2)
    given = dict(zip(("electronegativities", "hardnesses", "widths"), predicted, strict=True))
    given |= {name: torch.tensor(values, dtype=F64) for name, values in changes.items()}
    with pytest.raises(ValueError, match=message):
        ml.ChargeEquilibration()(coords, None, **given)
