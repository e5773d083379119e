"""Charges and a separate Lennard-Jones term share one pass, where that changes nothing."""

import numpy as np
import pytest
import sample_files as samples
import torch

import torchff
from torchff import PME, Exceptions, Nonbonded, ScaledPairs
from torchff.io.converters.fusing import fuse
from torchff.terms.nonbonded_offsets import OffsetNonbonded, ParameterOffsets

ATOMS = samples.ATOMS
INPUTS = torch.tensor(samples.ethanol_coords()), torch.tensor(samples.TRICLINIC)
EXCLUDED = [[0, 1], [0, 2], [7, 8], [1, 5], [2, 5], [3, 6]]
TABLES = {
    "atom_types": np.arange(ATOMS) % 2,
    "sigma": [[0.1, 0.13], [0.13, 0.12]],
    "epsilon": [[0.3, 0.2], [0.2, 0.5]],
}


def charges(cls=Nonbonded, **changes):
    given = {
        "charges": np.linspace(-0.5, 0.6, ATOMS),
        "sigma": 1.0,
        "epsilon": 0.0,
        "cutoff": 0.9,
        "electrostatics": PME(3.0, (12, 12, 12)),
        "switch_distance": 0.8,
        "exclusions": EXCLUDED[:3],
        "scaled_pairs": ScaledPairs(EXCLUDED[3:5], 0.8, 1.0),
        "exceptions": Exceptions(EXCLUDED[5:], 0.1, 0.25, 0.3),
        "periodic_exceptions": False,
    }
    return cls(**given | changes, dtype=torch.float64)


def lennard_jones(**changes):
    given = {
        "charges": np.zeros(ATOMS),
        "sigma": np.linspace(0.1, 0.15, ATOMS),
        "epsilon": np.linspace(0.8, 0.2, ATOMS),
        "cutoff": 0.9,
        "exclusions": np.flip(EXCLUDED),
        "periodic": True,
    }
    return Nonbonded(**given | changes, dtype=torch.float64)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"combining_rule": "geometric", "dispersion_correction": True},
        TABLES | {"switch_distance": 0.3, "dispersion_correction": True},
    ],
)
def test_fusing_changes_nothing(changes):
    apart = {
        "nonbonded": charges(dispersion_correction=True),
        "lennard_jones": lennard_jones(**changes),
    }
    fused, taken_in = fuse(apart)
    assert (list(fused), taken_in) == (["nonbonded"], {"lennard_jones": "nonbonded"})
    found, expected = (torchff.Model(each).energy_and_forces(*INPUTS) for each in (fused, apart))
    torch.testing.assert_close(found, expected, rtol=1e-11, atol=1e-9)


def test_a_term_takes_in_only_one():
    terms = {"lennard_jones": lennard_jones(cutoff=0.8), "nonbonded": charges()}
    terms |= {"lennard_jones_2": lennard_jones(), "lennard_jones_3": lennard_jones()}
    fused, taken_in = fuse(terms)
    assert list(fused) == ["lennard_jones", "nonbonded", "lennard_jones_3"]
    assert taken_in == {"lennard_jones_2": "nonbonded"}


OFFSETS = {"globals": {"a": 0.0}, "atom_offsets": ParameterOffsets(["a"], [4], epsilon=0.3)}


@pytest.mark.parametrize(
    ("of_charges", "of_lennard_jones"),
    [
        ({"epsilon": np.eye(ATOMS)[4]}, {}),
        ({"dispersion_pme": PME(3.0, (8, 8, 8)), "switch_distance": None}, {}),
        ({"direct_space": False}, {}),
        ({"cls": OffsetNonbonded, **OFFSETS}, {}),
        ({}, {"cutoff": 0.8}),
        ({}, {"periodic": False}),
        ({}, {"exclusions": EXCLUDED[:3]}),
        ({}, {"exclusions": [*EXCLUDED[1:], [0, 3]]}),
        ({}, {"charges": np.eye(ATOMS)[4]}),
        ({}, {"scaled_pairs": ScaledPairs(EXCLUDED[3:5])}),
        ({}, {"exceptions": Exceptions(EXCLUDED[5:], 0.0, 0.2, 0.3)}),
    ],
)
def test_terms_that_differ_stay_apart(of_charges, of_lennard_jones):
    terms = {"nonbonded": charges(**of_charges), "lennard_jones": lennard_jones(**of_lennard_jones)}
    assert fuse(terms) == (terms, {})
