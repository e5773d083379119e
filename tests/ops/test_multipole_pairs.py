"""The operators that take q, p and t in real space, against point charges and against OpenMM."""

import math

import numpy as np
import openmm as mm
import pytest
import torch
from ops.cases import CASE
from ops.compare import assert_near
from ops.systems import COULOMB, index, real

from torchff import ops, reference
from torchff.io.tables import plain

OPS = torch.ops.torchff
ATOMS = 5
PAIRS = [[i, j] for i in range(ATOMS) for j in range(i)]


@pytest.fixture
def sites(rng):
    """Coordinates, q, p and t."""
    t = rng.normal(0, 2e-3, (ATOMS, 3, 3))
    t = t + t.transpose(0, 2, 1)
    t -= np.eye(3) * t.trace(axis1=1, axis2=2)[:, None, None] / 3
    coords = 0.2 * np.arange(ATOMS)[:, None] * [1, 0.3, 0] + rng.normal(0, 0.04, (ATOMS, 3))
    q = rng.normal(0, 0.4, ATOMS)
    return [real(each) for each in (coords, q - q.mean(), rng.normal(0, 0.03, (ATOMS, 3)), t)]


def in_vacuum(coords, q, p, t):
    return OPS.compute_multipolar_energy_and_fields_from_atom_pairs(
        coords, None, index(PAIRS), None, q, p, t, math.inf, -1.0, COULOMB
    )


def test_small_clouds_of_charges_act_as_their_moments(rng, sites):
    centers, size = sites[0], 2e-4
    points, charges = real(rng.normal(0, size, (ATOMS, 12, 3))), real(rng.normal(0, 1, (ATOMS, 12)))
    # With little charge and dipole, every rank matters.
    low = torch.cat([torch.ones_like(points[..., :1]), points], -1)
    wanted = real(rng.normal(0, [size**2 / 0.04] + [size**2 / 0.2] * 3, (ATOMS, 4)))
    lack = wanted - (charges[..., None] * low).sum(1)
    charges = charges + (torch.linalg.pinv(low.mT) @ lack[..., None])[..., 0]
    second = torch.einsum("ak,aki,akj->aij", charges, points, points)
    t = 1.5 * second  # its trace is ignored
    energy = in_vacuum(centers, wanted[:, 0], wanted[:, 1:], t)[0]
    everywhere = centers[:, None] + points
    expected = sum(
        (charges[i, :, None] * charges[j] / (everywhere[i, :, None] - everywhere[j]).norm(dim=-1))
        for i, j in PAIRS
    )
    assert_near(energy, COULOMB * expected.sum(), 2e-2)


def test_charges_alone_have_a_potential_and_a_field(sites):
    coords, q = sites[:2]
    energy, potential, field = in_vacuum(coords, q, None, None)
    vectors = coords[:, None] - coords
    inverse = 1 / vectors.norm(dim=-1).fill_diagonal_(math.inf)
    assert_near(potential, COULOMB * inverse @ q, 1e-12)
    assert_near(field, COULOMB * ((inverse**3 * q)[..., None] * vectors).sum(1), 1e-12)
    assert_near(energy, (q * potential).sum() / 2, 1e-12)


def openmm_direct(coords, q, p, t, alpha, box):
    """The energy and induced dipoles, with atoms 0 and 1 excluded and in one group."""
    system, force = mm.System(), mm.AmoebaMultipoleForce()
    for charge, dipole, quadrupole in zip(q.tolist(), p.tolist(), t.flatten(1) / 3, strict=True):
        system.addParticle(1.0)
        moments = charge, dipole, quadrupole.tolist()
        force.addMultipole(*moments, force.NoAxisType, -1, -1, -1, 0.39, alpha ** (1 / 6), alpha)
    for atom in (0, 1):
        force.setCovalentMap(atom, force.Covalent12, [1 - atom])
        force.setCovalentMap(atom, force.PolarizationCovalent11, [0, 1])
    force.setPolarizationType(force.Direct)
    force.setNonbondedMethod(force.PME)
    force.setCutoffDistance(0.7)
    force.setPMEParameters(4.0, 16, 16, 16)
    system.setDefaultPeriodicBoxVectors(*box.tolist())
    system.addForce(force)
    context = mm.Context(system, mm.VerletIntegrator(1e-3), mm.Platform.getPlatform("Reference"))
    context.setPositions(coords.tolist())
    energy = plain(context.getState(energy=True).getPotentialEnergy())
    return energy, np.array(force.getInducedDipoles(context))


