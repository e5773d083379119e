"""ML/MM for regions of whole molecules."""

import copy

import numpy as np
import openmm as mm
import pytest
import sample_files as samples
import torch
from openmm import app
from torch import nn

import torchff
from torchff import COULOMB_CONSTANT, ml

F64 = torch.float64
BOX = np.array([[2.5, 0.0, 0.0], [0.5, 2.4, 0.0], [-0.6, 0.7, 2.6]])
METHODS = {
    "none": app.NoCutoff,
    "reaction field": app.CutoffPeriodic,
    "open reaction field": app.CutoffNonPeriodic,
    "pme": app.PME,
    "ewald": app.Ewald,
    "ljpme": app.LJPME,
}


class Classical(nn.Module):
    """A force field for the region alone, and fixed charges in the potential."""

    def __init__(self, model, charges):
        super().__init__()
        self.model, self.charges = model, charges

    def forward(self, coords, potential=None, field=None):
        return self.model(coords) + (0 if potential is None else self.charges @ potential)


class Polarizable(nn.Module):
    """It uses all three inputs, and remembers them."""

    def __init__(self, count, dtype=F64):
        super().__init__()
        self.charges = nn.Parameter(torch.linspace(-0.4, 0.5, count, dtype=dtype))
        self.polarizability = nn.Parameter(torch.tensor(1e-5, dtype=dtype))

    def forward(self, coords, potential, field):
        self.seen = [each.detach() for each in (coords, potential, field)]
        arms = coords - coords.mean(-2, keepdim=True)
        response = self.polarizability * field.square().sum((-2, -1)) + (arms * field).sum((-2, -1))
        return (self.charges * potential).sum(-1) - response + arms.square().sum((-2, -1))


def ethanols(tmp_path, method, molecules=3, **options):
    """The first molecule has a net charge, and so has the system."""
    periodic = method not in ("none", "open reaction field")
    box = np.diag(np.diag(BOX)) if method == "ewald" else BOX
    structure = app.Modeller(
        samples.ethanol_topology(box if periodic else None), [mm.Vec3(0, 0, 0)] * 27
    )
    structure.delete(list(structure.topology.residues())[molecules:])
    forcefield = app.ForceField(str(samples.write_ethanol_xml(tmp_path / "ethanol.xml")))
    cutoff = 0.6 if "field" in method else 1.1
    system = forcefield.createSystem(structure.topology, METHODS[method], cutoff, **options)
    force = samples.nonbonded_force(system)
    force.setParticleParameters(7, -1.68, *force.getParticleParameters(7)[1:])
    force.setPMEParameters(3.5, 20, 20, 20)
    force.setLJPMEParameters(3.5, 20, 20, 20)
    coords = torch.tensor(samples.ethanol_coords()[: 9 * molecules])
    model = torchff.from_openmm(system, dtype=F64)
    return model, coords, torch.tensor(box) if periodic else None, system


def charges_of(model):
    return model.terms["nonbonded"].charges.detach().clone()


@pytest.mark.parametrize("embedding", ["electrostatic", "mechanical"])
@pytest.mark.parametrize("method", METHODS)
def test_the_force_field_as_a_module_changes_nothing(tmp_path, method, embedding):
    model, coords, box, system = ethanols(tmp_path, method)
    size = 1 if method == "ljpme" else 2  # its pairs are shifted, unlike any in vacuum
    alone = ethanols(tmp_path, "open reaction field" if "field" in method else "none", size)[0]
    before = copy.deepcopy(model.state_dict())
    module = Classical(alone, charges_of(alone))
    hybrid = ml.replace_region(model, range(9 * size), module, embedding=embedding)
    assert all(torch.equal(value, before[key]) for key, value in model.state_dict().items())
    samples.assert_like_openmm(torchff.MolecularSystem(hybrid, coords, box, None), system, 1e-6)
    if box is None:
        got, want = (each.energy_and_forces(coords) for each in (hybrid, model))
    else:
        got, want = (each.energy_forces_and_stress(coords, box) for each in (hybrid, model))
    torch.testing.assert_close(got, want, rtol=0, atol=1e-6)


def test_a_split_region_is_made_whole(tmp_path):
    model, coords, box, _ = ethanols(tmp_path, "pme")
    module = Polarizable(18)
    hybrid = ml.replace_region(model, range(17, -1, -1), module)
    want = hybrid.energy_and_forces(coords, box)
    steps = torch.randint(-3, 4, (27, 3), generator=torch.Generator().manual_seed(0), device="cpu")
    steps[17:] = 0
    torch.testing.assert_close(hybrid.energy_and_forces(coords + steps.to(box) @ box, box), want)
    torch.testing.assert_close(module.seen[0], coords[:18].flip(0))


