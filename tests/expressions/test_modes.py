"""Each generic term in each way of calling it."""

import copy
import io
import pickle

import pytest
import torch
from expressions import custom_forces as forces
from expressions.custom_forces import ATOMS, BOX, generic, system_of
from torch.testing import assert_close

import torchff
from torchff.terms import custom

OVER_PAIRS = ("nonbonded", "gb", "hbond", "many")


@pytest.fixture(params=forces.PERIODIC)
def name(request):
    return request.param


@pytest.fixture
def term(name):
    return generic(system_of(forces.PERIODIC[name]()))


@pytest.fixture
def x():
    return torch.tensor(forces.scattered())


@pytest.fixture
def box():
    return torch.tensor(BOX)


def test_first_and_second_derivatives(term, x, box):
    """Along one direction in the coords, the box, λ, the tables and a per-item parameter."""
    moved = [term.globals["lambda"], *term.functions.values, term.per_item.values[1]]
    inputs = [x.requires_grad_(), box.requires_grad_(), *moved]
    generator = torch.Generator().manual_seed(0)
    steps = [torch.randn(each.shape, generator=generator, dtype=x.dtype) for each in inputs]

    def results(step):
        with torch.no_grad():
            for each, direction in zip(inputs, steps, strict=True):
                each += step * direction
        energy, force, stress = term.energy_forces_and_stress(x, box, create_graph=True)
        return energy, (force * steps[0]).sum(), (stress * steps[1]).sum()

    slopes = []
    for result in results(0.0):
        gradients = torch.autograd.grad(result, inputs, retain_graph=True, materialize_grads=True)
        slopes.append(sum((g * step).sum() for g, step in zip(gradients, steps, strict=True)))
    ahead, behind = results(1e-6), results(-2e-6)
    for slope, a, b in zip(slopes, ahead, behind, strict=True):
        assert_close(slope, (a - b) / 2e-6, rtol=1e-5, atol=1e-6)


def test_frames(term, x, box):
    frames = torch.stack([x, torch.tensor(forces.coordinates(1))])
    for boxes in (box, torch.stack([box, 1.1 * box])):
        alone = [
            term.energy_forces_and_stress(*each)
            for each in zip(frames, boxes.expand(2, 3, 3), strict=True)
        ]
        expected = [torch.stack(each) for each in zip(*alone, strict=True)]
        assert_close(list(term.energy_forces_and_stress(frames, boxes)), expected)
        assert_close(term.atom_energies(frames, boxes).sum(1), expected[0])
    energy, force = term.energy_and_forces(frames[:0], boxes[:0])
    assert (energy.shape, force.shape) == ((0,), (0, ATOMS, 3))


def test_atoms_share_the_energy(term, x, box):
    assert_close(term.atom_energies(x, box).sum(), term(x, box))
    rows = term.interaction_energies(x, box)
    parts = rows.values() if isinstance(rows, dict) else [rows]
    assert_close(sum(each.energies.sum() for each in parts), term(x, box))


def test_without_autograd(name, term, x, box):
    (gradient,) = torch.autograd.grad(term(x.requires_grad_(), box), x)
    expected = term(x, box), -gradient
    with torch.no_grad():
        assert_close(term.energy_and_forces(x, box), expected)
    assert not term.energy_and_forces(x, box)[1].requires_grad
    with torch.inference_mode():
        assert_close(term.energy_and_forces(x.clone(), box.clone()), expected)
        made_here = generic(system_of(forces.PERIODIC[name]()))
        assert_close(made_here.energy_and_forces(x.clone(), box.clone()), expected)


def test_torch_func(name, term, x, box):
    energy, force = term.energy_and_forces(x, box)
    assert_close(torch.func.grad(term)(x, box), -force)
    step = x.sin()
    tangents = torch.func.jvp(lambda y: term.energy_and_forces(y, box), (x,), (step,))[1]
    product = torch.autograd.functional.vhp(lambda y: term(y, box), x, step)[1]
    assert_close(tangents, (-(force * step).sum(), -product))
    mapped = torch.vmap(term.energy_and_forces, (0, None))
    if name in OVER_PAIRS:
        with pytest.raises(ValueError, match="pass frames"):
            mapped(x[None], box)
    else:
        assert_close(mapped(x[None], box), (energy[None], force[None]))


