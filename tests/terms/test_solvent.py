"""Generalized Born as a term. tests/io/test_implicit_solvent.py compares it with OpenMM."""

import math

import numpy as np
import pytest
import torch

import torchff
from torchff.reference import born
from torchff.terms.solvent import OBC2, GeneralizedBorn, Neck, Rescaling


def solvent(atoms, model="gbn", dtype=torch.float64, **options):
    rng = np.random.default_rng(2)
    values = rng.uniform([-0.6, 0.11, 0.6], [0.6, 0.16, 0.9], (atoms, 3)).T
    if model != "hct":
        options["rescaling"] = Rescaling(rng.uniform(0.8, 1, atoms), 0.8, 2.0)
    if model == "gbn":
        tables = rng.uniform(0.25, 0.35, (2, 2)), rng.uniform(0.1, 0.3, (2, 2))
        options["neck"] = Neck(np.arange(atoms) % 2, *tables, scale=0.8)
    return GeneralizedBorn(*values, kappa=0.9, dtype=dtype, **options)


each_model = pytest.mark.parametrize("model", ["hct", "obc", "gbn"])


def test_a_lone_ion_has_borns_energy():
    term = GeneralizedBorn([2.0], [0.2], [0.8], offset=0, surface_tension=0, dtype=torch.float64)
    energy, forces = term.energy_and_forces(torch.zeros(1, 3, dtype=torch.float64))
    assert energy.item() == pytest.approx(-torchff.COULOMB_CONSTANT * 4 / 0.4 * (1 - 1 / 78.5))
    assert not forces.any()


@pytest.mark.parametrize("distance", [0.02, 0.1, 0.25, 0.4, 1.1, 1.3, 5.0])
def test_the_integral_is_that_over_the_other_sphere(distance):
    """By shells around the atom, of which a known share lies in the other sphere."""
    radius, scaled = 0.1, 0.24
    term = GeneralizedBorn(
        [1, 1], [radius, scaled], 1.0, offset=0, engulfed=True, dtype=torch.float64
    )
    coords = torch.tensor([[0, 0, 0], [distance, 0, 0]], dtype=torch.float64)
    edges = np.linspace(max(radius, distance - scaled), distance + scaled, 200_001)
    x = (edges[1:] + edges[:-1]) / 2
    inside = np.clip((scaled**2 - (x - distance) ** 2) / (4 * x * distance), 0, 1)
    expected = (inside / x**2 * np.diff(edges)).sum()
    assert 1 / radius - 1 / term.born_radii(coords)[0].item() == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-11), (torch.float32, 2e-5)])
def test_the_series_for_distant_atoms_and_its_derivatives(dtype, tolerance):
    def results(function, dtype):
        values = [[[0, 0, 0], [0.5, 0.5, 0.5]], [1, 2], [0.125, 0.25], [0.125, -0.0625]]
        coords, *rest = leaves = [torch.tensor(v, dtype=dtype).requires_grad_() for v in values]
        total = function(coords, *rest)
        gradients = torch.autograd.grad(total, leaves, create_graph=True)
        second = torch.autograd.grad(gradients[0][0, 0], leaves, materialize_grads=True)
        return torch.cat([each.double().flatten() for each in (total, *gradients, *second)])

    def native(coords, *rest):
        clusters = torchff.ops.cluster_list(coords, None, math.inf, 0.0)
        return torch.ops.torchff.compute_born_integral_sum(coords, clusters, None, *rest, math.inf)

    def closed_form(coords, *rest):
        pair = torch.tensor([[0, 1]]), torch.zeros(1, 3, dtype=torch.int64)
        return born.born_integral_sum(coords, pair, None, *rest, math.inf)

    expected = results(closed_form, torch.float64)
    torch.testing.assert_close(results(native, dtype), expected, rtol=tolerance, atol=1e-15)


@each_model
def test_fused_forces_are_the_gradient(model, coords, box, assert_same):
    term = solvent(len(coords), model, cutoff=0.9)
    energy, forces = term.energy_and_forces(coords, box)
    moved = coords.clone().requires_grad_()
    assert_same(term(moved, box), energy)
    assert_same(torch.autograd.grad(term(moved, box), moved)[0], -forces)
    assert_same(torch.func.grad(term)(coords, box), -forces)


