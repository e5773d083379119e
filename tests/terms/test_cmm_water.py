"""CMM water as a model."""

import math

import pytest
import torch
from cmm_values import DIMER, DIMER_ENERGIES, MONOMER
from torch.testing import assert_close

import torchff
from torchff.terms.cmm import BOHR, HARTREE, UNITS

FLOAT64 = {"dtype": torch.float64}
# Smaller than twice the cutoff, so that atoms meet several images, their own molecule's too.
SMALL_BOX = [[0.62, 0, 0], [0.1, 0.58, 0], [-0.05, 0.12, 0.6]]


def real(values, unit=1.0):
    return torch.tensor(values, **FLOAT64) * unit


def assert_quoted(found, values, unit):
    assert_close(found.detach() / unit, real(values), rtol=1e-8, atol=1e-9)


def in_box(molecules=2, **options):
    method = torchff.PME(5.0, (12, 12, 12), 6)
    defaults = {"cutoff": 0.6, "short_cutoff": 0.36, "electrostatics": method, "tolerance": 1e-11}
    return torchff.cmm_water(molecules, **FLOAT64 | defaults | options)


@pytest.fixture
def dimer():
    return real(DIMER["coords"], BOHR)


def test_the_dimer(dimer):
    model = torchff.cmm_water(2, **FLOAT64)
    term, (energy, forces) = model.terms["cmm"], model.energy_and_forces(dimer)
    assert_quoted(energy, sum(DIMER_ENERGIES.values()), HARTREE)
    assert_quoted(forces, DIMER["forces"], HARTREE / BOHR)
    components = {name: each.item() / HARTREE for name, each in term.components(dimer).items()}
    assert components == pytest.approx(DIMER_ENERGIES, rel=1e-10)
    assert_quoted(term.induced_charges(dimer), DIMER["induced_charges"], 1)
    assert_quoted(term.induced_dipoles(dimer), DIMER["induced_dipoles"], BOHR)


def test_a_monomer_with_a_coupling_on_its_floor():
    model = torchff.cmm_water(1, **FLOAT64)
    energy, forces = model.energy_and_forces(real(MONOMER["coords"], BOHR))
    assert_quoted(energy, MONOMER["energy"], HARTREE)
    assert_quoted(forces, MONOMER["forces"], HARTREE / BOHR)


def test_a_growing_box_approaches_the_cluster_as_its_dipole_says(dimer):
    cluster = torchff.CMMWater(2, **FLOAT64)
    energy, dipole = cluster(dimer).item(), cluster.total_dipole(dimer).detach()
    c6 = (2 * cluster.c6.detach().sqrt() @ real([1, 2])).square()
    for edge in (4.0, 8.0):
        cutoff, method = edge / 2.5, torchff.Ewald(10 / edge, (13, 13, 13))
        periodic = torchff.CMMWater(2, cutoff=cutoff, electrostatics=method, **FLOAT64)
        # A conductor around the lattice, and the dispersion tail.
        rest = (
            -math.tau
            / (3 * edge**3)
            * (torchff.COULOMB_CONSTANT * dipole @ dipole + c6 / cutoff**3)
        )
        difference = periodic(dimer, edge * torch.eye(3, **FLOAT64)).item() - energy
        assert difference == pytest.approx(rest.item(), rel=1 / edge**2)  # higher moments
    assert abs(difference) < 1e-4 * abs(energy)


def test_the_tail_is_that_of_a_uniform_fluid(dimer):
    box = torch.eye(3, **FLOAT64) * 3
    alone = torchff.CMMWater(2, **FLOAT64)
    periodic = in_box(cutoff=0.9).terms["cmm"]
    tail = periodic.components(dimer, box)["dispersion"] - alone.components(dimer)["dispersion"]
    mean = (35.8289 + 4 * math.sqrt(35.8289 * 1.98954) + 4 * 1.98954) / 9 * HARTREE * BOHR**6
    assert tail.item() == pytest.approx(-math.tau * 6**2 * mean / (3 * 27 * 0.9**3))


