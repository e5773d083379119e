"""Small systems for compiled terms, and OpenMM's answers for them."""

from pathlib import Path

import numpy as np
import pytest
import torch

HEADERS = Path(__file__).parent / "headers"
BOX = [[2.0, 0.0, 0.0], [0.3, 2.1, 0.0], [-0.4, 0.5, 2.2]]

on_the_cpu = pytest.mark.skipif(
    "config.getoption('--device') == 'emulated'",
    reason="the emulator has only torchff's own kernels",
)


def scattered(atoms, seed=0):
    """Coordinates on a jittered lattice, some in other cells, and the box."""
    rng = np.random.default_rng(seed)
    sites = np.stack(np.meshgrid(*[np.arange(4)] * 3), -1).reshape(-1, 3)[:atoms]
    fractions = (sites + rng.uniform(0.2, 0.8, sites.shape)) / 4 + rng.integers(-1, 2, sites.shape)
    return torch.tensor(fractions @ np.array(BOX)), torch.tensor(BOX, dtype=torch.float64)


def assert_like_openmm(term, force, coords, box):
    """The energy, the forces and the derivatives for the global parameters, in both precisions."""
    import openmm

    system = openmm.System()
    system.setDefaultPeriodicBoxVectors(*box.tolist())
    for _ in coords:
        system.addParticle(1.0)
    system.addForce(force)
    platform = openmm.Platform.getPlatform("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
    context.setPositions(coords.cpu().numpy())
    state = context.getState(energy=True, forces=True, parameterDerivatives=True)
    expected = state.getForces(asNumpy=True)._value

    for dtype, tolerance in ((torch.float64, 1e-11), (torch.float32, 5e-5)):
        energy, forces = term.to(dtype).energy_and_forces(coords.to(dtype), box.to(dtype), True)
        assert energy.item() == pytest.approx(state.getPotentialEnergy()._value, rel=tolerance)
        error = np.abs(forces.detach().cpu().numpy() - expected).max()
        assert error < tolerance * np.abs(expected).max()
        for name, slope in state.getEnergyParameterDerivatives().items():
            (found,) = torch.autograd.grad(energy, term.globals[name])
            assert found.item() == pytest.approx(slope, rel=tolerance)


def derivatives(energy, inputs):
    """It, its gradients, and their derivatives along a fixed direction."""
    weights = 1 + torch.arange(energy.numel()).reshape(energy.shape)
    first = torch.autograd.grad((weights * energy).sum(), inputs, create_graph=True)
    along = sum((g * torch.arange(g.numel()).reshape(g.shape).double().cos()).sum() for g in first)
    return [energy, *first, *torch.autograd.grad(along, inputs)]


def assert_like_reference(term, coords, box, offsets):
    """As one system, as two frames, and as the two systems that `offsets` makes of the atoms."""
    boxes = torch.stack([box, 1.1 * box])
    _compare_with_reference(term, coords, box, None)
    _compare_with_reference(term, torch.stack([coords, 1.1 * coords]), boxes, None)
    _compare_with_reference(term, coords, boxes, torch.tensor(offsets))


def _compare_with_reference(term, coords, box, offsets):
    inputs = [coords.clone().requires_grad_(), box.clone().requires_grad_(), *term.parameters()]
    found, expected = (
        derivatives(energy(*term.arguments(*inputs[:2], offsets)), inputs)
        for energy in (term.extension.operator, term.extension.reference_energy)
    )
    torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-9)
