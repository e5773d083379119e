"""Small systems of every periodicity, for the tests of electrostatics."""

import pytest
import torch

BOX = torch.tensor([[1.1, 0.1, -0.2], [0.3, 0.9, 0.1], [-0.1, 0.25, 1.2]], dtype=torch.float64)
KINDS = {
    "molecule": (False, False, False),
    "wire": (False, True, False),
    "slab": (True, False, True),
    "crystal": (True, True, True),
}
each_kind = pytest.mark.parametrize("periodic", KINDS.values(), ids=KINDS)


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def drawn(atoms, rank=0, seed=0):
    """Coordinates in BOX, and moments with a net charge and a net dipole."""
    generator = torch.Generator().manual_seed(seed)
    coords = torch.rand(atoms, 3, generator=generator, dtype=torch.float64) @ BOX
    shapes = [(atoms,), (atoms, 3), (atoms, 3, 3)][: rank + 1]
    return coords, [
        torch.randn(shape, generator=generator, dtype=torch.float64) * 0.2**n
        for n, shape in enumerate(shapes)
    ]


def assert_close(found, expected, tolerance=1e-8):
    assert found.shape == expected.shape
    assert (found - expected).abs().max() <= tolerance * expected.abs().max()
