import emulator
import numpy as np
import pytest
import torch
from ops.modes import is_kept, reproducible  # noqa: F401
from ops.systems import CUTOFF, make_system, real

import torchff
from torchff.terms import lists

SIDE, SKIN = 5, 0.06


@pytest.fixture(autouse=True)
def only_cuda_kernels(backend):
    if backend not in ("cuda", "emulated"):
        pytest.skip("needs --device cuda or --device emulated")


@pytest.fixture
def only_emulated(backend):
    if backend != "emulated":
        pytest.skip("needs --device emulated")


@pytest.fixture
def capture(backend, monkeypatch):
    """`capture(function)` gives a function that replays it and returns its results.

    The emulator has no graphs. There each replay is a new call, under the rules of a capture.
    """

    def in_a_graph(function):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            results = function()

        def replay():
            graph.replay()
            return results

        return replay

    def emulated(function):
        def replay():
            with emulator.capturing(), monkeypatch.context() as patch:
                patch.setattr(lists, "is_capturing", lambda coords: True)
                return function()

        replay()
        return replay

    return in_a_graph if backend == "cuda" else emulated


@pytest.fixture
def coords():
    return make_system(side=SIDE).coords.clone()


@pytest.fixture
def box():
    return make_system(side=SIDE).box.clone()


@pytest.fixture
def build():
    """Makes a new model with bonded terms, PME and all that goes with it, always the same."""

    def build(dtype=torch.float64):
        rng, system = np.random.default_rng(1), make_system(side=SIDE)
        bonds, angles, torsions = (system.chains(rng, 70, atoms) for atoms in (2, 3, 4))
        terms = {
            "bond": torchff.HarmonicBond(bonds, 0.35, 300.0, dtype=dtype),
            "angle": torchff.HarmonicAngle(angles, 1.8, 40.0, dtype=dtype),
            "torsion": torchff.PeriodicTorsion(torsions, 2.0, 3, 0.4, dtype=dtype),
            "nonbonded": torchff.Nonbonded(
                *rng.uniform([-0.4, 0.15, 0.2], [0.8, 0.2, 0.8], (SIDE**3, 3)).T,
                cutoff=CUTOFF,
                skin=SKIN,
                electrostatics=torchff.PME(4.1, (16, 15, 14)),
                dispersion_correction=True,
                exclusions=system.exclusions,
                scaled_pairs=torchff.ScaledPairs(system.exclusions[:9]),
                exceptions=torchff.Exceptions(system.exclusions[9:14], 0.1, 0.2, 0.3),
                dtype=dtype,
            ),
        }
        return torchff.Model(terms, dtype=dtype)

    return build


@pytest.fixture
def frames(coords, box, rng):
    """Each atom flies straight, a fifth of the skin a frame: a list serves three frames."""
    directions = rng.normal(size=coords.shape)
    step = real(0.2 * SKIN * directions / np.linalg.norm(directions, axis=1, keepdims=True))
    return [(coords + n * step, box) for n in range(1, 8)]
