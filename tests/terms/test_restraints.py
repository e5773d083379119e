"""Position restraints."""

import numpy as np
import pytest
import torch
from torch.func import functional_call

import torchff
from torchff import Model, PositionRestraints

ATOMS, K = [7, 0, 31, 7], [100.0, 250.0, 0.0, 40.0]


@pytest.fixture
def term(coords):
    return PositionRestraints(ATOMS, coords[ATOMS].flip(1), K)


@pytest.fixture
def frames(coords):
    return torch.stack([coords, 1.1 * coords, coords + 5])


def test_against_openmm(term, coords, box):
    openmm = pytest.importorskip("openmm")
    force = openmm.CustomExternalForce("0.5*k*((x-x0)^2+(y-y0)^2+(z-z0)^2)")
    for name in ("k", "x0", "y0", "z0"):
        force.addPerParticleParameter(name)
    for atom, k, position in zip(ATOMS, K, term.positions.tolist(), strict=True):
        force.addParticle(atom, [k, *position])
    system = openmm.System()
    for _ in coords:
        system.addParticle(1)
    system.addForce(force)
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(1), platform)
    far = coords + 2 * box[0]
    context.setPositions(far.cpu().numpy())
    state = context.getState(getEnergy=True, getForces=True)
    energy, forces = term.energy_and_forces(far, box)
    assert energy.item() == pytest.approx(state.getPotentialEnergy()._value, rel=1e-12)
    np.testing.assert_allclose(forces.cpu(), state.getForces(asNumpy=True)._value, rtol=1e-12)


def test_the_explicit_gradient_and_its_derivatives(term, coords, assert_same):
    x = coords.clone().requires_grad_()
    assert_same(term.energy_and_forces(coords)[1], -torch.autograd.grad(term(x), x)[0])

    def energy(x, positions, k):
        return functional_call(term, {"positions": positions, "k": k}, (x,))

    assert torch.autograd.gradgradcheck(energy, (x, term.positions, term.k), fast_mode=True)
    assert torch.autograd.gradcheck(lambda x: term.energy_and_forces(x, None, True), x)


def test_the_hessian_at_the_minimum(coords, assert_same):
    term = PositionRestraints([2, 0], coords[[2, 0]], 30.0)
    expected = torch.diag(coords.new_tensor([30, 0, 30]).repeat_interleave(3))
    assert term(coords) == 0
    assert_same(term.hessian(coords[:3]), expected)
    slopes = torch.func.jacrev(lambda x: term.energy_and_forces(x)[1])(coords[:3])
    assert_same(-slopes.reshape(9, 9), expected)


def test_frames_and_shares(term, frames, assert_same):
    singles = [term.energy_and_forces(frame) for frame in frames]
    energies, forces = term.energy_and_forces(frames)
    assert_same(list(zip(energies, forces, strict=True)), singles)
    shares, rows = term.atom_energies(frames), term.interaction_energies(frames)
    assert_same(shares.sum(1), energies)
    assert shares[0].nonzero().flatten().tolist() == [0, 7]
    assert rows.atoms.flatten().tolist() == 3 * ATOMS
    assert_same(rows.energies.view(3, 4).sum(1), energies)


def test_concatenated_systems(term, coords, assert_same):
    other = PositionRestraints([0, 1, 4], coords[:3] + 0.1, 7.0)
    models = [Model({"held": term}), Model({}, dtype=coords.dtype), Model({"held": other})]
    parts = [coords, coords[:2], coords[:5]]
    joined, batch = torchff.concatenate(models, [len(each) for each in parts])
    singles = [model.energy_and_forces(x) for model, x in zip(models, parts, strict=True)]
    energies, forces = joined.energy_and_forces(torch.cat(parts), batch=batch)
    assert_same(energies, torch.stack([each[0] for each in singles]))
    assert_same(forces, torch.cat([each[1] for each in singles]))
    rows = joined.interaction_energies(torch.cat(parts), batch=batch)["held"]
    assert rows.systems.tolist() == [0, 0, 0, 0, 2, 2, 2]


def test_no_atoms(coords):
    energy, forces = PositionRestraints([], [], 1.0, dtype=coords.dtype).energy_and_forces(coords)
    assert energy == 0 and not forces.any()


def test_no_value_is_read_on_the_host(term, frames):
    """A meta tensor has no values, so any wait for one raises."""
    energy, gradient = term.float().to("meta").evaluate(frames.float().to("meta"), None, True)
    assert (energy.dtype, gradient.dtype) == (torch.float64, torch.float32)
    assert (energy.shape, gradient.shape) == ((3,), frames.shape)


def test_a_cuda_graph(term, coords, backend, assert_same):
    if backend != "cuda":
        pytest.skip("needs a GPU")
    x, graph = coords.clone(), torch.cuda.CUDAGraph()
    term.energy_and_forces(x)
    with torch.cuda.graph(graph):
        found = term.energy_and_forces(x)
    x += 0.3
    graph.replay()
    assert_same(found, term.energy_and_forces(x))


@pytest.mark.torchscript
def test_a_script(term, coords, frames, assert_same):
    script, batch = torch.jit.script(term), torch.arange(32) // 8
    for inputs in [(coords,), (frames,), (coords, None, False, batch)]:
        assert_same(script.energy_and_forces(*inputs), term.energy_and_forces(*inputs))
    with pytest.raises(torch.jit.Error, match="coords must have the dtype of the restraints"):
        script(coords.float())


def test_compiled(term, frames, assert_same):
    compiled = torch.compile(term.energy_and_forces, fullgraph=True, backend="aot_eager")
    assert_same(compiled(frames), term.energy_and_forces(frames))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0]], [[0, 0, 0]], 1), r"atoms must have shape \(M,\), got \(1, 1\)"),
        (([-1], [[0, 0, 0]], 1), "atoms must hold indices 0 or more, got -1"),
        (([True], [[0, 0, 0]], 1), "atoms must hold integers"),
        (([0], np.zeros((5, 3)), 1), r"positions must have shape \(1, 3\), got \(5, 3\)"),
        (([0], [[0, np.nan, 0]], 1), "positions must be finite"),
        (([0], [[0, 0, 0]], [1, 2]), r"k must have shape \(1,\), got \(2,\)"),
        (([0], [[0, 0, 0]], -1), "k must be zero or positive"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        PositionRestraints(*arguments)


def test_too_few_atoms_by_the_current_state(term, coords):
    with pytest.raises(ValueError, match=r"atom 31 of PositionRestraints, got shape \(31, 3\)"):
        Model({"held": term})(coords[:31])
    term.load_state_dict(PositionRestraints(range(4), coords[:4], 1.0).state_dict())
    assert term(coords[:4]) == 0
