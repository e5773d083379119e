import copy
import math

import numpy as np
import pytest
import torch
from matching.custom_forces import (
    ATOMS,
    COORDS,
    ITEMS,
    assert_agrees,
    assert_matches,
    bonded,
    matched,
    reference,
    spread,
    system_of,
)

import torchff
from torchff.terms.global_parameters import global_parameters
from torchff.terms.mapped import MappedTerm

VALUES = {
    "k": spread(10, 50) * (np.arange(ITEMS) % 4 != 0),
    "a": spread(0.2, 0.4),
    "b": spread(0.3, 0.5),
    "n": np.arange(ITEMS) % 4,
}
GLOBALS = {"lambda": 0.0, "g": 0.6}
SPRING = "Bond", "(lambda*k + (1-lambda)*b)*(r - g*a)^2"
WAVES = "Torsion", "g*k*(1 + cos(n*theta - a)) + lambda*cos(theta)"
RESTRAINT = "External", "(g + lambda)*((x-a)^2 + (y-b)^2 + (z-g)^2)"
FORMS = [
    SPRING,
    WAVES,
    RESTRAINT,
    ("Bond", "lambda*k*(r-a)^2 + g*k*(r-a)^2"),
    ("Bond", "(k + 1)*(1 - exp(-b*(r - a - lambda*g)))^2"),
    ("Bond", "lambda*k*(d^2 - 2*d^3 + 5*d^4); d=r-g"),
    ("Bond", "lambda*4*k*((s/r)^12 - (s/r)^6) + g*138.935456*a/r; s=lambda*a + (1-lambda)*b"),
    ("Angle", "lambda*k*(theta-g)^2"),
    ("Angle", "lambda*k*(cos(theta) - cos(g))^2"),
    ("Angle", "lambda*k*(d^2 + 0.1*d^6); d=theta-g"),
    ("Torsion", "lambda*k*(theta-g)^2"),
    ("Torsion", f"lambda*g*min(d, 2*{math.pi} - d)^2; d=abs(theta-10*a)"),
    ("Torsion", "lambda*k*(g + cos(theta))^3"),
]


def force_of(kind, text):
    return bonded(kind, text, VALUES, GLOBALS, periodic=kind == "Angle")


def term_of(kind, text):
    term = matched(force_of(kind, text)).term
    term.globals["lambda"].data.fill_(0.3)
    return term


@pytest.mark.parametrize(("kind", "text"), FORMS)
def test_global_parameters_stay_live(kind, text):
    force, term = force_of(kind, text), term_of(kind, text)
    assert type(term) is MappedTerm
    assert_agrees(term, force, **{"lambda": 0.3})

    coords = torch.tensor(COORDS)
    box = torch.tensor(np.array([v._value for v in system_of().getDefaultPeriodicBoxVectors()]))
    torch.testing.assert_close(term.atom_energies(coords, box).sum(), term(coords, box))
    term.globals["lambda"].data.zero_()
    (slope,) = torch.autograd.grad(term(coords, box), term.globals["lambda"])
    above, below = (reference(force, **{"lambda": step})[0] for step in (1e-5, -1e-5))
    assert slope.item() == pytest.approx((above - below) / 2e-5, rel=1e-6)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("Bond", "g*k*(1 - exp(-b*(r-a)))^2"),  # the depth may become zero
        ("Bond", "(g*r - a)^2"),
        ("Bond", "(sqrt(g)*r - a)^2"),  # a root allows zero, and a divisor does not
        ("Bond", "min(1/g, 5)*(g*r - a)^2"),
        ("Angle", "g*(cos(theta) - n/3)^2"),  # acos has no derivative at 1
        ("Bond", "a/r^12 - g/r^6"),
        ("Bond", "lambda*k*(r-a)^2 + (1-lambda)*k*(r-b)^2"),
        ("Bond", "k*(r-a)^2 + lambda"),
        ("Bond", "k*(r-a)^(2 + lambda)"),
        ("Angle", "k*(cos(theta) - g)^2"),
        ("Torsion", "k*cos((1 + lambda)*theta)"),
        ("Torsion", f"k*min(d, 2*{math.pi} - d)^2; d=abs(theta-g)"),
    ],
)
def test_what_holds_only_for_some_values_does_not_match(kind, text):
    assert matched(force_of(kind, text)) is None


def test_an_unused_global_parameter_leaves_a_built_in_term():
    assert_matches(force_of("Bond", "k*(r-a)^2"), "HarmonicBond")


