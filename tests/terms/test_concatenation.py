"""What `concatenate` keeps, and what it refuses. test_batches.py compares the energies."""

import numpy as np
import pytest
import torch

import torchff
from torchff import PME, Model, concatenate


def ions(count=2, **options):
    return Model({"ions": torchff.Nonbonded(np.resize([1.0, -1.0], count), 0.2, 0.5, **options)})


def bonded(atoms=((0, 1),), cls=torchff.HarmonicBond, **options):
    return Model({"bond": cls(atoms, 0.1, 1.0)}, **options)


def test_masses_constraints_types_and_frozen_parameters():
    first = bonded(masses=[1, 2], constraint_pairs=[[0, 1]], constraint_lengths=0.1)
    second = bonded(
        [[0, 1], [1, 2]], masses=[3, 4, 5], constraint_pairs=[[2, 0]], constraint_lengths=0.2
    )
    for model, names, index in ((first, ("CH",), [0]), (second, ("CO", "CH"), [1, 0])):
        model.terms["bond"].types["k"] = torchff.ParameterTypes(names, torch.tensor(index))
        model.terms["bond"].b0.requires_grad_(False)
    model, batch = concatenate([first, second])
    bond = model.terms["bond"]
    assert (batch.tolist(), model.masses.tolist()) == ([0, 0, 1, 1, 1], [1, 2, 3, 4, 5])
    assert model.constraint_pairs.tolist() == [[0, 1], [4, 2]]
    assert model.constraint_lengths.tolist() == pytest.approx([0.1, 0.2])
    assert [bond.types["k"].names[i] for i in bond.types["k"].index] == ["CH", "CH", "CO"]
    assert (bond.k.requires_grad, bond.b0.requires_grad) == (True, False)


def test_nested_models_and_a_system_without_the_pair_term(coords, assert_same):
    models = [Model({"inner": ions(3)}), bonded(), Model({"inner": ions()})]
    model, batch = concatenate([each.double() for each in models], sizes=[3, 2, 2])
    expected = [each(coords[:7][batch == i]) for i, each in enumerate(models)]
    assert_same(model(coords[:7], batch=batch), torch.stack(expected))
    assert model.masses is None


def test_meshes_from_one_tolerance_give_one_that_serves_every_box():
    boxes = np.array([np.diag([2, 2, 7.0]), np.diag([5, 2, 2.0])])
    methods = [PME.from_tolerance(box, 0.9, n) for box, n in zip(boxes, (2, 10**6), strict=True)]
    assert methods[0].order != methods[1].order
    model, _ = concatenate([ions(cutoff=0.9, electrostatics=each) for each in methods])
    joined = model.terms["ions"].electrostatics
    assert joined.for_box(boxes) is joined
    assert (joined.order, joined.spacing) in [(each.order, each.spacing) for each in methods]


def pme(tolerance):
    return ions(cutoff=1, electrostatics=PME.from_tolerance(3 * np.eye(3), 1, 2, tolerance))


def scaled(factor):
    return ions(scaled_pairs=torchff.ScaledPairs([[0, 1]], factor))


class Own(torchff.Term):
    pass


def tables():
    return Model({"slater": torchff.Slater([0], [[1.0]], [[1.0]])})


REFUSED = {
    "at least one model": lambda: [[]],
    "'ions': cutoff must be the same in every model, got 1.0 in model 0 and 0.8 in model 2": (
        lambda: [[ions(cutoff=1), ions(cutoff=1), ions(cutoff=0.8)]]
    ),
    "PME's alpha": lambda: [[pme(1e-3), pme(1e-5)]],
    "electrostatics must be the same": lambda: [
        [pme(1e-3), ions(cutoff=1, electrostatics=PME(3.0, (8, 8, 8)))]
    ],
    "coulomb_scale must be the same": lambda: [[scaled(0.5), ions(), scaled(0.8)]],
    "dtype must be the same": lambda: [[ions(), ions().float()]],
    "kind of term must be the same": lambda: [[bonded(), bonded(cls=torchff.AmoebaBond)], [2, 2]],
    "'own': Own is not a built-in term": lambda: [[Model({"own": Own()})], [1]],
    "sizes must be given, since model 0": lambda: [[bonded()]],
    "sizes must hold 1 numbers, got 2": lambda: [[ions()], [2, 2]],
    r"model 0 must have one number of atoms, got \[2, 3\]": lambda: [[ions()], [3]],
    "atoms of model 0 must be among its 2 atoms, got 2": lambda: [[bonded([[0, 2]])], [2]],
    "model 0 must be of one system": lambda: [[concatenate([tables(), tables()]).model]],
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_joined_is_named(message):
    with pytest.raises(ValueError, match=message):
        concatenate(*REFUSED[message]())


def test_a_lone_term_is_refused():
    with pytest.raises(TypeError, match=r"model 0 must be a torchff\.Model, got Nonbonded"):
        concatenate([ions().terms["ions"]])
