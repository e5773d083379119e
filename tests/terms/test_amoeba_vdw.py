"""AMOEBA's van der Waals term in every way of calling it. tests/io compares it with OpenMM."""

import numpy as np
import pytest
import torch

import torchff
from torchff.md import load_checkpoint, save_checkpoint

ATOMS = 32
PARENTS = np.arange(ATOMS) // 2 * 2
BONDS = np.arange(ATOMS).reshape(-1, 2)


def make(**changes):
    given = {
        "atom_types": np.arange(ATOMS) % 3,
        "sigma": [0.1, 0.08, 0.09],
        "epsilon": [0.5, 0.1, 0.3],
        "parents": PARENTS,
        "reductions": np.tile([1.0, 0.7], ATOMS // 2),
        "type_pairs": [[2, 0], [1, 1]],
        "pair_sigma": [0.17, 0.15],
        "pair_epsilon": [0.2, 0.6],
        "scale": [1.0, 0.8, 0.9],
        "cutoff": 0.9,
        "switch_distance": 0.7,
        "dispersion_correction": True,
        "exclusions": BONDS,
        "dtype": torch.float64,
    }
    return torchff.AmoebaVdw(**given | changes)


class Forces(torch.nn.Module):
    def __init__(self, term):
        super().__init__()
        self.term = term

    def forward(self, coords, box):
        return self.term.energy_and_forces(coords, box, create_graph=True)


@pytest.mark.parametrize("potential", ["buffered-14-7", "lennard-jones"])
def test_energy_and_forces_have_the_right_derivatives_for_everything(potential, coords, box):
    module = Forces(make(potential=potential))
    names, values = zip(*module.named_parameters(), strict=True)

    def call(x, cell, *own):
        return torch.func.functional_call(module, dict(zip(names, own, strict=True)), (x, cell))

    inputs = [each.detach().requires_grad_() for each in (coords, box, *values)]
    assert torch.autograd.gradcheck(call, inputs, fast_mode=True, nondet_tol=1e-9)
    energy, forces = module(coords.requires_grad_(), box)
    torch.testing.assert_close(forces, -torch.autograd.grad(energy, coords)[0])


def test_the_stress_of_the_correction(coords, box):
    corrected, plain = make(), make(dispersion_correction=False)
    pressure = (corrected(coords, box) - plain(coords, box)).item() / box.det().abs()
    found = corrected.stress(coords, box) - plain.stress(coords, box)
    assert pressure < 0
    torch.testing.assert_close(found / pressure, -torch.eye(3, dtype=torch.float64))


@pytest.mark.parametrize("rule", ["arithmetic", "geometric", "harmonic", "w-h", "hhg"])
def test_types_without_size_or_depth_have_finite_gradients(rule, coords, box):
    term = make(sigma=[0.1, 0, 0.09], epsilon=[0.5, 0, 0], epsilon_rule=rule)
    term(coords, box).backward()
    assert all(each.grad.isfinite().all() for each in term.parameters())


def test_it_is_smooth_where_a_site_crosses_the_cutoff():
    """Its atom is far beyond, and the switch takes the energy to zero as the cube of the gap."""
    options = {"parents": [0, 1, 1], "reductions": [1, 1, 0.5], "exclusions": [[0, 1], [1, 2]]}
    term = make(atom_types=[0, 0, 0], dispersion_correction=False, **options)

    def energy(gap):
        x = torch.tensor([0, 0.8 - gap, 1.0 - gap], dtype=torch.float64)
        return term(x[:, None] * torch.tensor([1, 0, 0])).item()

    assert energy(-1e-4) == 0
    assert energy(2e-4) / energy(1e-4) == pytest.approx(8, rel=1e-2)


def test_frames_vmap_scripts_and_shares_agree(coords, box, assert_same):
    term = make()
    frames, boxes = torch.stack([coords, 1.03 * coords]), torch.stack([box, 1.03 * box])
    singles = [term.energy_and_forces(*each) for each in zip(frames, boxes, strict=True)]
    expected = tuple(map(torch.stack, zip(*singles, strict=True)))
    assert_same(term.energy_and_forces(frames, boxes), expected)
    assert_same(torch.vmap(term.energy_and_forces)(frames, boxes), expected)
    assert_same(torch.jit.script(term).energy_and_forces(frames, boxes), expected)
    assert_same(term.atom_energies(frames, boxes).sum(1), expected[0])
    assert_same(term.atom_energies(frames, box)[0], term.atom_energies(coords, box))
    parts = term.interaction_energies(coords, box)
    assert_same(parts["pairs"].energies.sum() + parts["tail"].energies.sum(), expected[0][0])


def test_it_compiles_as_one_graph(coords, box, assert_same):
    term = make()
    compiled = torch.compile(term.energy_and_forces, fullgraph=True, backend="eager")
    assert_same(compiled(coords, box), term.energy_and_forces(coords, box))


def test_systems_with_different_types_are_concatenated(coords, box, assert_same):
    small = {"atom_types": [1, 0, 1], "sigma": [0.07, 0.11], "epsilon": 0.4, "scale": None}
    small |= {"parents": [1, 1, 1], "reductions": 0.9, "type_pairs": [[0, 1]], "exclusions": ()}
    terms = [make(**small, pair_sigma=0.1, pair_epsilon=0.3), make()]
    models = [torchff.Model({"vdw": term}).double() for term in terms]
    joined, batch = torchff.concatenate([torchff.Model({}, masses=[1.0, 1.0]).double(), *models])
    assert joined.terms["vdw"].sigma.shape == (3, 3)
    boxes = torch.stack([box, 1.2 * box, box])
    arguments = torch.cat([coords[:2], coords[:3], coords]), boxes, batch
    expected = [terms[0].atom_energies(coords[:3], 1.2 * box), terms[1].atom_energies(coords, box)]
    expected.insert(0, coords.new_zeros(2))
    assert_same(joined.atom_energies(*arguments), torch.cat(expected))
    assert_same(joined(*arguments), torch.stack([each.sum() for each in expected]))


def test_atoms_may_lie_in_other_images_than_their_parents(coords, box, rng, assert_same):
    term, steps = make(), torch.tensor(rng.integers(-2, 3, coords.shape), dtype=coords.dtype)
    unreduced = box.new_tensor([[1, 0, 0], [9, 1, 0], [0, -7, 1]]) @ box
    expected = term.energy_forces_and_stress(coords, box)
    for cell in (box, unreduced):
        assert_same(term.energy_forces_and_stress(coords + steps @ box, cell), expected)
    frames, boxes = torch.stack([coords, 1.1 * coords]), torch.stack([box, 1.1 * box])
    assert_same(term(frames + steps @ boxes, boxes), term(frames, boxes))
    joined, batch = torchff.concatenate([torchff.Model({"vdw": term})] * 2)
    split = (frames + steps @ boxes).flatten(0, 1)
    assert_same(joined(split, boxes, batch=batch), term(frames, boxes))


def test_dynamics_searches_among_the_sites_and_resumes(coords, box, tmp_path, assert_same, backend):
    """No bond holds an atom to its parent, and the skin is thin, so that lists are rebuilt."""
    model = torchff.Model({"vdw": make(skin=0.02)}, masses=np.full(ATOMS, 12.0))
    integrator = torchff.LangevinMiddle(300, 1, 0.004)
    shifted = coords - coords[:2].mean(0)  # a pair across the corner of the box
    first, second = (torchff.Simulation(model, shifted, box, integrator, seed) for seed in (1, 2))
    first.step(13)
    assert_same(first.forces, model.energy_and_forces(first.coords, box)[1])
    if backend == "cpu":
        pytest.importorskip("safetensors")
        save_checkpoint(first, tmp_path / "state")
        load_checkpoint(second, tmp_path / "state")
        first.step(10)
        second.step(10)
        assert torch.equal(first.forces, second.forces)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"potential": "morse"}, "potential must be one of"),
        ({"parents": None}, "parents must be given with reductions other than 1"),
        ({"epsilon": [0.1, -0.2, 0.3]}, "epsilon must be zero or positive"),
        ({"sigma": [0.1, 0.1]}, "atom_types must hold indices from 0 to 1, got 2"),
        ({"type_pairs": [[0, 1], [1, 0]]}, "each pair once, got 1 and 0 twice"),
        (
            {"sigma": np.ones((2, 3)), "epsilon": 1, "scale": 1, "type_pairs": [[0, 3]]},
            "one system",
        ),
        ({"cutoff": 25.0}, "cutoff must be at most 19 nm for the dispersion correction"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(ValueError, match=message):
        make(**changes)


def test_bad_calls(coords, box):
    term = make()
    with pytest.raises(ValueError, match=r"coords must have shape \(32, 3\), got \(5, 3\)"):
        term(coords[:5], box)
    term.cutoff = 0.8
    with pytest.raises(ValueError, match="make a new AmoebaVdw"):
        term(coords, box)
