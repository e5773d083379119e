"""Frames and concatenated systems in one call, against a loop over the single systems."""

import re

import numpy as np
import pytest
import torch

import torchff

DOUBLE = {"dtype": torch.float64}
PLAIN = {"electrostatics": None, "dispersion_correction": False}


def molecule(atoms, types, periodic=True):
    """A chain whose every parameter differs. With no `types`, it has σ and ε for each atom."""
    rng, line = np.random.default_rng(atoms), np.arange(atoms)

    def table(scale, size):
        values = rng.uniform(0.4, 0.6, (size, size))
        return scale * (values + values.T)

    bonds = np.stack([line[:-1], line[1:]], 1)
    lennard_jones = rng.uniform([0.15, 0.2], [0.2, 0.8], (atoms, 2)).T
    nonbonded = torchff.Nonbonded(
        rng.uniform(-0.5, 0.5, atoms),
        *((table(0.17, types), table(0.5, types)) if types else lennard_jones),
        atom_types=line % types if types else None,
        cutoff=0.9,
        switch_distance=0.7,
        exclusions=bonds,
        scaled_pairs=torchff.ScaledPairs([[0, 3]]) if atoms > 3 else None,
        exceptions=torchff.Exceptions([[0, 2]], 0.1, 0.2, 0.3) if atoms > 2 else None,
        electrostatics=torchff.PME(3.0, (12, 12, 14)) if periodic else None,
        dispersion_correction=periodic,
    )
    terms = {"nonbonded": nonbonded}
    if atoms > 1:
        terms["bond"] = torchff.HarmonicBond(bonds, 0.14, rng.uniform(1e3, 2e3, atoms - 1))
    if types:
        terms["slater"] = torchff.Slater(
            line % types, table(50, types), table(20, types), cutoff=0.8, exclusions=bonds
        )
    return torchff.Model(terms, masses=np.ones(atoms), **DOUBLE)


class Case:
    """A model, the arguments of a batch, and the model and arguments of each system in it."""

    def __init__(self, models, coords, boxes):
        each = boxes if boxes is not None and boxes.dim() == 3 else [boxes] * len(coords)
        self.leaves = [x for x in (*coords, boxes) if x is not None]
        if isinstance(models, list):
            self.model, batch = torchff.concatenate(models)
            self.args, self.options, self.join = (
                (torch.cat(coords), boxes),
                {"batch": batch},
                torch.cat,
            )
        else:
            self.model, models = models, [models] * len(coords)
            self.args, self.options, self.join = (torch.stack(coords), boxes), {}, torch.stack
        self.singles = list(zip(models, coords, each, strict=True))

    def batched(self, method, *more):
        return getattr(self.model, method)(*self.args, *more, **self.options)

    def looped(self, method, *more):
        return [getattr(model, method)(x, box, *more) for model, x, box in self.singles]


@pytest.fixture(params=["frames", "frames in one box", "systems", "systems in one box", "no box"])
def case(request, build, coords, box):
    scales = [1.0, 1.01, 0.9, 1.1]
    boxes = box if "one box" in request.param else torch.stack([s * box for s in scales])
    boxes = None if request.param == "no box" else boxes.requires_grad_()
    if "frames" in request.param:
        model = build()
        model.terms["tables"] = molecule(32, 3).terms["nonbonded"]
        return Case(model, [(s * coords).requires_grad_() for s in scales], boxes)
    periodic = boxes is not None
    models = [molecule(4, 2, periodic), build(**({} if periodic else PLAIN))]
    models += [molecule(1, 0, periodic), molecule(7, 3, periodic)]
    positions = [coords[: len(model.masses)].clone().requires_grad_() for model in models]
    return Case(models, positions, boxes)


def test_results(case, assert_same):
    energies, forces = zip(*case.looped("energy_and_forces"), strict=True)
    energies, forces = torch.stack(energies), case.join(forces)
    assert_same(case.batched("forward"), energies)
    assert_same(case.batched("energy_and_forces"), (energies, forces))
    assert_same(case.batched("atom_energies"), case.join(case.looped("atom_energies")))
    assert_same(case.batched("virial"), torch.stack(case.looped("virial")))
    for name, found in case.batched("energy_terms").items():
        expected = [parts.get(name, 0 * found[0]) for parts in case.looped("energy_terms")]
        assert_same(found, torch.stack(expected))
    if case.args[1] is not None:
        stress = torch.stack(case.looped("stress"))
        with torch.inference_mode():
            assert_same(case.batched("energy_forces_and_stress"), (energies, forces, stress))


def test_interactions(case, assert_same):
    """Each system's rows, compared through a sum that depends on their atoms."""

    def fingerprint(atoms, energies):
        return energies @ atoms.to(energies).sum(1).cos()

    found, start = case.batched("interaction_energies"), 0
    for i, single in enumerate(case.looped("interaction_energies")):
        for name, expected in single.items():
            atoms, energies, systems, _ = found[name]
            own = fingerprint(atoms[systems == i] - start, energies[systems == i])
            assert_same(own, fingerprint(*expected[:2]))
        start += len(case.singles[i][1]) if case.options else 0


def test_a_weighted_loss_on_energies_forces_and_virials(case):
    weights = torch.tensor([0.3, -1.7, 2.0, 0.9], **DOUBLE)

    def gradients(energies, forces, virials, shares, models):
        loss = weights @ (energies + virials.square().sum((1, 2)) / 1e3)
        loss = loss + forces.square().mean() + shares.square().sum()
        names = [("nonbonded", "charges"), ("bond", "k")]
        groups = [[getattr(m.terms[t], p) for m in models if t in m.terms] for t, p in names]
        return [
            *torch.autograd.grad(loss, case.leaves, retain_graph=True),
            *(torch.cat(torch.autograd.grad(loss, each, retain_graph=True)) for each in groups),
        ]

    energies, forces = zip(*case.looped("energy_and_forces", True), strict=True)
    expected = gradients(
        torch.stack(energies),
        case.join(forces),
        torch.stack(case.looped("virial", True)),
        case.join(case.looped("atom_energies")),
        list(dict.fromkeys(model for model, *_ in case.singles)),
    )
    found = gradients(
        *case.batched("energy_and_forces", True),
        case.batched("virial", True),
        case.batched("atom_energies"),
        [case.model],
    )
    torch.testing.assert_close(found, expected)


