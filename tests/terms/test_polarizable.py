"""PolarizableMultipoles: derivatives through the solver, batches, outputs and failures."""

import numpy as np
import pytest
import torch
from openmm import app
from ops.compare import assert_near
from polarizable_systems import BOX, chain_coords, chain_system
from torch.func import functional_call

import torchff
from torchff.interop.torchscript import export
from torchff.io.tables import plain

each_polarization = pytest.mark.parametrize("polarization", ["Mutual", "Direct", "Extrapolated"])


def chains(count=2, polarization="Mutual", periodic=False, dtype=torch.float64):
    system = chain_system(count, polarization, periodic)
    term = torchff.from_openmm(system, dtype=dtype).terms["multipoles"]
    term.tolerance = 1e-12
    box = torch.tensor(BOX, dtype=dtype) if periodic else None
    return term, torch.tensor(chain_coords(count), dtype=dtype), box


def atoms(alpha, charges=0.0, **options):
    count = len(alpha)
    return torchff.PolarizableMultipoles(
        np.broadcast_to(charges, count), 0.0, 0.0, [[5, -1, -1, -1]] * count, alpha, **options
    )


def amoeba_water():
    """Eight molecules, with OpenMM's own AMOEBA parameters."""
    water = app.Modeller(app.Topology(), [])
    water.addSolvent(app.ForceField("tip3p.xml"), numAdded=8)
    water.topology.setPeriodicBoxVectors(BOX)
    options = {"nonbondedMethod": app.PME, "nonbondedCutoff": 0.7, "rigidWater": False}
    system = app.ForceField("amoeba2018.xml").createSystem(water.topology, **options)
    model = torchff.from_openmm(system, dtype=torch.float64)
    model.terms["multipoles"].tolerance = 1e-12
    return model, torch.tensor(np.array(plain(water.positions))), torch.tensor(BOX)


class Method(torch.nn.Module):
    def __init__(self, term, call):
        super().__init__()
        self.term, self.call = term, call

    def forward(self, *args):
        return self.call(self.term, *args)


def assert_slopes(term, call, coords, box):
    """Each input's gradient, along a random direction, against a central difference."""
    generator = torch.Generator("cpu").manual_seed(0)

    def random_like(values):
        return torch.randn(values.shape, generator=generator, device="cpu").to(values)

    module = Method(term, call)
    inputs = dict(module.named_parameters()) | {"coords": coords.clone().requires_grad_()}
    inputs |= {} if box is None else {"box": box.clone().requires_grad_()}

    def values_at(given):
        given = dict(given)
        return functional_call(module, given, (given.pop("coords"), given.pop("box", None)))

    values = values_at(inputs)
    weights = random_like(values)
    loss = (weights * values).sum()
    gradients = torch.autograd.grad(loss, list(inputs.values()), materialize_grads=True)
    for (name, value), gradient in zip(inputs.items(), gradients, strict=True):
        step = 2e-6 * random_like(value) * value.detach()
        ahead, behind = (values_at(inputs | {name: value + each}) for each in (step, -step))
        expected = (weights * (ahead - behind)).sum() / 2
        scale = (gradient * step).abs().sum()
        assert abs((gradient * step).sum() - expected) <= 1e-6 * scale + 1e-14, name


@each_polarization
def test_the_gradients_of_the_energy_and_of_the_forces(polarization):
    term, coords, box = chains(2, polarization, periodic=True)
    assert_slopes(term, lambda term, *given: term(*given), coords, box)
    assert_slopes(term, lambda term, *given: term.energy_and_forces(*given, True)[1], coords, box)


@pytest.mark.parametrize("output", ["induced_dipoles", "total_dipole", "polarizability_tensor"])
def test_the_outputs_can_be_differentiated(output):
    term, coords, _ = chains(1)
    assert_slopes(term, lambda term, *given: getattr(term, output)(*given), coords, None)


def test_the_dipoles_derivatives_can_be_trained_on():
    def slope(term, coords, _):
        return torch.autograd.grad(term.total_dipole(coords)[0], coords, create_graph=True)[0]

    term, coords, _ = chains(1)
    assert_slopes(term, slope, coords, None)


@pytest.mark.large
def test_a_force_loss_on_water_passes_gradcheck():
    model, coords, box = amoeba_water()
    module = Method(model, lambda own: own.energy_and_forces(coords, box, create_graph=True)[1])
    names = "polarizabilities", "charges", "dipoles", "quadrupoles"
    start = {name: getattr(model.terms["multipoles"], name).detach() for name in names}

    def loss(*factors):
        """Each is for the oxygen or the hydrogens."""
        values = {
            f"term.terms.multipoles.{name}": (own.view(-1, 3, *own.shape[1:]) * factor[[0, 1, 1]])
            for (name, own), factor in zip(start.items(), factors, strict=True)
        }
        forces = functional_call(module, {k: v.flatten(0, 1) for k, v in values.items()}, ())
        return 1e-4 * (forces - 100 * coords.sin()).square().mean()

    factors = [own.new_ones(2, *own.shape[1:]).requires_grad_() for own in start.values()]
    assert torch.autograd.gradcheck(loss, factors, eps=1e-5, atol=1e-8, rtol=1e-6, nondet_tol=1e-9)


