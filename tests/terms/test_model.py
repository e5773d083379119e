"""The ways to call a model, and what it does as an nn.Module."""

import copy
import io
import re
import subprocess
import sys

import pytest
import torch

import torchff

WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["openmm", "mdtraj", "safetensors", "scipy"]))  # importing fails

import torch, torchff

bond = torchff.HarmonicBond([[0, 1]], b0=0.25, k=64.0)
charges = torchff.Nonbonded([1, 0, -2], 0.1, 0.0, exclusions=[[0, 1]], coulomb_constant=1.0)
coords = torch.tensor([[0, 0, 0], [0.5, 0, 0], [0, 0, 2]])
energy, forces = torchff.Model({"bond": bond, "charges": charges}).energy_and_forces(coords)
print(energy.item(), *forces[0].tolist())
"""


def test_a_model_needs_no_optional_package():
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_EXTRAS], text=True)
    assert list(map(float, printed.split())) == pytest.approx([1, 16, 0, 0.5], abs=1e-5)


@pytest.mark.parametrize(
    ("dtype", "rtol"), [(torch.float32, 1e-5), (torch.float64, 1e-12)], ids=str
)
def test_the_three_calls_agree(dtype, rtol, build, coords, box):
    model, coords, box = build(dtype), coords.to(dtype).requires_grad_(), box.to(dtype)
    energy, parts = model(coords, box), model.energy_terms(coords, box)
    fused, forces = model.energy_and_forces(coords, box)
    assert (energy.shape, energy.dtype, forces.dtype) == ((), dtype, dtype)
    assert list(parts) == list(model.terms)
    assert all(part != 0 for part in parts.values())
    for total in (fused, sum(parts.values())):
        torch.testing.assert_close(total, energy, rtol=rtol, atol=0)
    (gradient,) = torch.autograd.grad(energy, coords)
    torch.testing.assert_close(forces, -gradient, rtol=0, atol=rtol * forces.abs().max().item())


def test_fused_results_have_a_graph_only_on_request(model, coords, box):
    assert not any(each.requires_grad for each in model.energy_and_forces(coords, box))
    assert all(each.requires_grad for each in model.energy_and_forces(coords, box, True))


@pytest.mark.parametrize("boxes", ["each", "shared", "none"])
def test_frames(boxes, build, coords, box, assert_same):
    plain = {"electrostatics": None, "dispersion_correction": False}
    model = build(**plain) if boxes == "none" else build()
    scales = coords.new_tensor([1.0, 1.01, 0.8])[:, None, None]
    frames = scales * coords
    given = {"each": scales * box, "shared": box, "none": None}[boxes]
    cells = given if boxes == "each" else [given] * 3
    singles = [model.energy_and_forces(*frame) for frame in zip(frames, cells, strict=True)]
    energies, forces = (torch.stack(column) for column in zip(*singles, strict=True))

    assert_same(model.energy_and_forces(frames, given), (energies, forces))
    assert_same(sum(model.energy_terms(frames, given).values()), energies)
    (model(frames.requires_grad_(), given) @ scales.flatten()).backward()
    assert_same(frames.grad, -scales * forces)


def test_no_frames(model, coords, box):
    energies, forces = model.energy_and_forces(coords[None][:0], box)
    assert (energies.shape, forces.shape) == ((0,), (0, len(coords), 3))
    assert model.atom_energies(coords[None][:0], box).shape == (0, len(coords))


@pytest.mark.parametrize("terms", [0, 1])
def test_a_model_with_nothing_to_sum(terms, coords, box):
    bonds = {"bond": torchff.HarmonicBond([], [], [], dtype=torch.float64)}
    model = torchff.Model(bonds if terms else {})
    energy, forces = model.energy_and_forces(coords, box)
    model(coords.requires_grad_(), box).backward()
    assert energy == 0
    assert torch.equal(forces, torch.zeros_like(coords))
    assert torch.equal(coords.grad, forces)


def test_a_model_may_be_a_term_of_another(model, coords, box, assert_same):
    energy, forces = model.energy_and_forces(coords, box)
    twice = torchff.Model({"first": model, "second": model})
    assert_same(twice.energy_and_forces(coords, box), (2 * energy, 2 * forces))


def test_a_change_of_precision(model, coords, box):
    energy, forces = model.energy_and_forces(coords, box)
    for dtype in (torch.float32, torch.float64):
        model.to(dtype)
        assert (model.masses.dtype, model.terms["bond"].atoms.dtype) == (dtype, torch.int64)
        found = model.energy_and_forces(coords.to(dtype), box.to(dtype))
        torch.testing.assert_close(found[0], energy.to(dtype), rtol=1e-5, atol=0)
        torch.testing.assert_close(
            found[1], forces.to(dtype), rtol=0, atol=1e-5 * forces.abs().max()
        )


def through_a_file(value):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, weights_only=isinstance(value, dict))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, through_a_file])
def test_a_copy_is_equal_and_independent(duplicate, model, coords, box, assert_same):
    expected = model.energy_and_forces(coords, box)
    other = duplicate(model)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter *= 1.1
    assert abs(model(0.9 * coords, box) - expected[0]) > 1
    assert_same(other.energy_and_forces(coords, box), expected)


def test_the_state_holds_parameters_and_indices(build, coords, box, assert_same):
    trained, fresh = build(), build()
    before = fresh(coords, box)
    with torch.no_grad():
        for parameter in trained.parameters():
            parameter *= 1.1
    trained.terms["slater"].exclusions[0, 1] = 3
    expected = trained.energy_and_forces(coords, box)
    assert abs(before - expected[0]) > 1
    fresh.load_state_dict(through_a_file(trained.state_dict()))
    assert_same(fresh.energy_and_forces(coords, box), expected)


def test_parameter_types_follow_the_model(model):
    bond, keys = model.terms["bond"], set(model.state_dict())
    types = torchff.ParameterTypes(("a", "b"), torch.arange(24) % 2)
    bond.types.update(b0=types, k=types)
    model.float()
    assert bond.types["k"].index.dtype == torch.int64
    assert bond.types["k"].index.tolist() == [0, 1] * 12
    model.to("meta")
    assert bond.types["k"] is bond.types["b0"]
    assert (bond.types["k"].names, bond.types["k"].index.device.type) == (("a", "b"), "meta")
    assert set(model.state_dict()) == keys


BAD_CALLS = {
    "coords must be a tensor, got list": lambda x, h: (x.tolist(), h),
    "box must be a tensor or None, got list": lambda x, h: (x, h.tolist()),
    "coords must have shape (N, 3) or (B, N, 3), got (3, 32)": lambda x, h: (x.T, h),
    "coords must hold the model's 32 atoms, got shape (31, 3)": lambda x, h: (x[1:], h),
    "box must have shape (3, 3), got (3,)": lambda x, h: (x, h[0]),
    "box must have shape (1, 3, 3) or (3, 3), got (2, 3, 3)": lambda x, h: (
        x[None],
        h.repeat(2, 1, 1),
    ),
    "box must have shape (3, 3), since Nonbonded is periodic, got None": lambda x, h: (x, None),
    "coords must be torch.float64 on": lambda x, h: (x.float(), h),
    "box must be torch.float64 on": lambda x, h: (x, h.float()),
    "like the parameters, got torch.float64 on meta": lambda x, h: (x.to("meta"), h),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_calls(message, model, coords, box):
    for call in (model, model.energy_and_forces, model.energy_terms):
        with pytest.raises(
            TypeError if "tensor" in message else ValueError, match=re.escape(message)
        ):
            call(*BAD_CALLS[message](coords, box))


@pytest.mark.usefixtures("reproducible")
def test_a_failed_call_leaves_the_model_usable(model, coords, box, refuses_value):
    expected, spoiled = model(coords, box), coords.clone()
    spoiled[5, 1] = torch.nan
    with refuses_value("coords must be finite, got nan for atom 5"):
        model(spoiled, box)
    assert model(coords, box) == expected


def test_a_shared_parameter_stays_shared_when_a_state_is_assigned():
    def build(value):
        shared = {"lam": torch.nn.Parameter(torch.tensor(value))}
        terms = {name: torchff.CustomBond("lam*r", [[0, 1]], globals=shared) for name in "ab"}
        return torchff.Model(terms)

    model = build(1.0)
    model.load_state_dict(build(0.25).state_dict(), assign=True)
    model(torch.tensor([[0.0, 0, 0], [2, 0, 0]])).backward()
    (shared,) = model.global_parameters().values()
    assert (shared.item(), shared.grad.item()) == (0.25, 4.0)