@pytest.mark.parametrize("case", [SPRING, WAVES, RESTRAINT])
def test_batches_scripts_and_second_derivatives(case):
    term = term_of(*case)
    frames = torch.tensor(np.stack([COORDS, 1.1 * COORDS]))
    energies, forces = term.energy_and_forces(frames)
    torch.testing.assert_close(energies, torch.stack([term(each) for each in frames]))
    torch.testing.assert_close(term.atom_energies(frames).sum(1), energies)
    torch.testing.assert_close(-torch.func.grad(term)(frames[1]), forces[1])
    torch.testing.assert_close(torch.jit.script(term).energy_and_forces(frames), (energies, forces))
    batch = (torch.arange(2 * ATOMS) >= ATOMS).long()
    joined = term(frames.flatten(0, 1), batch=batch)
    torch.testing.assert_close(joined, energies * torch.tensor([1, 0]))

    names = [name for name, _ in term.named_parameters()]

    def energy(coords, *values):
        return torch.func.functional_call(term, dict(zip(names, values, strict=True)), (coords,))

    inputs = (frames[0].clone().requires_grad_(), *term.parameters())
    assert torch.autograd.gradcheck(energy, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(energy, inputs, fast_mode=True)


@pytest.mark.parametrize("case", [SPRING, WAVES, RESTRAINT])
def test_each_frame_may_have_its_own_global_parameter(case):
    term = term_of(*case)
    frames = torch.tensor(COORDS).expand(ITEMS, -1, -1)  # as many as there are rows
    values = {"globals.values.0": torch.linspace(0, 1, ITEMS, dtype=torch.float64)}
    expected = torch.vmap(lambda v: torch.func.functional_call(term, v, frames[0]))(values)
    torch.testing.assert_close(torch.func.functional_call(term, values, frames), expected)
    with pytest.raises(ValueError, match=f"coords must hold {ITEMS} frames"):
        torch.func.functional_call(term, values, frames[0])


def test_compiles_as_one_graph():
    term, coords = term_of(*WAVES), torch.tensor(COORDS)
    compiled = torch.compile(term, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(coords), term(coords))


def test_a_saved_model_keeps_its_shared_global_parameters(tmp_path):
    system = system_of(*(force_of(*case) for case in (SPRING, WAVES, RESTRAINT)))
    model = torchff.from_openmm(system, torch.float64)
    assert [type(term) for term in model.terms.values()] == [MappedTerm] * 3
    torchff.save_model(model, tmp_path / "model.safetensors")
    for other in (torchff.load_model(tmp_path / "model.safetensors"), copy.deepcopy(model)):
        for each in (model, other):
            global_parameters(each)["lambda"].data.fill_(0.7)
        assert other(torch.tensor(COORDS)) == model(torch.tensor(COORDS))


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"form": "spring"}, "form must be one of"),
        ({"expressions": [{"k": "g"}]}, "mappings of b0, k"),
        ({"expressions": [{"k": "g", "b0": "other"}]}, "Unknown name 'other'"),
        ({"constants": [1.0]}, "0 constants"),
        ({"periodicity": [1]}, "periodicity must be given"),
        ({"per_item": {"a": [1.0, 2.0]}}, r"a must have shape \(1,\)"),
        ({"globals": {"a": 1.0, "g": 1.0}}, "its own name"),
    ],
)
def test_bad_input_is_named(changed, message):
    arguments = {
        "form": "harmonic_bond",
        "atoms": [[0, 1]],
        "expressions": [{"k": "g", "b0": "a"}],
        "per_item": {"a": [1.0]},
        "globals": {"g": 1.0},
    }
    with pytest.raises(ValueError, match=message):
        MappedTerm(**arguments | changed)


def test_dynamics_follows_a_change_of_a_global_parameter():
    system = system_of(force_of(*SPRING), force_of(*RESTRAINT))
    model = torchff.from_openmm(system, torch.float64)
    integrator = torchff.LangevinMiddle(temperature=300.0, friction=1.0, timestep=0.001)
    simulation = torchff.Simulation(model, torch.tensor(COORDS), None, integrator, seed=1)
    simulation.step(2)
    global_parameters(model)["lambda"].data.fill_(0.7)
    simulation.step(2)
    torch.testing.assert_close(simulation.forces, model.energy_and_forces(simulation.coords)[1])
