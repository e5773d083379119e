"""A mesh that came from a tolerance meets it in every box, or the call is refused."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest
import torch

import torchff
from torchff import PME, ops
from torchff.terms import meshes

CHANGES = {
    "unreduced": lambda x, h: (x, torch.stack([h[0], h[1] + 3 * h[0], h[2]])),
    "permuted": lambda x, h: (x, h.roll(1, 0)),
    "grown": lambda x, h: (x, 2.5 * h),
}


@pytest.fixture
def water():
    return torchff.water_box((1, 1, 3), dtype=torch.float64, device=torch.get_default_device())


@pytest.fixture
def on_host(water):
    if water.box.is_cuda:
        pytest.skip("a box on a GPU is not read")


def term_with(model, method):
    term = copy.deepcopy(model.terms["nonbonded"])
    term.electrostatics = method
    return term


@pytest.mark.parametrize("change", CHANGES)
def test_the_tolerance_is_met_in_another_box(water, on_host, change):
    term = water.model.terms["nonbonded"]
    own, (coords, box) = term.electrostatics, CHANGES[change](water.coords, water.box)
    converged = PME(own.alpha, PME.from_tolerance(box, 0.9, 10**6, 1e-5).mesh, 8)
    expected = term_with(water.model, converged).energy_and_forces(coords, box)[1]

    def error(term):
        return (term.energy_and_forces(coords, box)[1] - expected).norm() / expected.norm()

    assert error(term) < 5e-4
    assert error(term_with(water.model, PME(own.alpha, own.mesh, own.order))) > 2e-3


def test_the_choice_depends_on_the_boxes_of_the_call_alone(water, on_host):
    model, coords, box, _ = water
    term = model.terms["nonbonded"]
    own, before = term.electrostatics, term(coords, box).item()
    boxes = torch.stack([box.roll(1, 0), box, 0.9 * box])
    shared = own.for_box(boxes)
    assert shared.mesh[0] == own.for_box(boxes[0]).mesh[0] > own.mesh[0]
    assert shared.mesh[2] > own.for_box(boxes[0]).mesh[2]
    assert all(shared.for_box(each) is shared for each in boxes)
    expected = [term_with(model, shared)(coords, each).item() for each in boxes]
    assert term(coords.expand(3, -1, -1), boxes).tolist() == pytest.approx(expected, rel=1e-12)
    assert term(coords, box).item() == pytest.approx(before, rel=1e-12)
    assert term.electrostatics is own
    with pytest.raises(ValueError, match=r"independent lattice vectors, got \[\[0.0, 0.0, 0.0\], "):
        term(coords.expand(2, -1, -1), torch.stack([box, 0 * box]))


@pytest.mark.parametrize("edge", np.linspace(2, 6, 9))
def test_a_barostat_leaves_the_mesh_alone(edge):
    box = edge * np.eye(3)
    method = PME.from_tolerance(box, 0.9, 5000)
    assert all(method.for_box(scale * box) is method for scale in (0.5, 0.96, 1.04))


def test_only_a_tolerance_makes_a_mesh_follow():
    method, box = PME.from_tolerance(3 * np.eye(3), 0.9, 3000), 9 * np.eye(3)
    assert pickle.loads(pickle.dumps(method)).for_box(box) == method.for_box(box) != method
    for explicit in (PME(3.0, (8, 8, 8)), dataclasses.replace(method, mesh=(8, 8, 8))):
        assert explicit.for_box(box) is explicit


def test_a_vast_box_is_refused(water, on_host):
    model, coords, box, _ = water
    with pytest.raises(ValueError, match=r"box must need at most .* mesh points .* edges of 186"):
        model(coords, 100 * box)
    with pytest.raises(ValueError, match=r"box must need at most .* mesh points"):
        PME.from_tolerance(1e15 * box, 0.9, len(coords))


def test_transforms_use_the_same_mesh(water, on_host):
    term = water.model.terms["nonbonded"]
    coords, box = CHANGES["permuted"](water.coords, water.box)
    energy, forces = term.energy_and_forces(coords, box)
    gradients, value = torch.func.grad_and_value(term, (0, 1))(coords, box)
    torch.testing.assert_close((value, -gradients[0]), (energy, forces))


@pytest.mark.parametrize("change", CHANGES)
def test_a_box_that_cannot_be_read_is_refused_if_it_needs_another_mesh(
    water, change, monkeypatch, refuses_value
):
    model, coords, box, _ = water
    expected = model.energy_and_forces(coords, 1.04 * box)
    monkeypatch.setattr(meshes, "is_readable", lambda box: False)
    torch.testing.assert_close(model.energy_and_forces(coords, 1.04 * box), expected)

    coords, box = CHANGES[change](coords, box)
    with refuses_value(r"box must suit the mesh's \d+ points along lattice vector .* PME.for_box"):
        model.energy_and_forces(coords, box)
    term = model.terms["nonbonded"]
    term.electrostatics = term.electrostatics.for_box(box)
    assert model(coords, box).isfinite()


def test_the_device_and_the_host_agree_on_what_fits(rng, monkeypatch):
    monkeypatch.setattr(meshes, "is_readable", lambda box: False)
    method = PME.from_tolerance(np.diag([2, 3, 4]), 0.9, 2000)
    boxes = np.diag([2, 3, 4]) + rng.uniform(-1.2, 1.2, (60, 3, 3))
    fits = [method.for_box(box) is method for box in boxes]
    assert 0 < sum(fits) < len(fits)

    def is_accepted(box):
        spacing = meshes.fit_mesh(method, box)[1]
        try:
            ops.pme_energy(box, box, box[0], method.mesh, method.alpha, method.order, 1.0, spacing)
            ops.check_device()
        except ValueError:
            return False
        return True

    assert [is_accepted(torch.tensor(box)) for box in boxes] == fits


def test_the_boxes_of_nested_vmaps_share_a_mesh():
    cube = torch.eye(3, device="cpu")
    method, seen = PME.from_tolerance(3 * cube, 0.9, 3000), []

    def record(box):
        seen.append(meshes.fit_mesh(method, box))
        return box.sum()

    boxes = 6 * cube[:, None, :, None].repeat(1, 2, 1, 4)
    nested = torch.vmap(torch.vmap(torch.func.grad(record), 1), 3)
    nested(boxes)
    boxes[:, 1, :, 3] *= 2
    nested(boxes)
    assert seen[0] == (method.for_box(6 * cube), None) != (method, None)
    assert seen[1] == (method.for_box(12 * cube), None) != seen[0]