def test_a_small_cell_is_its_supercell_with_any_splitting_and_wrapping(dimer):
    box = real(SMALL_BOX)
    single = in_box(cutoff=0.7, electrostatics=torchff.Ewald(6.5, (6, 6, 6)))
    energy, forces = single.energy_and_forces(dimer, box)
    coords = torch.cat([dimer, dimer + box[0]])
    coords[1] += box[2]
    double = in_box(4, cutoff=0.7, electrostatics=torchff.PME(7.0, (64, 32, 32), 8))
    found = double.energy_and_forces(coords, box * real([[2], [1], [1]]))
    assert_close(found, (2 * energy, forces.repeat(2, 1)), rtol=1e-5, atol=2e-3)


def test_forces_and_stress_are_the_energys_slopes(dimer, rng):
    model, box = in_box(), real(SMALL_BOX)
    _, forces, stress = model.energy_forces_and_stress(dimer, box)
    move, strain = real(rng.normal(size=(6, 3))), real(rng.normal(size=(3, 3)))
    strain = strain + strain.T
    ahead, behind = (
        model(dimer + h * (move + dimer @ strain), box + h * box @ strain) for h in (1e-7, -1e-7)
    )
    expected = (stress * strain).sum() * box.det() - (forces * move).sum()
    assert_close((ahead - behind).detach() / 2e-7, expected, rtol=1e-6, atol=0)


