"""Ryckaert-Bellemans torsions, CMAP, and harmonic torsions that do not wrap."""

import math

import numpy as np
import pytest
import torch

import torchff
from torchff.terms.cmap import CMAP
from torchff.terms.torsions import RBTorsion

CHAINS = np.arange(32).reshape(8, 4)
KINDS = ["rb", "cmap", "unwrapped"]


def make(kind, rows=slice(None), **options):
    rng, options = np.random.default_rng(2), {"dtype": torch.float64} | options
    if kind == "rb":
        return RBTorsion(CHAINS[rows], rng.normal(size=(8, 6))[rows], **options)
    if kind == "cmap":
        atoms, maps = np.hstack([CHAINS, CHAINS[::-1, ::-1]]), np.arange(8) % 3
        return CMAP(atoms[rows], maps[rows], rng.normal(size=(3, 6, 6)), **options)
    return torchff.HarmonicTorsion(CHAINS[rows], 3.0, -2.5, wrap=False, **options)


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


def test_each_interaction_has_the_energy_of_its_row(kind, coords, box, assert_same):
    term, frames = make(kind), torch.stack([coords, coords + 0.02 * coords.sin()])
    alone = [make(kind, [row])(frames, box) for row in range(8)]
    energies = term.interaction_energies(frames, box).energies
    assert_same(energies, torch.stack(alone, 1).flatten())
    parameters = list(term.parameters())
    assert_same(
        torch.autograd.grad(energies.sum(), parameters),
        torch.autograd.grad(term(frames, box).sum(), parameters),
    )
    batch = torch.zeros(32, dtype=torch.int64)
    assert_same(term.atom_energies(coords, box, batch).sum(), term(coords, box))


def test_no_rows(kind, coords):
    term = make(kind, slice(0))
    energy, forces = term.energy_and_forces(coords)
    assert energy == 0 and not forces.any() and not term.atom_energies(coords).any()


def test_a_force_loss_reaches_the_parameters(kind, coords, box):
    term = make(kind)
    name, values = next(term.named_parameters())

    def forces(values):
        return torch.func.grad(
            lambda x: torch.func.functional_call(term, {name: values}, (x, box))
        )(coords)

    assert torch.autograd.gradcheck(forces, values, fast_mode=True, nondet_tol=1e-12)


@pytest.mark.torchscript
def test_a_script(kind, coords, box, assert_same):
    term = make(kind)
    found = torch.jit.script(term).energy_and_forces(coords, box)
    assert_same(found, term.energy_and_forces(coords, box))


def test_a_full_graph(coords, box, assert_same):
    model = torchff.Model({kind: make(kind) for kind in KINDS})
    torch.compiler.reset()
    energies = (
        torch.compile(model, backend="aot_eager", fullgraph=True)(coords, box),
        model(coords, box),
    )
    assert_same(*energies)
    assert_same(*(torch.autograd.grad(each, list(model.parameters())) for each in energies))


def test_saving(coords, tmp_path, assert_same):
    model = torchff.Model({kind: make(kind, periodic=False) for kind in KINDS})
    torchff.save_model(model, tmp_path / "model.safetensors")
    loaded = torchff.load_model(tmp_path / "model.safetensors").to(coords.device)
    assert_same(loaded.energy_terms(coords), model.energy_terms(coords))
    assert [term.periodic for term in loaded.terms.values()] == [False] * 3


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_a_flat_trans_torsion_is_at_plus_pi(zero, dtype):
    coords = torch.tensor([[1, zero, 0], [0, 0, 0], [0, 0, 1], [-1, -zero, 1]], dtype=dtype)
    for wrap, deviation in ((False, math.pi + 3), (True, math.pi - 3)):
        term = torchff.HarmonicTorsion([[0, 1, 2, 3]], 2.0, -3.0, wrap=wrap, dtype=dtype)
        assert term(coords).item() == pytest.approx(deviation**2, rel=1e-5)


def test_cmap_does_not_link_its_two_dihedrals():
    links = make("cmap", [0]).links().tolist()
    assert links == [[0, 1], [1, 2], [2, 3], [31, 30], [30, 29], [29, 28]]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: RBTorsion(CHAINS, np.ones((8, 5))), r"coefficients must have shape \(8, 6\)"),
        (lambda: CMAP(CHAINS, 0, np.ones((1, 4, 4))), r"atoms must have shape \(M, 8\)"),
        (lambda: CMAP([range(8)], 0, np.ones((1, 4, 5))), r"energies must have shape \(K, n, n\)"),
        (lambda: CMAP([range(8)], 0, np.ones((4, 4))), "energies must have shape"),
        (lambda: CMAP([range(8)], 2, np.ones((2, 4, 4))), "maps must hold indices from 0 to 1"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(ValueError, match=message):
        build()