def test_they_assemble_to_openmms_direct_polarization(sites):
    (coords, q, p, t), alpha = sites, 4e-3
    box = real([[1.5, 0, 0], [0.2, 1.5, 0], [0.3, -0.4, 1.6]])
    given = coords, box, index(PAIRS[1:]), index(PAIRS[:1]), q, p, t
    energy = OPS.compute_multipolar_energy_from_atom_pairs(*given, 0.7, 4.0, 1.0)
    damping = torch.full_like(q, alpha), torch.full_like(q, 0.39)
    field = OPS.compute_amoeba_induced_field_from_atom_pairs(*given, *damping, 0.7, 4.0, 1.0)
    moments = reference.moments.pack_moments(q, p, t).requires_grad_()
    waves = ops.multipole_pme_energy(coords, box, moments, [16] * 3, 4.0)
    field = field - torch.autograd.grad(waves, moments)[0][:, 1:4]
    expected_energy, dipoles = openmm_direct(coords, q, p, t, alpha, box)
    assert_near(alpha * field, dipoles, 1e-8)
    total = COULOMB * (energy + waves.detach() - alpha * field.square().sum() / 2)
    assert_near(total, expected_energy, 1e-8)


@pytest.mark.usefixtures("reproducible")
def test_fields_have_first_and_second_derivatives(sites):
    def fields(coords, q, p, t, polarity):
        given = coords, None, index(PAIRS[1:]), index(PAIRS[:1]), q, p, t
        damping = 1e-2 * polarity, torch.full_like(q, 0.39)
        return (
            *OPS.compute_multipolar_energy_and_fields_from_atom_pairs(*given, 2.0, 3.0, 1.0),
            OPS.compute_amoeba_induced_field_from_atom_pairs(*given, *damping, 2.0, 3.0, 1.0),
        )

    inputs = [each.requires_grad_() for each in (*sites, torch.ones_like(sites[1]))]
    assert torch.autograd.gradcheck(fields, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(fields, inputs, fast_mode=True)


def test_frames_have_fields_of_their_own(sites):
    frames = torch.stack([sites[0], 1.1 * sites[0]])
    for found, *expected in zip(
        *(in_vacuum(x, *sites[1:]) for x in (frames, *frames)), strict=True
    ):
        assert_near(found, torch.stack(expected), 1e-12)


@pytest.mark.parametrize("name", ["multipole_pair-scaled", "induced_pair-scaled"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize("distance", [0.0, 1e-4])
def test_excluded_sites_may_coincide(name, dtype, distance):
    case = CASE[name]
    arguments = case.arguments("triclinic", dtype, rows=1)
    first, second = arguments["pairs"][0]
    coords = arguments["coords"].clone()
    coords[first], coords[second] = 0.0, distance
    arguments |= {"coords": coords, "scales": 0 * arguments["scales"]}
    arguments |= {"mutual": False} if "induced" in arguments else {}
    found = case.twin(1, **arguments)
    expected = case.expected(arguments)
    assert_near(found[0], expected["energy"], 1e-5)
    assert_near(found[1], expected["coords"], 1e-5)


def test_moments_of_another_width_are_refused():
    case = CASE["multipole_pair-scaled"]
    arguments = case.arguments()
    with pytest.raises(ValueError, match=r"K = 1, 4 or 10, got \(64, 9\)"):
        case.operator(**arguments | {"moments": arguments["moments"][:, :9]})


@pytest.fixture
def stored_on_the_cpu(backend):
    if backend != "cpu":
        pytest.skip("only the CPU stores dipole tensors")


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 2e-4), (torch.float64, 1e-12)])
@pytest.mark.parametrize(("sets", "rows"), [(1, 0), (1, 3), (2, 77), (1, 40001)])
def test_stored_tensors_give_the_references_fields(
    stored_on_the_cpu, rng, dtype, error, sets, rows
):
    coords, box = real(rng.uniform(0, 2, (60, 3))), real([[1.7, 0, 0], [0.3, 1.8, 0], [0, 0.4, 2]])
    first = np.sort(rng.integers(0, 60, rows))
    pairs = index(np.stack([first, (first + rng.integers(1, 60, rows)) % 60], 1))
    volumes, thole = real(rng.uniform(0.002, 0.02, 60)), real(rng.uniform(0.2, 0.5, 60))
    induced = real(rng.normal(0, 0.1, (60, 3 * sets))).requires_grad_()
    energy = reference.induced_pair_energy(
        coords, pairs, box, induced, None, volumes, thole, -sets, 0.8, 3.1
    )
    (expected,) = torch.autograd.grad(energy, induced)
    coords, box, volumes, thole, induced = (
        each.detach().to(dtype) for each in (coords, box, volumes, thole, induced)
    )
    tensors = OPS._dipole_tensors(coords, pairs, box, volumes, thole, 0.8, 3.1, False, None, None)
    assert_near(OPS._dipole_fields(induced, pairs, tensors).double(), expected.roll(3, 1), error)


@pytest.mark.parametrize("bad", [-1, ATOMS])
def test_stored_tensors_refuse_an_index_out_of_range(stored_on_the_cpu, sites, bad):
    coords, pairs, ones = sites[0], index([*PAIRS, [0, bad]]), real([1.0] * ATOMS)
    with pytest.raises(ValueError, match=f"from 0 to 4, got {bad} in row 10"):
        OPS._dipole_tensors(coords, pairs, None, ones, ones, 1.0, 0.0, False, None, None)
    with pytest.raises(ValueError, match=f"from 0 to 4, got {bad} in row 10"):
        OPS._dipole_fields(coords, pairs, coords.new_zeros(5, 11))
