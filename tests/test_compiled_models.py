"""Whole models as one graph, under torch.compile and torch.export."""

import gc
import io

import pytest
import torch

import torchff
from torchff.terms import traced_lists


@pytest.fixture
def water():
    torch.compiler.reset()
    return torchff.water_box(1, dtype=torch.float64)


def frames(coords):
    return [coords, coords + 0.001 * coords.sin(), coords + 0.02 * (50 * coords).sin()]


def test_the_energy_and_its_backward(water):
    model, coords, box, _ = water
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for frame in frames(coords):
        leaves = [frame.clone().requires_grad_(), model.terms["nonbonded"].charges]
        energies = [function(leaves[0], box) for function in (compiled, model)]
        torch.testing.assert_close(*((e, torch.autograd.grad(e, leaves)) for e in energies))


def test_training_on_forces(water):
    model, coords, box, _ = water
    parameters = [each for each in model.parameters() if each.numel()]

    def loss(x):
        energy, forces = model.energy_and_forces(x, box, create_graph=True)
        return energy + forces.square().mean()

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    for frame in frames(coords)[::2]:
        found, expected = (torch.autograd.grad(f(frame), parameters) for f in (compiled, loss))
        torch.testing.assert_close(found, expected)


def test_double_backward_through_a_compiled_energy_raises(water):
    model, coords, box, _ = water
    energy = torch.compile(model, fullgraph=True, backend="aot_eager")(coords.requires_grad_(), box)
    with pytest.raises(RuntimeError, match=r"double backward|donated buffers"):
        (gradient,) = torch.autograd.grad(energy, coords, create_graph=True)
        gradient.square().sum().backward()


def test_an_exported_model_is_saved_and_loaded(water):
    model, coords, box, _ = water
    file = io.BytesIO()
    torch.export.save(torch.export.export(model, (coords, box)), file)
    file.seek(0)
    loaded = torch.export.load(file).module()
    for frame in frames(coords):
        energy = loaded(leaf := frame.clone().requires_grad_(), box)
        found = energy, -torch.autograd.grad(energy, leaf)[0]
        torch.testing.assert_close(found, model.energy_and_forces(frame, box))
    with pytest.raises(ValueError, match="box must suit the mesh"):
        loaded(2 * coords, 2 * box)


def test_a_list_is_kept_between_calls_and_goes_with_its_buffer(monkeypatch):
    model, coords, box, _ = torchff.water_box(2)
    search, reused = torchff.ops.cluster_list, []

    def recording(*args):
        clusters = search(*args)
        reused.append(clusters is args[5])
        return clusters

    monkeypatch.setattr(torchff.ops, "cluster_list", recording)
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    for frame in (coords, coords + 0.001, coords + 0.5):
        compiled(frame, box)
    assert reused == [False, True, False]

    exclusions = model.terms["nonbonded"].exclusions.clone()
    traced_lists.kept_cluster_list(coords, box, 0.9, 0.1, exclusions, None)
    gc.collect()
    count = len(traced_lists._kept)
    del exclusions
    assert len(traced_lists._kept) == count - 1


@pytest.fixture(params=["frames", "concatenated"])
def batch_call(request, water):
    """A model, its inputs, and a second batch of the same shapes."""
    model, coords, box, _ = water
    boxes = torch.stack([box, 1.01 * box])
    first, second = (torch.stack([coords, 1.01 * frame]) for frame in frames(coords)[::2])
    if request.param == "frames":
        return model, (first, boxes), (second, boxes)
    model, batch = torchff.concatenate([model, model])
    return model, (first.flatten(0, 1), boxes, batch), (second.flatten(0, 1), boxes, batch)


def test_training_on_a_batch(batch_call):
    model, *inputs = batch_call
    parameters = [each for each in model.parameters() if each.numel()]

    def loss(x, boxes, batch=None):
        energy, forces = model.energy_and_forces(x, boxes, True, batch)
        return energy[0] - 3 * energy[1] + forces.square().mean()

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    for each in inputs:
        found, expected = (torch.autograd.grad(f(*each), parameters) for f in (compiled, loss))
        torch.testing.assert_close(found, expected)


def test_an_exported_batch(batch_call):
    model, first, second = batch_call
    exported = torch.export.export(model, first).module()
    torch.testing.assert_close(exported(*second), model(*second))


def test_a_graph_cannot_count_the_systems(water):
    model, coords, box, _ = water
    batch = torch.zeros(len(coords), dtype=torch.int64)
    with pytest.raises(ValueError, match="systems must be given under torch"):
        torch.export.export(model, (coords, box, batch))
    exported = torch.export.export(model, (coords, box, batch, 1)).module()
    torch.testing.assert_close(exported(coords, box, batch, 1), model(coords, box)[None])


@pytest.mark.skipif(torch.__version__ < "2.13", reason="torch.func.vjp fails on a traced list")
def test_training_on_atom_energies_and_stress(water):
    model, coords, box, _ = water
    parameters = [each for each in model.parameters() if each.numel()]

    def loss(x):
        return (
            model.atom_energies(x, box).square().sum() + model.stress(x, box, True).square().sum()
        )

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    found, expected = (torch.autograd.grad(f(coords), parameters) for f in (compiled, loss))
    torch.testing.assert_close(found, expected)
