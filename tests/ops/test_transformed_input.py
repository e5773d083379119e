"""Forward mode and torch.func refuse what a plain call refuses."""

import pytest
import torch
from torch.autograd import forward_ad

from torchff import ops


def forward_mode(function, coords):
    with forward_ad.dual_level():
        return function(forward_ad.make_dual(coords, torch.ones_like(coords)))


MODES = {
    "forward": forward_mode,
    "grad": lambda f, x: torch.func.grad(f)(x),
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x,)),
    "hessian": lambda f, x: torch.func.hessian(f)(x),
    "vmap": lambda f, x: torch.vmap(f)(torch.stack([x, x])),
    "vmap of grad": lambda f, x: torch.vmap(torch.func.grad(f))(torch.stack([x, x])),
}
FAULTS = {
    r"k must have shape \(2,\).*, got .*2, 1\)": lambda: {"k": torch.ones(2, 1)},
    "pairs must hold indices from 0 to 2, got -1": lambda: {
        "pairs": torch.tensor([[0, 1], [1, -1]])
    },
    "box must": lambda: {"box": torch.ones(3, 3)},
}


@pytest.fixture
def coords():
    return torch.tensor([[0.0, 0.0, 0.0], [0.5, 0.0, 0.0], [0.5, 0.4, 0.0]])


def bond_energy(coords, **changes):
    pairs = torch.tensor([[0, 1], [1, 2]])
    arguments = {"pairs": pairs, "b0": torch.ones(2), "k": torch.ones(2)} | changes
    return ops.harmonic_bond_energy(coords, **arguments)


@pytest.mark.parametrize("message", FAULTS)
@pytest.mark.parametrize("mode", MODES)
def test_an_energy(mode, message, coords, refuses_value):
    with refuses_value(message):
        MODES[mode](lambda x: bond_energy(x, **FAULTS[message]()), coords)


@pytest.mark.parametrize("mode", MODES)
def test_a_measure(mode, coords, refuses_value):
    with refuses_value("must hold indices from 0 to 2, got -1"):
        MODES[mode](lambda x: ops.angles(x, torch.tensor([[0, 1, -1]])).sum(), coords)


def test_each_slice_of_nested_vmaps(coords, refuses_value):
    frames = coords[:, None, :, None].repeat(1, 4, 1, 5)
    stiffness = torch.arange(10.0).view(5, 2)
    gradient = torch.func.grad(lambda x, k: bond_energy(x, k=k))
    nested = torch.vmap(torch.vmap(gradient, (1, None)), (3, 0))
    torch.testing.assert_close(nested(frames, stiffness)[4, 3], gradient(coords, stiffness[4]))
    frames[0, 3, 0, 4] = torch.nan
    with refuses_value("coords must be finite"):
        nested(frames, stiffness)
