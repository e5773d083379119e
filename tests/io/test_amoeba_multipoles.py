"""AmoebaMultipoleForce, against OpenMM's Reference platform."""

import numpy as np
import openmm as mm
import pytest
import torch
from ops.compare import assert_near
from polarizable_systems import BOX, chain_coords, chain_system

import torchff
from torchff.io.tables import plain

DEBYE = 0.0208194333


def context_of(system, coords):
    context = mm.Context(system, mm.VerletIntegrator(1e-3), mm.Platform.getPlatform("Reference"))
    context.setPositions(coords)
    return context


def assert_like_openmm(system, coords, box=None):
    context = context_of(system, coords)
    state = context.getState(energy=True, forces=True)
    induced = np.array(system.getForce(0).getInducedDipoles(context))
    for dtype, tolerance in ((torch.float64, 2e-8), (torch.float32, 3e-5)):
        model = torchff.from_openmm(system, dtype=dtype)
        given = [
            None if each is None else torch.tensor(each, dtype=dtype) for each in (coords, box)
        ]
        energy, forces = model.energy_and_forces(*given)
        assert_near(energy, plain(state.getPotentialEnergy()), tolerance, "energy")
        # Under PME, OpenMM damps mutual fields with an exponential in single precision.
        limit = tolerance if box is None else max(tolerance, 1e-6)
        assert_near(forces, plain(state.getForces(asNumpy=True)), limit, "forces")
        dipoles = model.terms["multipoles"].induced_dipoles(*given)
        assert_near(dipoles, induced, limit, "dipoles")


@pytest.mark.parametrize("polarization", ["Mutual", "Direct", "Extrapolated"])
@pytest.mark.parametrize("periodic", [False, True])
def test_energy_forces_and_induced_dipoles(polarization, periodic):
    system = chain_system(3, polarization, periodic, charge=1.0)
    assert_like_openmm(system, chain_coords(3), BOX if periodic else None)


def test_a_mirror_image_inverts_the_chiral_frames():
    assert_like_openmm(chain_system(), chain_coords() * [1, -1, 1])


def test_damping_factors_of_their_own_are_kept():
    system = chain_system()
    force = system.getForce(0)
    for atom, factor in ((0, 0.0), (9, 0.25)):
        *first, _, alpha = force.getMultipoleParameters(atom)
        force.setMultipoleParameters(atom, *first, factor, alpha / 4)
    assert torchff.from_openmm(system).terms["multipoles"].volumes is not None
    assert torchff.from_openmm(chain_system()).terms["multipoles"].volumes is None
    assert_like_openmm(system, chain_coords())


def test_the_total_dipole():
    system, coords = chain_system(), chain_coords()
    expected = system.getForce(0).getSystemMultipoleMoments(context_of(system, coords))[1:4]
    term = torchff.from_openmm(system, dtype=torch.float64).terms["multipoles"]
    # OpenMM's debye has six digits.
    assert_near(term.total_dipole(torch.tensor(coords)) / DEBYE, expected, 1e-5)


def test_an_automatic_mesh_is_as_fine_as_openmms():
    system = chain_system(periodic=True)
    system.getForce(0).setPMEParameters(0.0, 0, 0, 0)
    context = context_of(system, chain_coords())
    alpha, *mesh = system.getForce(0).getPMEParametersInContext(context)
    own = torchff.from_openmm(system).terms["multipoles"].electrostatics
    assert own.alpha == pytest.approx(alpha)
    assert all(size >= least for size, least in zip(own.mesh, mesh, strict=True))


def test_a_covalent_map_beyond_the_atoms_is_refused():
    system = chain_system()
    system.getForce(0).setCovalentMap(2, 0, [14])
    with pytest.raises(ValueError, match="covalent maps must hold indices from 0 to 13, got 14"):
        torchff.from_openmm(system)