@each_model
def test_first_and_second_derivatives_for_everything(model, coords, box):
    coords, term = coords[:6], solvent(6, model, cutoff=1.5)
    names = [name for name, _ in term.named_parameters()]

    def energy(coords, box, *values):
        return torch.func.functional_call(
            term, dict(zip(names, values, strict=True)), (coords, box)
        )

    leaves = [each.detach().clone().requires_grad_() for each in (coords, box, *term.parameters())]
    options = {"fast_mode": True, "nondet_tol": 1e-8}
    assert torch.autograd.gradcheck(energy, leaves, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(energy, leaves, **options)


def test_a_force_loss_has_the_same_gradients_by_both_routes(coords, assert_same):
    term, moved = solvent(len(coords)), coords.clone().requires_grad_()
    fused = term.energy_and_forces(coords, create_graph=True)[1]
    (by_autograd,) = torch.autograd.grad(term(moved), moved, create_graph=True)
    found, expected = (
        torch.autograd.grad(each.square().mean(), list(term.parameters()))
        for each in (fused, by_autograd)
    )
    assert all(each.any() for each in found)
    torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-7)


def test_frames_and_concatenated_systems(coords, box, assert_same):
    term = solvent(len(coords), cutoff=0.9)
    frames = torch.stack([coords, coords * 1.02])
    expected = [term.energy_and_forces(each, box) for each in frames]
    expected = tuple(torch.stack(column) for column in zip(*expected, strict=True))
    assert_same(term.energy_and_forces(frames, box), expected)
    assert_same(torch.vmap(lambda each: term(each, box))(frames), expected[0])
    by_frame = sum(torch.autograd.grad(term(each, box), term.radii)[0] for each in frames)
    assert_same(torch.autograd.grad(term(frames, box).sum(), term.radii)[0], by_frame)

    model = torchff.Model({"solvent": term})
    joined, batch = torchff.concatenate([model, model])
    energy, forces = joined.energy_and_forces(frames.flatten(0, 1), box, batch=batch)
    assert_same((energy, forces.view(2, -1, 3)), expected)


def test_shares_add_up(coords, box, assert_same):
    term = solvent(len(coords), cutoff=0.9)
    frames = torch.stack([coords, coords * 1.02])
    assert_same(term.atom_energies(frames, box).sum(1), term(frames, box))
    parts = term.interaction_energies(coords, box)
    assert_same(sum(each.energies.sum() for each in parts.values()), term(coords, box))


@pytest.mark.torchscript
@each_model
def test_script(model, coords, assert_same):
    term = solvent(len(coords), model)
    assert_same(torch.jit.script(term).energy_and_forces(coords), term.energy_and_forces(coords))


@pytest.mark.large
def test_compile(coords, assert_same):
    term = solvent(len(coords))
    compiled = torch.compile(term.energy_and_forces, fullgraph=True, backend="aot_eager")
    assert_same(compiled(coords), term.energy_and_forces(coords))


@each_model
def test_save_and_load(model, coords, box, tmp_path, assert_same):
    saved = torchff.Model({"solvent": solvent(len(coords), model, cutoff=0.9, shift=0.3)})
    torchff.save_model(saved, tmp_path / "model.safetensors")
    loaded = torchff.load_model(tmp_path / "model.safetensors").to(coords.device)
    assert_same(loaded.energy_and_forces(coords, box), saved.energy_and_forces(coords, box))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"offset": 0.2}, "radii must be above the offset, 0.2, got 0.15"),
        ({"solvent_dielectric": 0}, "solvent_dielectric must be positive"),
        ({"kappa": -1}, "kappa must be zero or positive"),
        ({"rescaling": OBC2._replace(alpha=[1, 1, 1])}, r"alpha must have shape \(2,\)"),
        ({"neck": Neck([0, 1], [[0.3]], [[0.1]], 1.0)}, "atom_types must hold indices from 0 to 0"),
        ({"neck": Neck([0, 0], [[0.3, 0.3]], [[0.1]], 1.0)}, "d0 must be a square table"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        GeneralizedBorn([1, -1], 0.15, 0.8, **options)