@pytest.mark.torchscript
def test_torchscript(term, x, box):
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(term), file)
    script = torch.jit.load(io.BytesIO(file.getvalue()))
    with torch.jit.optimized_execution(False):
        assert_close(script(x, box), term(x, box))
        assert_close(script.energy_and_forces(x, box), term.energy_and_forces(x, box))
        with torch.inference_mode(), pytest.raises(torch.jit.Error, match="outside inference"):
            script.energy_and_forces(x, box)


@pytest.mark.parametrize("kind", ["centroid", "nonbonded", "gb", "hbond", "many"])
def test_compile(kind, x, box):
    if kind in ("nonbonded", "many") and torch.__version__ < "2.13":
        pytest.skip("torch.func.vjp fails on a traced list")
    term, x = build(kind, [0]), x[:7]
    compiled = torch.compile(term.energy_and_forces, fullgraph=True, backend="eager")
    assert_close(compiled(x, box), term.energy_and_forces(x, box))


def test_copies_and_files(term, x, box, tmp_path):
    other = custom.CustomBond("lambda*r", [[0, 1]], globals=term.globals)
    model = torchff.Model({"term": term, "other": other})
    term.per_item.values[0].requires_grad_(False)
    torchff.save_model(model, tmp_path / "model")
    expected = model.energy_and_forces(x, box)
    loaded = torchff.load_model(tmp_path / "model")
    for twin in (loaded, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_close(twin.energy_and_forces(x, box), expected)
        assert twin.terms.term.globals["lambda"] is twin.terms.other.globals["lambda"]
        assert [p.requires_grad for p in twin.parameters()] == [
            p.requires_grad for p in model.parameters()
        ]
    single = torchff.load_model(tmp_path / "model", dtype=torch.float32)
    assert_close(single(x.float(), box.float()), expected[0].float(), rtol=1e-4, atol=1e-4)


def build(kind, starts):
    """The same term for each system of seven atoms that begins at one of `starts`."""
    rows = [[start + k for k in row] for row in ([0, 3, 5], [6, 1, 2]) for start in starts]
    per_atom = {"q": [0.1, 0.2, 0.1, 0.4, 0.2, 0.1, 0.3] * len(starts)}
    options = {"dtype": torch.float64}
    if kind == "angle":
        return custom.CustomAngle("theta^3", rows, **options)
    if kind == "centroid":
        bonds = [[k, k + len(starts)] for k in range(len(starts))]
        return custom.CustomCentroidBond("distance(g1,g2)", rows, bonds, **options)
    if kind == "hbond":
        donors, acceptors = rows[: len(starts)], rows[len(starts) :]
        return custom.CustomHbond("angle(d1,a1,a3)", donors, acceptors, **options)
    options |= {"num_atoms": 7 * len(starts), "per_item": per_atom, "cutoff": 0.9}
    if kind == "many":
        return custom.CustomManyParticle("q1*angle(p2,p1,p3)", 3, central=True, **options)
    if kind == "nonbonded":
        return custom.CustomNonbonded("q1*q2/r^6", long_range_correction=True, **options)
    return custom.CustomGB(
        [("n", "q2/r", "pairs")], [("n^2", "atom"), ("n1*n2*r", "pairs")], **options
    )


@pytest.mark.parametrize("kind", ["angle", "centroid", "nonbonded", "gb", "hbond", "many"])
def test_concatenated_systems(kind, x, box):
    batch, boxes = torch.arange(ATOMS) // 7, torch.stack([box, 0.9 * box])
    joined = build(kind, [0, 7])
    energy, force, stress = joined.energy_forces_and_stress(x, boxes, batch=batch)
    expected = build(kind, [0]).energy_forces_and_stress(x.view(2, 7, 3), boxes)
    assert_close((energy, force.view(2, 7, 3), stress), expected)
    assert_close(joined.atom_energies(x, boxes, batch).view(2, 7).sum(1), energy)
