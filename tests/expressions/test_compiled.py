"""Compiled expressions, against OpenMM and the generic terms. Each formula costs a compile."""

import copy
import io
import json
import pickle

import numpy as np
import pytest
import torch
from expressions import custom_forces as forces
from expressions.custom_forces import ATOMS, BOX, answers, mm, system_of
from torch.testing import assert_close

import torchff
from torchff.cli import main
from torchff.extend import toolchain
from torchff.terms.custom.native import kernel

pytestmark = [
    pytest.mark.skipif(not toolchain.has_compiler(), reason="needs a C++ compiler"),
    pytest.mark.filterwarnings("error:.*stays generic"),
    pytest.mark.usefixtures("quick_builds"),
]

FORCES = {
    "pairs": lambda: forces.nonbonded(2, switch=True, tail=True),
    "every function": lambda: forces.every_function(True),
    "compound": lambda: forces.measures(True),
}


@pytest.fixture(autouse=True)
def on_the_cpu(backend):
    if backend != "cpu":
        pytest.skip("these models are built on the CPU")


def convert(force, compiled=True, dtype=torch.float64):
    model = torchff.from_openmm(system_of(force), dtype, compile_expressions=compiled)
    (term,) = model.terms.values()
    assert term.is_compiled == compiled
    return model


def only_term(model):
    return next(iter(model.terms.values()))


@pytest.fixture(params=FORCES)
def make(request):
    return FORCES[request.param]


@pytest.fixture
def x():
    return torch.tensor(forces.scattered())


@pytest.fixture
def box():
    return torch.tensor(BOX)


def assert_matches_openmm(model, force, coords, rtol=1e-10, **parameters):
    energy, force_values = answers(system_of(force), coords, **parameters)
    like = model.masses
    found = model.energy_and_forces(like.new_tensor(coords), like.new_tensor(BOX))
    # OpenMM's own long-range correction is good to about 1e-6.
    assert found[0].item() == pytest.approx(energy, rel=max(rtol, 1e-6))
    np.testing.assert_allclose(found[1].cpu(), force_values, atol=rtol * abs(force_values).max())


def angle_without_parameters():
    force = mm.CustomAngleForce("sin(theta)^3")
    force.addAngle(4, 0, 9)
    return force


def test_against_openmm(make):
    model = convert(make())
    assert_matches_openmm(model, make(), forces.scattered())
    with torch.no_grad():
        model.global_parameters()["lambda"].fill_(0.3)
    assert_matches_openmm(model, make(), forces.scattered(1), **{"lambda": 0.3})
    assert_matches_openmm(model.float(), make(), forces.coordinates(), 2e-4, **{"lambda": 0.3})


@pytest.mark.parametrize(
    "make",
    [
        lambda: forces.nonbonded(1, switch=True),
        forces.every_function,
        forces.measures,
        forces.bond,
        angle_without_parameters,
        lambda: forces.lopsided(0),
    ],
)
def test_against_openmm_without_a_box(make):
    assert_matches_openmm(convert(make()), make(), forces.coordinates())


def test_the_kernel_does_the_work(make, x, box, monkeypatch):
    term = only_term(convert(make()))
    term.long_range_correction = False
    monkeypatch.setattr(term.formula, "forward", None)
    assert term.energy_and_forces(x, box)[1].any()


def derivatives(model, x, box):
    """For the coords, the box and every parameter: of the energy, and of a loss on the forces."""
    inputs = [x.clone().requires_grad_(), box.clone().requires_grad_(), *model.parameters()]
    energy, force, stress = model.energy_forces_and_stress(*inputs[:2], create_graph=True)
    results = [energy.sum(), (force * x.sin()).sum() + (stress * box.cos()).sum()]
    options = {"retain_graph": True, "materialize_grads": True}
    return [energy, force, stress, *(torch.autograd.grad(y, inputs, **options) for y in results)]


def test_derivatives_are_the_generic_ones(make, x, box):
    native, generic = convert(make()), convert(make(), False)
    assert list(native.state_dict()) == list(generic.state_dict())
    assert_close(derivatives(native, x, box), derivatives(generic, x, box))
    frames = torch.stack([x, torch.tensor(forces.coordinates(1))])
    for boxes in (box, torch.stack([box, 1.1 * box])):
        assert_close(derivatives(native, frames, boxes), derivatives(generic, frames, boxes))
    assert_close(native.atom_energies(x, box).sum(), native(x, box))


def test_third_derivatives(make, x, box):
    def third(model):
        result = model(y := x.clone().requires_grad_(), box)
        for _ in range(3):
            result = (torch.autograd.grad(result, y, create_graph=True)[0] * x.sin()).sum()
        return result

    assert_close(third(convert(make())), third(convert(make(), False)))


def test_the_lower_index_is_the_first_atom(x, box):
    """Neither the formula nor its tables are symmetric, and the cutoff reaches several images."""
    native, generic = (convert(forces.lopsided(2, 1.5), each) for each in (True, False))
    assert_close(derivatives(native, x, box), derivatives(generic, x, box))


