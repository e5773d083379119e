import numpy as np
import pytest
import torch
from ops.modes import is_kept, reproducible  # noqa: F401
from point_sets import CELLS, spaced

import torchff

ATOMS = 32


@pytest.fixture
def box():
    return torch.tensor(CELLS["triclinic"])


@pytest.fixture
def coords(rng):
    """Eight chains of four atoms. Each chain is a rough helix, far from straight."""
    chain = np.array([[0, 0, 0], [0.15, 0, 0], [0.2, 0.14, 0], [0.3, 0.18, 0.1]])
    starts = spaced(rng, CELLS["triclinic"], ATOMS // 4, 0.75)
    return torch.tensor((starts[:, None] + chain).reshape(-1, 3) + rng.normal(0, 0.01, (ATOMS, 3)))


@pytest.fixture
def build():
    """Makes a new model of the chains, with every kind of term and always the same values."""

    def build(dtype=torch.float64, **nonbonded):
        rng, types = np.random.default_rng(1), np.arange(ATOMS) % 2

        def rows(*places):
            return (np.arange(0, ATOMS, 4)[:, None, None] + places).reshape(-1, len(places[0]))

        def table(scale):
            return scale * np.array([[1.0, 1.1], [1.1, 1.3]])

        bonds, angles = rows([0, 1], [1, 2], [2, 3]), rows([0, 1, 2], [1, 2, 3])
        chains, ends = rows([0, 1, 2, 3]), rows([0, 3])
        exclusions = np.vstack([bonds, angles[:, ::2]])
        options = {
            "cutoff": 0.9,
            "electrostatics": torchff.PME(3.0, (12, 12, 14)),
            "switch_distance": 0.7,
            "dispersion_correction": True,
            "exclusions": exclusions,
            "scaled_pairs": torchff.ScaledPairs(ends[2:]),
            "exceptions": torchff.Exceptions(ends[:2], [0.1, -0.2], 0.25, 0.3),
        }
        near = {"cutoff": 0.8, "exclusions": exclusions, "dtype": dtype}
        terms = {
            "bond": torchff.HarmonicBond(bonds, 0.14, rng.uniform(1e3, 2e3, 24), dtype=dtype),
            "morse": torchff.MorseBond(bonds, 0.14, 2e3, 40.0, dtype=dtype),
            "amoeba_bond": torchff.AmoebaBond(bonds, 0.14, 1e3, dtype=dtype),
            "angle": torchff.HarmonicAngle(angles, 1.8, 40.0, dtype=dtype),
            "cosine": torchff.CosineAngle(angles, 1.7, 30.0, dtype=dtype),
            "amoeba_angle": torchff.AmoebaAngle(angles, 1.6, 20.0, dtype=dtype),
            "torsion": torchff.PeriodicTorsion(chains, 2.0, 3, 0.4, dtype=dtype),
            "improper": torchff.HarmonicTorsion(chains, 5.0, 0.3, dtype=dtype),
            "vdw": torchff.Buffered147(types, table(0.2), table(0.4), **near),
            "dispersion": torchff.TangToennies(types, table(2e-3), table(30), **near),
            "slater": torchff.Slater(types, table(50), table(20), **near),
            "nonbonded": torchff.Nonbonded(
                *rng.uniform([-0.5, 0.15, 0.2], [0.5, 0.2, 0.8], (ATOMS, 3)).T,
                **options | nonbonded,
                dtype=dtype,
            ),
        }
        return torchff.Model(terms, masses=np.full(ATOMS, 12.0), dtype=dtype)

    return build


@pytest.fixture
def model(build):
    return build()


@pytest.fixture
def assert_same():
    """Compares results that may differ by the order of a float64 sum, and by nothing else."""

    def assert_same(found, expected):
        torch.testing.assert_close(found, expected, rtol=1e-11, atol=1e-9)

    return assert_same