class Outputs(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.term = model.terms["cmm"]

    def forward(self, coords, box):
        energy, forces = self.term.energy_and_forces(coords, box, create_graph=True)
        return energy, forces, self.term.induced_charges(coords, box)


def test_every_parameter_trains_on_energies_forces_and_moments(dimer, rng):
    """Along one direction that moves every parameter, both frames and the box."""
    outputs = Outputs(in_box())
    given = dict(outputs.named_parameters())
    assert len(given) == len(UNITS)
    given |= {"coords": torch.stack([dimer, 1.02 * dimer]), "box": real(SMALL_BOX)}
    weights = [real(rng.normal(size=shape)) for shape in (2, (2, 6, 3), (2, 6))]

    def loss(values):
        values = dict(values)
        geometry = values.pop("coords"), values.pop("box")
        results = torch.func.functional_call(outputs, values, geometry)
        scales = 10, 1, 1e4  # so that each counts
        return sum(s * (w * r).sum() for s, w, r in zip(scales, weights, results, strict=True))

    leaves = {name: each.detach().requires_grad_() for name, each in given.items()}
    gradients = torch.autograd.grad(loss(leaves), list(leaves.values()))
    assert all(each.any() for each in gradients)
    # Each moves so far that it changes the loss as much as any other.
    moves = [g * real(rng.uniform(0.5, 1.5, g.shape)) / g.square().sum() for g in gradients]
    ahead, behind = (
        loss(
            {name: x.detach() + h * dx for (name, x), dx in zip(given.items(), moves, strict=True)}
        )
        for h in (1e-5, -1e-5)
    )
    slope = sum((g * dx).sum() for g, dx in zip(gradients, moves, strict=True))
    assert_close((ahead - behind).detach() / 2e-5, slope, rtol=1e-5, atol=0)


def test_frames_and_concatenated_systems(dimer):
    models = [torchff.cmm_water(n, tolerance=1e-11, **FLOAT64) for n in (2, 1, 2)]
    parts = dimer, dimer[3:], 1.03 * dimer
    singles = [model.energy_and_forces(x) for model, x in zip(models, parts, strict=True)]
    energies, forces = zip(*singles, strict=True)
    joined, batch = torchff.concatenate(models)
    found = joined.energy_and_forces(torch.cat(parts), batch=batch)
    assert_close(found, (torch.stack(energies), torch.cat(forces)))
    frames, expected = (
        torch.stack(parts[::2]),
        (torch.stack(energies[::2]), torch.stack(forces[::2])),
    )
    assert_close(models[0].energy_and_forces(frames), expected)
    assert_close(torch.func.vmap(models[0].energy_and_forces)(frames), expected)
    models[1].terms["cmm"].b0.data *= 2
    with pytest.raises(ValueError, match="b0 must be the same in every model"):
        torchff.concatenate(models)


def test_scripted_compiled_and_in_float32(dimer):
    model, box = in_box(), real(SMALL_BOX)
    expected = model.energy_and_forces(dimer, box)
    assert_close(torch.jit.script(model).energy_and_forces(dimer, box), expected)
    compiled = torch.compile(model.energy_and_forces, backend="aot_eager", fullgraph=True)
    assert_close(compiled(dimer, box), expected)
    single = model.float().energy_and_forces(dimer.float(), box.float())
    assert_close(single, expected, rtol=1e-4, atol=0.02, check_dtype=False)


def test_a_guess_saves_the_iterations_that_are_otherwise_missed(dimer):
    results, solution = torchff.CMMWater(2, **FLOAT64).evaluate_from(dimer, None, True, None, None)
    hasty = torchff.CMMWater(2, max_iterations=1, **FLOAT64)
    assert_close(hasty.evaluate_from(dimer, None, True, None, solution.detach())[0], results)
    with pytest.raises(torchff.ConvergenceError, match="did not converge in 1 iterations"):
        hasty(dimer)


def test_dynamics_conserves_energy(dimer):
    model = in_box(tolerance=1e-6)
    simulation = torchff.Simulation(model, dimer, real(SMALL_BOX), torchff.VelocityVerlet(0.0002))
    start = simulation.potential_energy
    simulation.step(25)
    kinetic = simulation.kinetic_energy
    assert kinetic > 0.5
    assert abs(simulation.potential_energy + kinetic - start) < 0.01 * kinetic


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_molecules": 0}, "num_molecules must be an integer from 1"),
        ({"cutoff": 0.9}, "cutoff and electrostatics must be given together"),
        ({"cutoff": 0.9, "electrostatics": torchff.PME(3.0, (9, 9, 9), 4)}, "at least 5"),
        ({"box": SMALL_BOX, "short_cutoff": 1.0}, "short_cutoff must be at most the cutoff"),
        ({"short_cutoff": 0.1}, "switch_width must be within both cutoffs"),
        ({"parameters": {"hardness": [1.0, 0.0]}}, "hardness must be positive"),
        ({"parameters": {"pauli": [1.0, 2.0]}}, r"pauli must have shape \(2, 3\)"),
        ({"parameters": {"sigma": 1.0}}, "parameters must be among .* got 'sigma'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        torchff.cmm_water(**{"num_molecules": 2} | options)


def test_a_batch_must_keep_molecules_whole(dimer):
    with pytest.raises(ValueError, match="system"):
        torchff.cmm_water(2, **FLOAT64)(dimer, batch=torch.tensor([0, 0, 1, 1, 1, 1]))


@pytest.mark.large
@pytest.mark.parametrize("molecules", [2, 6])
def test_a_cluster_runs_in_float32_with_a_tolerance_below_its_rounding(molecules):
    coords = torchff.water_box(1)[1][: 3 * molecules].to(torch.get_default_device())
    model = torchff.cmm_water(molecules, tolerance=1e-12, device=coords.device)
    simulation = torchff.Simulation(model, coords, None, torchff.VelocityVerlet(0.0002))
    start = simulation.potential_energy
    simulation.step(60)
    assert abs(simulation.potential_energy + simulation.kinetic_energy - start) < 0.5


def test_dipole_derivatives_can_be_trained(dimer):
    term = torchff.CMMWater(2, tolerance=1e-12, **FLOAT64)
    options = {"fast_mode": True, "nondet_tol": 1e-9}
    assert torch.autograd.gradgradcheck(term.total_dipole, dimer.requires_grad_(), **options)