def test_a_region_wider_than_half_the_box_is_refused(tmp_path):
    model, coords, box, _ = ethanols(tmp_path, "pme")
    coords[18:, 0] += 0.3
    with pytest.raises(ValueError, match="fit within half the box"):
        ml.replace_region(model, range(27), Polarizable(27))(coords, box)


def test_an_ion_sees_its_images_and_the_background():
    ewald = torchff.Ewald(4.0, (12, 12, 12))
    term = torchff.Nonbonded([1.0], [0.3], [0.0], cutoff=1.3, electrostatics=ewald, dtype=F64)
    module = Polarizable(1)
    hybrid = ml.replace_region(torchff.Model({"nonbonded": term}), [0], module)
    energy = hybrid(torch.full((1, 3), 0.3, dtype=F64), 1.2 * torch.eye(3, dtype=F64))
    potential = -2.837297479 * COULOMB_CONSTANT / 1.2
    assert module.seen[1].item() == pytest.approx(potential, rel=1e-7)
    assert energy.item() == pytest.approx((-0.4 - 0.5) * potential, rel=1e-7)


@pytest.mark.parametrize("method", ["none", "reaction field", "ewald"])
def test_the_field_is_minus_the_gradient_of_the_potential(tmp_path, method):
    model, coords, box, _ = ethanols(tmp_path, method)
    module = Polarizable(9)
    hybrid = ml.replace_region(model, range(9), module, batched=True)
    steps = torch.zeros(7, 27, 3, dtype=F64)
    steps[1:, 7] = 1e-5 * torch.cat([torch.eye(3), -torch.eye(3)])
    hybrid(coords + steps, box)
    _, potential, field = module.seen
    slope = (potential[1:4, 7] - potential[4:, 7]) / (2 * steps[1, 7, 0])
    torch.testing.assert_close(field[0, 7], -slope, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("method", ["reaction field", "pme"])
def test_forces_stress_and_a_force_loss_match_finite_differences(tmp_path, method):
    model, coords, box, _ = ethanols(tmp_path, method)
    atoms = [4, 5, 6, 7, 8]
    module = Polarizable(6)
    hybrid = ml.replace_region(model, atoms, module, links=ml.cut_bonds(model, atoms))
    _, forces, stress = hybrid.energy_forces_and_stress(coords, box, create_graph=True)

    def slope(function):
        return (function(1e-7) - function(-1e-7)).item() / 2e-7

    direction = torch.arange(81, dtype=F64).sin().view(27, 3)
    moved = slope(lambda h: hybrid(coords + h * direction, box))
    assert moved == pytest.approx(-(forces * direction).sum().item(), rel=1e-6)
    strain, one = direction[:3] + direction[:3].T, torch.eye(3, dtype=F64)
    strained = slope(lambda h: hybrid(coords @ (one + h * strain), box @ (one + h * strain)))
    assert strained == pytest.approx((box.det() * stress * strain).sum().item(), rel=1e-6)

    def loss(h, parameter):
        saved = parameter.detach().clone()
        parameter.data += h
        result = hybrid.energy_and_forces(coords, box)[1].square().sum()
        parameter.data = saved
        return result

    forces.square().sum().backward()
    for each in (module.polarizability, module.charges, hybrid.terms["nonbonded"].charges):
        assert slope(lambda h, p=each: loss(h, p)) == pytest.approx(
            each.grad.sum().item(), rel=1e-5
        )


def test_frames_and_units(tmp_path):
    model, coords, box, _ = ethanols(tmp_path, "pme")
    plain, foreign = Polarizable(9), Polarizable(9)
    hybrid = ml.replace_region(model, range(9), plain)
    frames, boxes = torch.stack([1.01 * coords, coords]), torch.stack([1.01 * box, box])
    energies, forces = hybrid.energy_and_forces(frames, boxes)
    torch.testing.assert_close((energies[1], forces[1]), hybrid.energy_and_forces(coords, box))
    together = ml.replace_region(model, range(9), plain, batched=True)
    torch.testing.assert_close(together.energy_and_forces(frames, boxes), (energies, forces))
    torch.testing.assert_close(torch.func.grad(hybrid)(coords, box), -forces[1])

    converted = ml.replace_region(
        model, range(9), foreign, length_unit="angstrom", energy_unit="kcal/mol"
    )
    difference = converted(coords, box) - hybrid(coords, box)
    x, potential, field = plain.seen
    torch.testing.assert_close(foreign.seen, [10 * x, potential / 4.184, field / 41.84])
    torch.testing.assert_close(difference, 4.184 * foreign(*foreign.seen) - plain(*plain.seen))


def test_four_site_water_on_both_sides(tmp_path):
    path = samples.write_water(tmp_path / "water.pdb")
    options = {"forcefield": ["tip4pew.xml"], "nonbonded": "no-cutoff", "rigid_water": True}
    model, coords, _, _ = torchff.load(path, dtype=F64, **options)
    module = Polarizable(3)
    hybrid = ml.replace_region(model, [0, 1, 2], module)
    assert len(hybrid.constraint_pairs) == len(model.constraint_pairs) - 3

    x, q = model.place_sites(coords), charges_of(model)
    potential = COULOMB_CONSTANT * (q[4:] / torch.cdist(x[:4], x[4:])).sum(1)
    energy, forces = hybrid.energy_and_forces(coords)
    torch.testing.assert_close(module.seen[1], potential[:3])
    torch.testing.assert_close(energy, model(coords) - q[:4] @ potential + module(*module.seen))
    assert not forces[3::4].any()
    assert torch.autograd.gradcheck(hybrid, [coords.requires_grad_()], fast_mode=True)
    with pytest.raises(ValueError, match="no virtual site, got 3"):
        ml.replace_region(model, range(4), Polarizable(4))
    with pytest.raises(ValueError, match="all the parents of the virtual site 3"):
        ml.replace_region(model, [0], Polarizable(1))


def test_dynamics_conserves_energy_and_takes_a_barostat(tmp_path):
    model, coords, box, _ = ethanols(tmp_path, "pme", constraints=app.HBonds)
    alone = ethanols(tmp_path, "none", 1)[0]

    class Responsive(Classical):
        def forward(self, coords, potential, field):
            return super().forward(coords, potential) - 1e-5 * field.square().sum()

    hybrid = ml.replace_region(model, range(9), Responsive(alone, 0.9 * charges_of(alone)))
    simulation = torchff.Simulation(hybrid, coords, box, torchff.VelocityVerlet(1e-4), seed=1)
    start = float(simulation.potential_energy)
    simulation.step(60)
    kinetic = float(simulation.kinetic_energy)
    assert kinetic > 3
    assert abs(float(simulation.potential_energy) + kinetic - start) < 2e-3 * kinetic

    simulation.integrator = torchff.LangevinMiddle(300.0, 1.0, 1e-4)
    simulation.barostat = torchff.MonteCarloBarostat(pressure=1.0, interval=2)
    simulation.step(12)
    assert not torch.equal(simulation.box, box)
    torch.testing.assert_close(
        simulation.potential_energy, hybrid(simulation.coords, simulation.box)
    )
    whole = simulation.wrapped_coords[:9]
    assert torch.cdist(whole, whole).max() < 0.5


def test_what_cannot_be_divided_is_refused_by_name(tmp_path):
    model, coords, _, _ = ethanols(tmp_path, "none")

    class Wall(nn.Module):
        def forward(self, coords):
            return coords.square().sum()

    walled = model.with_terms({"wall": Wall()})
    with pytest.raises(ValueError, match=r"term 'wall' \(Wall\) cannot be divided"):
        ml.replace_region(walled, range(9), Polarizable(9))
    kept = ml.replace_region(walled, range(9), Polarizable(9), keep=["wall"])
    torch.testing.assert_close(kept.energy_terms(coords)["wall"], coords.square().sum())
    coulomb = torchff.CustomNonbonded("q1*q2/r", 27, {"q": 0.1}, dtype=F64)
    with pytest.raises(ValueError, match=r"term 'extra'.*missing from the potential"):
        ml.replace_region(model.with_terms({"extra": coulomb}), range(9), Polarizable(9))
    with pytest.raises(TypeError, match=r"must take \(coords, potential, field\)"):
        ml.replace_region(model, range(9), Wall())


@pytest.mark.parametrize(
    ("atoms", "options", "message"),
    [
        ([], {}, "at least one index"),
        ([0, 0], {}, "got 0 again"),
        ([27], {}, "from 0 to 26"),
        (range(4), {}, r"cuts the bond \[0, 4\]"),
        (range(4), {"links": [[4, 0]]}, "an atom of the region and then one outside"),
        (range(8), {"links": [[7, 8]]}, "bond to a hydrogen"),
        ([0, 1, 2, 3, 7, 8], {"links": [[0, 4], [7, 4]]}, "atom 4, since it would have two"),
        (range(9), {"embedding": "polar"}, "embedding must be one of"),
        (range(9), {"keep": ["walls"]}, "keep must name terms"),
        (range(9), {"keep": ["nonbonded"]}, "charges in one Nonbonded term"),
        (range(9), {"length_unit": "inch"}, "length_unit must be nm"),
    ],
)
def test_bad_input(tmp_path, atoms, options, message):
    with pytest.raises(ValueError, match=message):
        ml.replace_region(ethanols(tmp_path, "none")[0], atoms, Polarizable(9), **options)


def test_a_module_that_detaches_is_refused(tmp_path):
    class Detached(Polarizable):
        def forward(self, *inputs):
            return super().forward(*(each.detach() for each in inputs))

    model, coords, _, _ = ethanols(tmp_path, "none")
    with pytest.raises(RuntimeError, match="no path from the inputs"):
        ml.replace_region(model, range(9), Detached(9)).energy_and_forces(coords)