def test_double_backward_agrees_with_the_fused_forces():
    term, coords, box = chains(periodic=True)
    moving = coords.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(term(moving, box), moving, create_graph=True)
    forces = term.energy_and_forces(coords, box, create_graph=True)[1]
    found, expected = (
        torch.autograd.grad(each.square().sum(), list(term.parameters()))
        for each in (gradient, forces)
    )
    for own, other in zip(found, expected, strict=True):
        assert_near(own, other, 1e-9)


def test_an_atom_with_no_polarizability_has_no_dipole_but_has_derivatives():
    term, coords, _ = chains()
    assert (term.induced_dipoles(coords)[1] == 0).all()
    term.volumes = torch.nn.Parameter(term.polarizabilities.detach().clone())

    def loss():
        energy, forces = term.energy_and_forces(coords, create_graph=True)
        return energy + 1e-3 * forces.square().sum()

    before = loss()
    (gradient,) = torch.autograd.grad(before, term.polarizabilities)
    with torch.no_grad():
        term.polarizabilities[1] = 1e-10
    assert_near(gradient[1], (loss() - before).detach() / 1e-10, 1e-5)


def test_transforms_agree_with_the_hessian():
    term, coords, _ = chains(1)
    hessian, direction = term.hessian(coords), coords.sin()
    assert_near(hessian, hessian.T, 1e-9)
    product = torch.func.jvp(torch.func.grad(term), (coords,), (direction,))[1]
    assert_near(product.flatten(), hessian @ direction.flatten(), 1e-9)
    frames = torch.stack([coords, 1.02 * coords])
    assert_near(torch.func.vmap(term)(frames), term(frames).detach(), 1e-11)


def test_a_third_derivative_raises():
    term, coords, _ = chains(1)
    coords.requires_grad_()
    (first,) = torch.autograd.grad(term(coords), coords, create_graph=True)
    (second,) = torch.autograd.grad(first.square().sum(), coords, create_graph=True)
    with pytest.raises(NotImplementedError, match="first and second derivatives only"):
        torch.autograd.grad(second.square().sum(), coords)


@pytest.mark.parametrize("polarization", ["Mutual", "Extrapolated"])
def test_frames_and_concatenated_systems_equal_single_ones(polarization):
    term, coords, box = chains(2, polarization, periodic=True)
    other, other_coords, _ = chains(1, polarization, periodic=True)
    boxes = torch.stack([box, 1.03 * box])

    def results(own, *given, **batch):
        energy, forces = own.energy_and_forces(*given, create_graph=True, **batch)
        (slope,) = torch.autograd.grad(forces.square().sum(), own.polarizabilities)
        return energy, forces, own.total_dipole(*given, **batch), own.stress(*given, **batch), slope

    first = results(term, coords, box)
    singles = zip(first, results(term, 1.03 * coords, boxes[1]), strict=True)
    found = results(term, torch.stack([coords, 1.03 * coords]), boxes)
    for own, parts, join in zip(found, singles, [torch.stack] * 4 + [sum], strict=True):
        assert_near(own, join(parts).detach(), 1e-9)

    model, batch = torchff.concatenate([torchff.Model({"m": each}) for each in (term, other)])
    singles = zip(first, results(other, other_coords, boxes[1]), strict=True)
    found = results(model.terms["m"], torch.cat([coords, other_coords]), boxes, batch=batch)
    joins = torch.stack, torch.cat, torch.stack, torch.stack, torch.cat
    for own, parts, join in zip(found, singles, joins, strict=True):
        assert_near(own, join(parts).detach(), 1e-9)


def test_atom_energies_add_up():
    term, coords, box = chains(periodic=True)
    assert_near(term.atom_energies(coords, box).sum(), term(coords, box).detach(), 1e-10)


def test_two_atoms_have_silbersteins_polarizability():
    alpha, distance = 1e-3, 0.2
    term = atoms([alpha] * 2, volumes=0.0, tolerance=1e-12)
    coords = torch.tensor([[0, 0, 0], [0, 0, distance]], dtype=torch.float64)
    across, along = (2 * alpha / (1 + k * alpha / distance**3) for k in (1, -2))
    assert_near(term.polarizability_tensor(coords), np.diag([across, across, along]), 1e-11)


@pytest.mark.parametrize("method", [torchff.Ewald(5.0, (7, 7, 7)), torchff.PME(5.0, (32,) * 3, 8)])
def test_a_cubic_lattice_obeys_clausius_and_mossotti(method):
    """The cutoff is beyond the cell, so the atom meets its own images."""
    alpha, edge = 8e-3, 0.5
    term = atoms([alpha], volumes=0.0, tolerance=1e-12, cutoff=0.95, electrostatics=method)
    box = edge * torch.eye(3, dtype=torch.float64)
    expected = alpha / (1 - 4 * np.pi * alpha / (3 * edge**3))
    assert_near(term.polarizability_tensor(0.3 * box[:1], box), expected * np.eye(3), 1e-7)


