"""What the constructors make of their arguments, and what they refuse."""

import math
import re

import numpy as np
import pytest
import torch

import torchff
from torchff import PME, Exceptions, HarmonicBond, Model, ReactionField, ScaledPairs

MESH = PME(3.0, (8, 8, 8))


def bond(**changes):
    return HarmonicBond(**{"atoms": [[0, 1], [1, 2]], "b0": 0.1, "k": 1.0} | changes)


def nonbonded(**changes):
    return torchff.Nonbonded(**{"charges": [1, -1, 0], "sigma": 0.3, "epsilon": 1.0} | changes)


def slater(**changes):
    return torchff.Slater(**{"atom_types": [0, 1, 1], "A": np.eye(2), "B": 1.0} | changes)


def tolerance(**changes):
    return PME.from_tolerance(**{"box": np.eye(3), "cutoff": 0.9, "num_atoms": 9} | changes)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, torch.float32),
        ({"k": np.ones(2)}, torch.float64),
        ({"k": np.ones(2, dtype=int)}, torch.float32),
        ({"b0": np.ones(2, dtype=np.float32), "k": np.ones(2)}, torch.float32),
        ({"k": np.ones(2), "dtype": torch.float32}, torch.float32),
    ],
)
def test_the_dtype_is_the_one_given_or_that_of_the_first_array(changes, expected):
    assert {parameter.dtype for parameter in bond(**changes).parameters()} == {expected}


def test_python_numbers_keep_all_their_digits():
    term = bond(b0=0.1, k=[1 / 3, 2 / 3], dtype=torch.float64)
    assert (term.b0.tolist(), term.k.tolist()) == ([0.1, 0.1], [1 / 3, 2 / 3])


def test_a_term_owns_its_values():
    atoms, b0, k = np.array([[2, 1], [1, 0]], np.int32)[::-1], np.ones(2), torch.ones(2)
    term = bond(atoms=atoms, b0=b0, k=k)
    atoms[:], b0[:], k[:] = 0, 0, 0
    assert (term.atoms.tolist(), term.atoms.dtype) == ([[1, 0], [2, 1]], torch.int64)
    assert term.b0.tolist() == term.k.tolist() == [1, 1]


def test_one_number_for_all_rows_gives_each_row_its_own():
    term = bond(k=3.0)
    term.k.data[0] = 5
    assert term.k.tolist() == [5, 3]


def test_a_model_converts_its_terms_to_the_dtype_given():
    model = Model(
        {"a": bond(), "b": bond(dtype=torch.float64)},
        masses=[1, 0, 16],
        constraint_pairs=[[0, 2]],
        constraint_lengths=0.1,
        dtype=torch.float64,
    )
    assert {each.dtype for each in (*model.parameters(), model.masses)} == {torch.float64}
    assert model.constraint_lengths.tolist() == [0.1]


