"""The virial and the stress, against finite differences in strain and closed forms."""

import itertools

import pytest
import torch
from torch.autograd import forward_ad

import torchff

DOUBLE = {"dtype": torch.float64}


@pytest.fixture
def unwrapped(coords, box, rng):
    """Each chain is moved by up to ten of each lattice vector, and one atom leaves its chain."""
    shifts = torch.tensor(rng.integers(-10, 11, (8, 3))).repeat_interleave(4, 0)
    shifts[5, 1] += 2
    return coords + shifts.double() @ box


def strain_slopes(term, coords, box, step=1e-6):
    slopes = torch.zeros(3, 3, **DOUBLE)
    for i, j in itertools.combinations_with_replacement(range(3), 2):
        strain = torch.zeros(3, 3, **DOUBLE)
        strain[i, j] += step / 2
        strain[j, i] += step / 2
        with torch.no_grad():
            up, down = (
                term(coords + coords @ each, None if box is None else box + box @ each)
                for each in (strain, -strain)
            )
        slopes[i, j] = slopes[j, i] = (up - down) / (2 * step)
    return slopes


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2]], ids=["right-handed", "left-handed"])
def test_stress_is_the_slope_in_strain(model, unwrapped, box, order):
    box = box[order]
    slopes = strain_slopes(model, unwrapped, box)
    assert slopes.abs().min() > 0.1
    assert model.terms["nonbonded"].charges.sum().abs() > 0.1
    stress = model.stress(unwrapped, box)
    torch.testing.assert_close(stress * box.det().abs(), slopes, rtol=1e-6, atol=1e-4)
    torch.testing.assert_close(model.virial(unwrapped, box), -slopes, rtol=1e-6, atol=1e-4)


def test_a_stretched_bond_is_under_tension():
    coords = torch.tensor([[0.0, 0, 0], [0.3, 0, 0]], **DOUBLE)
    expected = torch.diag(torch.tensor([100 * 0.1 * 0.3, 0, 0], **DOUBLE))  # k·(r − b0)·r
    for periodic, trained in itertools.product([None, False], [True, False]):
        bond = torchff.HarmonicBond([[0, 1]], 0.2, 100.0, periodic=periodic, **DOUBLE)
        bond.requires_grad_(trained)
        torch.testing.assert_close(bond.virial(coords), -expected)
        torch.testing.assert_close(bond.stress(coords, 2 * torch.eye(3, **DOUBLE)), expected / 8)


def test_one_charge_in_a_cube():
    pme = torchff.PME(3.0, (24, 24, 24), 8)
    term = torchff.Nonbonded([1.0], 0.3, 0.0, cutoff=1.5, electrostatics=pme, **DOUBLE)
    coords, box = torch.tensor([[0.1, 0.7, 3.2]], **DOUBLE), torch.eye(3, **DOUBLE)
    energy = -1.418649 * torchff.COULOMB_CONSTANT
    torch.testing.assert_close(term.stress(coords, box), -energy / 3 * box, rtol=1e-5, atol=1e-4)


def test_the_tail_falls_with_the_volume(build, coords, box):
    with_tail, without = (build(dispersion_correction=each) for each in (True, False))
    tail = (with_tail(coords, box) - without(coords, box)).detach()
    assert tail < -1e-3
    difference = with_tail.virial(coords, box) - without.virial(coords, box)
    torch.testing.assert_close(difference, tail * torch.eye(3, **DOUBLE))


def test_one_pass_gives_all_three(model, coords, box, assert_same):
    expected = *model.energy_and_forces(coords, box), model.stress(coords, box)
    calls, term = [], model.terms["bond"]
    evaluate = term.evaluate
    term.evaluate = lambda *args: calls.append(args) or evaluate(*args)
    found = model.energy_forces_and_stress(coords.requires_grad_(), box.requires_grad_())
    assert len(calls) == 1
    assert_same(found, expected)
    assert not any(each.requires_grad for each in (*found, model.virial(coords, box)))
    assert all(each.grad is None for each in (coords, box, *model.parameters()))


@pytest.mark.parametrize("shared", [True, False])
def test_frames_have_a_stress_each(model, coords, box, shared, assert_same):
    frames = torch.stack([coords, 1.02 * coords])
    boxes = torch.stack([box, box if shared else 1.02 * box])
    expected = torch.stack([model.stress(*frame) for frame in zip(frames, boxes, strict=True)])
    assert_same(model.stress(frames, box if shared else boxes), expected)
    assert model.stress(frames[:0], box if shared else boxes[:0]).shape == (0, 3, 3)


def test_gradients_of_a_stress_loss(model, unwrapped, box, rng):
    model = torchff.Model({name: model.terms[name] for name in ("bond", "nonbonded")})
    weights = torch.tensor(rng.normal(size=(3, 3)))

    def loss(create_graph=False):
        energy, forces, stress = model.energy_forces_and_stress(unwrapped, box, create_graph)
        return (weights * stress).square().sum() + 1e-3 * energy + 1e-3 * forces[0, 0]

    nonbonded = model.terms["nonbonded"]
    inputs = [nonbonded.charges, nonbonded.sigma, model.terms["bond"].b0]
    inputs += [unwrapped.requires_grad_(), box.requires_grad_()]
    for values, gradient in zip(inputs, torch.autograd.grad(loss(True), inputs), strict=True):
        step = 1e-7 * torch.tensor(rng.normal(size=values.shape))
        values.data += step
        up = loss()
        values.data -= 2 * step
        down = loss()
        values.data += step
        torch.testing.assert_close((gradient * step).sum(), (up - down) / 2, rtol=1e-4, atol=0)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_stress_needs_no_grad_mode(model, unwrapped, box, mode, assert_same):
    expected = model.stress(unwrapped, box)
    with mode():
        assert_same(model.stress(unwrapped.clone(), box.clone()), expected)


def test_other_ways_to_differentiate_agree(model, unwrapped, box, rng):
    term, direction = model.terms["bond"], torch.tensor(rng.normal(size=(3, 3)))

    def shear(box, create_graph=False):
        return term.stress(unwrapped, box, create_graph)[0, 1]

    leaf = box.clone().requires_grad_()
    (expected,) = torch.autograd.grad(shear(leaf, True), leaf)
    torch.testing.assert_close(torch.func.grad(shear)(box), expected)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(shear(forward_ad.make_dual(box, direction))).tangent
    torch.testing.assert_close(tangent, (expected * direction).sum())


def test_float32(build, coords, box):
    expected = build().stress(coords, box).float()
    found = build(torch.float32).stress(coords.float(), box.float())
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4 * float(expected.abs().max()))


def test_bad_boxes_are_refused(model, coords, box):
    with pytest.raises(ValueError, match=r"for a stress, got None: use virial"):
        model.terms["bond"].stress(coords, None)
    with pytest.raises(ValueError, match=r"box must have shape \(3, 3\), got \(3,\)"):
        model.stress(coords, box[0])