def test_a_guess_changes_only_the_work():
    term, coords, box = chains(periodic=True)
    (energy, gradient), solution = term.evaluate_from(coords, box, True, None, None)
    for guess, iterations in ((-3 * solution.detach(), 60), (solution.detach(), 1)):
        term.max_iterations = iterations
        found, _ = term.evaluate_from(coords, box, True, None, guess)
        assert_near(found[0], energy.detach(), 1e-12)
        assert_near(found[1], gradient.detach(), 1e-10)


def test_the_tolerance_has_a_floor_in_float32():
    term, coords, _ = chains(dtype=torch.float32)
    term.tolerance, term.max_iterations = 1e-30, 20
    assert_near(term(coords), chains()[0](coords.double()).detach(), 1e-5)


def test_a_solver_that_fails_raises():
    term, coords, _ = chains()
    term.max_iterations = 2
    with pytest.raises(torchff.ConvergenceError, match="did not converge in 2 iterations"):
        term(coords)
    pair = atoms([1e-3] * 2, [0.5, -0.5], volumes=0.0)
    frames = torch.tensor([[[0, 0, 0], [0, 0, z]] for z in (0.3, 0.1)], dtype=torch.float64)
    with pytest.raises(torchff.ConvergenceError, match=r"of system 1 .* grow without bound"):
        pair(frames)
    with pytest.raises(torchff.ConvergenceError, match="not finite"):
        pair(0 * frames[0])


@pytest.mark.torchscript
def test_it_scripts_and_compiles_but_needs_python(tmp_path):
    term, coords, box = chains(periodic=True)
    expected = term.energy_and_forces(coords, box)
    compiled = torch.compile(term.energy_and_forces, backend="aot_eager", fullgraph=True)
    for call in (torch.jit.script(term).energy_and_forces, compiled):
        for found, value in zip(call(coords, box), expected, strict=True):
            assert_near(found, value, 1e-10)
    with pytest.raises(ValueError, match="cannot export PolarizableMultipoles"):
        export(torchff.Model({"m": term}), tmp_path / "model.pt")


def test_it_works_in_inference_mode():
    term, coords, _ = chains(1)
    expected = term.energy_and_forces(coords)[1]
    with torch.inference_mode():
        assert_near(term.energy_and_forces(coords.clone())[1], expected, 1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"polarization": "full"}, "polarization must be one of"),
        ({"tolerance": 0}, "tolerance must be positive"),
        ({"max_iterations": 2.5}, "max_iterations must be an integer from 1"),
        ({"extrapolation": []}, "at least one coefficient"),
        ({"thole": -0.1}, "thole must be zero or positive"),
        ({"scales": torchff.CovalentScales([[0, 1], [1, 0]])}, "each pair once"),
        ({"electrostatics": torchff.ReactionField()}, "must be PME, Ewald or None"),
        ({"electrostatics": torchff.PME(3.0, (8, 8, 8))}, "need a cutoff"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        atoms([1e-3] * 2, **options)


@pytest.mark.parametrize("alpha", [[1e-14, 1e-14], [1e-30, 1e-3], [1e-20, 1e-20]])
@pytest.mark.parametrize("polarization", ["direct", "mutual"])
def test_tiny_polarizabilities_are_undamped_in_float32(alpha, polarization):
    term = atoms(alpha, [1.0, 0.5], polarization=polarization, dtype=torch.float32)
    energy, forces = term.energy_and_forces(torch.tensor([[0, 0, 0], [0.9, 0, 0]]), None)
    induction = 0.5 * (alpha[0] * 0.25 + alpha[1]) / 0.9**4
    expected = 0.5 / 0.9 - induction, 0.5 / 0.9**2 - 4 * induction / 0.9
    found = energy.item() / term.coulomb_constant, forces[1, 0].item() / term.coulomb_constant
    assert found == pytest.approx(expected, rel=1e-5)


def test_each_frames_dipoles_have_a_gradient_at_any_scale_of_the_loss():
    term = atoms([1.2e-4, 1.6e-3], [1.0, 0.0], dtype=torch.float32)
    frames = torch.tensor([[0, 0, 0], [0.3, 0, 0]]).repeat(3, 1, 1).requires_grad_()
    scales = torch.tensor([1.0, 1e-28, 1e20])[:, None, None]
    (expected,) = torch.autograd.grad(term.induced_dipoles(frames).sum(), frames)
    loss = (scales * term.induced_dipoles(frames)).sum()
    assert_near(torch.autograd.grad(loss, frames, create_graph=True)[0] / scales, expected, 1e-4)


def test_a_polarization_that_is_mistyped_later_is_refused():
    term = atoms([1e-3])
    term.polarization = "Direct"
    with pytest.raises(ValueError, match=r"polarization must be .* got Direct"):
        term(torch.zeros(1, 3, dtype=term.charges.dtype))