BAD_VALUES = {
    "atoms must have shape (M, 2), got (1, 3)": lambda: bond(atoms=[[0, 1, 2]]),
    "atoms must have shape (M, 2), got (2,)": lambda: bond(atoms=[0, 1]),
    "atoms must be an array of numbers": lambda: bond(atoms=[[0, 1], [2]]),
    "atoms must hold integers, got torch.float32": lambda: bond(atoms=[[0, 1.5]]),
    "atoms must hold indices 0 or more, got -1": lambda: bond(atoms=[[0, -1]]),
    "k must have shape (2,), got (3,)": lambda: bond(k=[1, 2, 3]),
    "k must be an array of numbers": lambda: bond(k="stiff"),
    "k must be finite, got nan": lambda: bond(k=[1, math.nan]),
    "b0 must be finite, got inf": lambda: bond(b0=1e60, dtype=torch.float32),
    "dtype must be torch.float32 or torch.float64": lambda: bond(dtype=torch.float16),
    "d must be positive, got 0.0": lambda: torchff.MorseBond([[0, 1]], 0.1, 1, 0),
    "k must be zero or positive, got -1.0": lambda: torchff.MorseBond([[0, 1]], 0.1, -1, 1),
    "periodicity must hold integers": lambda: torchff.PeriodicTorsion([range(4)], 1, 1.5, 0),
    "charges must have shape (M,), got ()": lambda: nonbonded(charges=1.0),
    "sigma must have shape (3,), got (2,)": lambda: nonbonded(sigma=[1, 1]),
    "epsilon must be zero or positive, got -2.0": lambda: nonbonded(epsilon=[1, -2, 0]),
    "sigma must have shape (M, M), got ()": lambda: nonbonded(atom_types=[0, 0, 0]),
    "cutoff must be a positive number or None, got 0": lambda: nonbonded(cutoff=0),
    "cutoff must be a positive number or None, got nan": lambda: slater(cutoff=math.nan),
    "cutoff must be a number when periodic is true": lambda: slater(periodic=True),
    "cutoff must be a number when electrostatics": lambda: nonbonded(electrostatics=MESH),
    "cutoff must be a number when switch_distance": lambda: nonbonded(switch_distance=0.5),
    "cutoff must be a number when dispersion": lambda: nonbonded(dispersion_correction=True),
    "switch_distance must be between 0 and": lambda: nonbonded(cutoff=1, switch_distance=1),
    "skin must be zero or positive, got -1": lambda: nonbonded(cutoff=1, skin=-1),
    "a PME or None, got 'pme'": lambda: nonbonded(cutoff=1, electrostatics="pme"),
    "periodic must be true for": lambda: nonbonded(cutoff=1, electrostatics=MESH, periodic=False),
    "coulomb_constant must be finite, got nan": lambda: nonbonded(coulomb_constant=math.nan),
    "exclusions must hold indices from 0 to 2, got 3": lambda: nonbonded(exclusions=[[0, 3]]),
    "exclusions must join two atoms, got 1 twice": lambda: slater(exclusions=[[1, 1]]),
    "scaled_pairs must hold indices": lambda: nonbonded(scaled_pairs=ScaledPairs([[0, 3]])),
    "scaled_pairs.coulomb must be finite": lambda: nonbonded(
        scaled_pairs=ScaledPairs([], math.inf)
    ),
    "scaled_pairs and exceptions must hold each pair once": lambda: nonbonded(
        scaled_pairs=ScaledPairs([[0, 1]]), exceptions=Exceptions([[1, 0]], 1, 1, 1)
    ),
    "exceptions.sigma must have shape (1,), got (2,)": lambda: nonbonded(
        exceptions=Exceptions([[1, 0]], 1, [1, 1], 1)
    ),
    "A must be a symmetric (T, T) table": lambda: slater(A=[[1, 2], [3, 1]]),
    "B must have shape (2, 2), got (3, 3)": lambda: slater(B=np.eye(3)),
    "atom_types must hold indices from 0 to 1, got 2": lambda: slater(atom_types=[0, 2]),
    "dielectric must be positive, got 0": lambda: ReactionField(0),
    "alpha must be a positive number, got -1": lambda: PME(-1, (8, 8, 8)),
    "mesh must be three positive integers, got 8": lambda: PME(3, 8),
    "mesh must be three positive integers, got (8, 0, 8)": lambda: PME(3, (8, 0, 8)),
    "mesh must be three positive integers, got (8.5, 8, 8)": lambda: PME(3, (8.5, 8, 8)),
    "order must be from 4 to 8, got 9": lambda: PME(3, (8, 8, 8), 9),
    "order must be from 4 to 8, got 5.0": lambda: PME(3, (8, 8, 8), 5.0),
    "tolerance must be from 1e-12 to below 0.5, got 0": lambda: tolerance(tolerance=0),
    "cutoff must be a positive number, got inf": lambda: tolerance(cutoff=math.inf),
    "box must have shape (3, 3), got (3,)": lambda: tolerance(box=[1, 1, 1]),
    "box must hold independent lattice vectors": lambda: tolerance(box=np.ones((3, 3))),
    "terms must share one dtype": lambda: Model({"a": bond(), "b": bond(dtype=torch.float64)}),
    "terms must have names that suit a module": lambda: Model({"a.b": bond()}),
    "masses must be zero or positive, got -1.0": lambda: Model({}, masses=[1, -1]),
    "constraint_pairs must hold indices from 0 to 1, got 2": lambda: Model(
        {}, masses=[1, 1], constraint_pairs=[[0, 2]], constraint_lengths=0.1
    ),
    "constraint_pairs must join two atoms, got 1 twice": lambda: Model(
        {}, constraint_pairs=[[1, 1]], constraint_lengths=0.1
    ),
    "constraint_lengths must have shape (1,), got (0,)": lambda: Model(
        {}, constraint_pairs=[[0, 1]]
    ),
    "constraint_lengths must be positive, got 0.0": lambda: Model(
        {}, constraint_pairs=[[0, 1]], constraint_lengths=0
    ),
}

BAD_TYPES = {
    "terms must map names to terms, got list": lambda: Model([bond()]),
    "term 'a' must be a torchff.Term or an nn.Module, got int": lambda: Model({"a": 1}),
    "scaled_pairs must be a torchff.ScaledPairs, got list": lambda: nonbonded(
        scaled_pairs=[[0, 1]]
    ),
    "exceptions must be a torchff.Exceptions, got ndarray": lambda: nonbonded(exceptions=np.eye(2)),
}


@pytest.mark.parametrize("message", BAD_VALUES)
def test_bad_values(message):
    with pytest.raises(ValueError, match=re.escape(message)):
        BAD_VALUES[message]()


@pytest.mark.parametrize("message", BAD_TYPES)
def test_bad_types(message):
    with pytest.raises(TypeError, match=re.escape(message)):
        BAD_TYPES[message]()


def test_too_few_atoms_are_noticed_in_the_call(refuses_value):
    with refuses_value("must hold indices from 0 to 1, got 2 in row 1"):
        bond()(torch.eye(3)[:2])
    with pytest.raises(ValueError, match=re.escape("coords must have shape (3, 3), got (2, 3)")):
        nonbonded()(torch.eye(3)[:2])