@pytest.mark.torchscript
def test_a_script(case, assert_same):
    script = torch.jit.script(case.model)
    found = script.energy_and_forces(*case.args, **case.options)
    assert_same(found, case.batched("energy_and_forces"))


@pytest.fixture
def joined(coords, box):
    return Case([molecule(4, 2), molecule(7, 3)], [coords[:4], coords[:7]], box)


def test_a_saved_concatenation(joined, tmp_path, assert_same):
    torchff.save_model(joined.model, tmp_path / "joined")
    loaded = torchff.load_model(tmp_path / "joined", device=joined.args[0].device)
    assert_same(loaded(*joined.args, **joined.options), torch.stack(joined.looped("forward")))


def test_each_systems_table_gets_its_own_gradient(joined, assert_same):
    (joined.batched("forward") @ torch.tensor([2.0, -3.0], **DOUBLE)).backward()
    first, second = joined.looped("forward")
    (2 * first - 3 * second).backward()
    for name in ("nonbonded.sigma", "slater.A"):
        found = joined.model.get_parameter(f"terms.{name}").grad
        small, large = (model.get_parameter(f"terms.{name}").grad for model, *_ in joined.singles)
        assert_same(found, torch.stack([torch.nn.functional.pad(small, (0, 1, 0, 1)), large]))


def test_systems_without_atoms(coords, assert_same):
    term = torchff.HarmonicBond([[0, 1], [2, 3]], 0.1, 100.0, **DOUBLE)
    energies = term.interaction_energies(coords[:4]).energies
    found = term(coords[:4], batch=torch.tensor([1, 1, 3, 3]), systems=5)
    assert_same(found, torch.zeros_like(found).index_add(0, torch.tensor([1, 3]), energies))
    empty = torchff.Model({})(coords[:4], batch=torch.tensor([0, 0, 1, 2]))
    assert empty.tolist() == [0, 0, 0]


def test_parameters_for_each_frame(model, coords, box, assert_same):
    def energy(x, charges):
        return torch.func.functional_call(model, {"terms.nonbonded.charges": charges}, (x, box))

    frames, charges = torch.stack([coords, 1.01 * coords]), coords.T[:2].sin()
    assert_same(energy(frames, charges), torch.stack(list(map(energy, frames, charges))))


class Centered(torchff.HarmonicBond):
    """Written for one frame: its mean would mix the frames of a batch."""

    def evaluate(self, coords, box, gradient):
        bonds, center = super().evaluate(coords, box, gradient), coords.mean(0)
        energy = bonds[0] + center @ box[0]
        return [energy, bonds[1] + box[0] / len(coords)] if gradient else [energy]


def test_a_term_for_one_frame_is_given_one_at_a_time(coords, box, assert_same):
    model = torchff.Model({"own": Centered([[0, 1]], 0.1, 100.0, **DOUBLE)})
    case = Case(model, [coords, 1.1 * coords], torch.stack([box, 1.2 * box]))
    expected = tuple(map(torch.stack, zip(*case.looped("energy_and_forces"), strict=True)))
    assert_same(case.batched("energy_and_forces"), expected)
    assert model(coords[None][:0], box).shape == (0,)
    with pytest.raises(ValueError, match="the `evaluate` of Centered takes one system"):
        model(coords, box, torch.zeros(32, dtype=torch.int64))


BAD_CALLS = {
    "batch must be a tensor or None, got list": lambda x, h, b: (x, h, b.tolist()),
    "batch must be torch.int64 on": lambda x, h, b: (x, h, b.int()),
    "batch must have shape (11,), got (10,)": lambda x, h, b: (x, h, b[1:]),
    "coords must have shape (N, 3) with batch, got (1, 11, 3)": lambda x, h, b: (x[None], h, b),
    "systems must be None unless batch is given": lambda x, h, b: (x, h, None, 2),
    "systems must be zero or positive, got -1": lambda x, h, b: (x, h, b, -1),
    "box must have shape (2, 3, 3) or (3, 3), got (1, 3, 3)": lambda x, h, b: (x, h[None], b, 2),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_calls(message, joined):
    with pytest.raises(TypeError if "tensor" in message else ValueError, match=re.escape(message)):
        joined.model(*BAD_CALLS[message](*joined.args, joined.options["batch"]))


def test_a_bad_index_is_refused(joined, refuses_value):
    batch, bond = joined.options["batch"], joined.model.terms["bond"]
    with refuses_value("batch must be sorted|offsets must"):
        bond(*joined.args, batch.flip(0), 2)
    with refuses_value("system"):
        bond(*joined.args, (torch.arange(11) > 1).long())


def test_a_term_of_single_frames_cannot_take_a_parameter_for_each():
    class Well(torchff.Term):
        def __init__(self):
            super().__init__()
            self.k = torch.nn.Parameter(torch.ones(()))

        def evaluate(self, coords, box, gradient):
            return [self.k * coords.square().sum()]

    with pytest.raises(ValueError, match=r"Well must give one energy for a frame, got shape .2,"):
        torch.func.functional_call(Well(), {"k": torch.ones(2)}, (torch.ones(2, 4, 3),))
