"""A model keeps neighbor lists between calls, yet a result depends on the inputs alone."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import torchff


def jolt(rng, coords, size):
    """Moves each chain as a whole, so that bonded terms stay moderate."""
    return coords + coords.new_tensor(rng.normal(0, size, (len(coords) // 4, 3)).repeat(4, axis=0))


def set_attribute(term, name, value):
    return lambda model: setattr(model.terms[term], name, value)


@pytest.mark.parametrize("size", [0.005, 0.3])
@pytest.mark.parametrize("edited", ["coords", "box"])
def test_inputs_edited_in_place(edited, size, build, coords, box, rng, assert_same):
    model = build()
    before = model(coords, box)
    # An edit through `data` leaves the tensor's version as it was.
    if edited == "coords":
        coords.data.copy_(jolt(rng, coords, size))
    else:
        box.data.mul_(1 - size)
    assert model(coords, box) != before
    assert_same(model.energy_and_forces(coords, box), build().energy_and_forces(coords, box))


CHANGES = {
    "charges": lambda model: model.terms["nonbonded"].charges.data.mul_(1.5),
    "sigma": lambda model: model.terms["nonbonded"].sigma.data.mul_(1.1),
    "table": lambda model: model.terms["slater"].A.data.mul_(2),
    "exclusions": lambda model: model.terms["slater"].exclusions.data[0, 1].fill_(3),
    "longer cutoff": set_attribute("nonbonded", "cutoff", 1.02),
    "cutoff beyond half the box": set_attribute("nonbonded", "cutoff", 2.4),
    "shorter cutoff": set_attribute("dispersion", "cutoff", 0.25),
    "switch": set_attribute("nonbonded", "switch_distance", 0.3),
    "alpha": set_attribute("nonbonded", "electrostatics", torchff.PME(2.0, (12, 12, 14))),
    "mesh": set_attribute("nonbonded", "electrostatics", torchff.PME(3.0, (14, 12, 12))),
    "order": set_attribute("nonbonded", "electrostatics", torchff.PME(3.0, (12, 12, 14), 4)),
    "method": set_attribute("nonbonded", "electrostatics", torchff.ReactionField()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_model_changed_between_calls(change, build, coords, box, assert_same):
    used, fresh = build(), build()
    CHANGES[change](fresh)
    expected = fresh.energy_and_forces(coords, box)
    assert abs(used(coords, box) - expected[0]) > 1e-4
    CHANGES[change](used)
    assert_same(used.energy_and_forces(coords, box), expected)


def test_atoms_that_gain_lennard_jones_after_the_term_was_made(coords, box, assert_same):
    def term(epsilon):
        return torchff.Nonbonded(torch.zeros_like(epsilon), 0.1, epsilon, cutoff=0.9)

    epsilon = torch.ones_like(coords[:, 0])
    used = term(epsilon * (torch.arange(len(coords)) % 3 == 0))
    used(coords, box)
    used.epsilon.data.fill_(1)
    assert_same(used.energy_and_forces(coords, box), term(epsilon).energy_and_forces(coords, box))


@pytest.mark.parametrize("skin", [0.0, 0.05, 1.0])
def test_the_skin_changes_no_result(skin, build, coords, box, rng, assert_same):
    model = build(skin=skin)
    for _ in range(5):
        coords = jolt(rng, coords, 0.02)
        assert_same(model.energy_and_forces(coords, box), build().energy_and_forces(coords, box))


def test_a_list_is_kept_until_it_no_longer_fits(build, coords, box, rng, is_kept):
    term = build(skin=0.1).terms["nonbonded"]
    first = term.clusters(coords, box)
    nearby = jolt(rng, coords, 0.01)
    assert is_kept(term.clusters(nearby, box), first)
    assert not is_kept(build(skin=0.1).terms["nonbonded"].clusters(nearby, box), first)
    assert not is_kept(term.clusters(jolt(rng, coords, 0.3), box), first)


def test_a_pending_backward_keeps_its_list(build, coords, box, rng, assert_same):
    """A second derivative reads the list again, long after the call."""

    def curvature(model, meanwhile):
        x = coords.clone().requires_grad_()
        _, forces = model.energy_and_forces(x, box, create_graph=True)
        for other in meanwhile:
            model(other, box)
        return torch.autograd.grad(forces.square().sum(), [x, *model.parameters()])

    others = [jolt(rng, coords, 1.0) for _ in range(3)]
    assert_same(curvature(build(), others), curvature(build(), []))


def test_a_list_made_in_inference_mode_serves_backward(model, coords, box, assert_same):
    with torch.inference_mode():
        _, forces = model.energy_and_forces(coords, box)
    model(coords.requires_grad_(), box).backward()
    assert_same(coords.grad, -forces)


def test_a_call_after_a_torch_func_transform(model, coords, box, assert_same):
    gradient = torch.func.grad(model)(coords, box)
    assert_same(model.energy_and_forces(coords, box)[1], -gradient)


def test_two_threads_share_one_model(build, coords, box, rng, assert_same):
    model = build()
    inputs = [(jolt(rng, coords, 0.05), box * (1 + 0.1 * (i % 3))) for i in range(6)]
    expected = [build().energy_and_forces(*each) for each in inputs]
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda each: model.energy_and_forces(*each), 40 * inputs))
    assert_same(found, 40 * expected)