def test_a_switch_that_is_taken_away(x, box):
    native, generic = (only_term(convert(FORCES["pairs"](), each)) for each in (True, False))
    for start in (0.7, None):
        native.switch_distance = generic.switch_distance = start
        assert_close(native(x, box), generic(x, box))


def test_a_soft_core_takes_atoms_that_coincide(box):
    x = torch.tensor(forces.coordinates())
    x[3] = x[9]
    native, generic = (convert(FORCES["pairs"](), each) for each in (True, False))
    assert_close(derivatives(native, x, box), derivatives(generic, x, box))


def test_ways_of_calling(make, x, box):
    term = only_term(convert(make()))
    energy, force = term.energy_and_forces(x, box)
    assert_close(torch.func.grad(term)(x, box), -force)
    slope = torch.func.jvp(lambda y: term(y, box), (x,), (x.sin(),))[1]
    assert_close(slope, -(force * x.sin()).sum())
    with torch.inference_mode():
        assert_close(term.energy_and_forces(x.clone(), box.clone()), (energy, force))
    assert term.energy_and_forces(x[None][:0], box)[1].shape == (0, ATOMS, 3)
    with pytest.raises(ValueError, match="coords must"):
        term(x[:3], box)


@pytest.mark.parametrize("name", ["pairs", "compound"])
def test_torch_compile(name, x, box):
    term = only_term(convert(FORCES[name]()))
    term.long_range_correction = False
    compiled = torch.compile(term.energy_and_forces, fullgraph=True, backend="eager")
    assert_close(compiled(x, box), term.energy_and_forces(x, box))


@pytest.mark.torchscript
def test_a_script_needs_no_kernel(x, box):
    term, file = only_term(convert(forces.measures(True))), io.BytesIO()
    torch.jit.save(torch.jit.script(term), file)
    script = torch.jit.load(io.BytesIO(file.getvalue()))
    assert "extension_" not in str(script.inlined_graph)
    with torch.jit.optimized_execution(False):
        assert_close(script.energy_and_forces(x, box), term.energy_and_forces(x, box))


def test_copies_and_files(make, x, box, tmp_path, monkeypatch):
    model = convert(make())
    expected, pickled = model.energy_and_forces(x, box), pickle.dumps(model)
    torchff.save_model(model, tmp_path / "native")
    loaded = torchff.load_model(tmp_path / "native")
    assert not only_term(loaded).is_compiled
    torchff.compile_expressions(loaded)
    for twin in (loaded, copy.deepcopy(model), pickle.loads(pickled)):
        assert only_term(twin).is_compiled
        assert_close(twin.energy_and_forces(x, box), expected)

    assert b"TORCHFF_INLINE" not in pickled
    monkeypatch.setattr(toolchain, "has_compiler", lambda: False)
    monkeypatch.setattr(kernel, "_operator", kernel._operator.__wrapped__)
    with pytest.warns(UserWarning, match=r"pickled .* no C\+\+ compiler"):
        twin = pickle.loads(pickled)
    assert not only_term(twin).is_compiled
    assert_close(twin.energy_and_forces(x, box), expected)


def test_concatenation(make, x, box):
    models = [convert(make(), False), convert(make())]
    joined, batch = torchff.concatenate(models)
    assert only_term(joined).is_compiled
    frames, boxes = torch.stack([x, x.flip(0)]), torch.stack([box, 1.1 * box])
    energy, force, stress = joined.energy_forces_and_stress(
        frames.flatten(0, 1), boxes, batch=batch
    )
    expected = models[0].energy_forces_and_stress(frames, boxes)
    assert_close((energy, force.view_as(frames), stress), expected)


def test_dynamics(make, x, box):
    ends = []
    for compiled in (True, False):
        integrator = torchff.VelocityVerlet(0.001)
        simulation = torchff.Simulation(convert(make(), compiled), x, box, integrator, seed=1)
        simulation.step(10)
        ends.append(simulation.coords)
    assert_close(*ends)
    assert (ends[0] - x).abs().max() > 1e-5


def test_load_and_the_command_line(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    system, coords = system_of(forces.bond()), forces.coordinates()
    context = mm.Context(system, mm.VerletIntegrator(0.001), mm.Platform.getPlatform("Reference"))
    context.setPositions(coords)
    for name, value in (("system", system), ("state", context.getState(positions=True))):
        (tmp_path / f"{name}.xml").write_text(mm.XmlSerializer.serialize(value))
    loaded = torchff.load("system.xml", "state.xml", compile_expressions=True)
    assert only_term(loaded.model).is_compiled

    files = ["system.xml", "state.xml", "--compile-expressions"]
    assert main(["energy", *files, "--explain", "--json"]) == 0
    report = json.loads(capfd.readouterr().out)
    assert [row["path"] for row in report["routes"]] == ["compiled"]
    assert report["total"] == pytest.approx(answers(system, coords)[0], rel=1e-5)

    assert main(["run", *files, "--time", "2steps", "--no-minimize", "--output", "run"]) == 0
    # A run's file holds no kernel, so a resumed run must compile again.
    monkeypatch.setattr(torchff.CustomBond, "_energy", None)
    assert main(["run", "--resume", "run", "--time", "4steps"]) == 0
