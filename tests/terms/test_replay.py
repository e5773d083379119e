"""A model that is called often repeats its operators' calls. Nothing else may show that it does."""

import copy
import gc
import io
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils import parametrize
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import torchff
from torchff import terms
from torchff.ops.programs import Goal, ProgramWriter, program_runner
from torchff.terms import replay

ATOMS = 27
CHAIN = torch.arange(ATOMS, device="cpu")


@pytest.fixture(autouse=True)
def runs(backend, monkeypatch):
    """Whether each run of a replay gave results."""
    if backend != "cpu":
        pytest.skip("only the CPU replays")
    found, run = [], replay._Replay.run

    def counted(*arguments):
        results = run(*arguments)
        found.append(results is not None)
        return results

    monkeypatch.setattr(replay._Replay, "run", counted)
    monkeypatch.setattr(replay, "CALLS_BEFORE_RECORDING", 2)
    return found


def positions(seed=0, dtype=torch.float32):
    grid = torch.cartesian_prod(*[torch.arange(3.0)] * 3) * 0.5
    noise = torch.rand(ATOMS, 3, generator=torch.Generator().manual_seed(seed))
    return (grid + 0.2 * noise).to(dtype)


def make(periodic=False, dtype=torch.float32):
    box = 1.6 * torch.eye(3, dtype=dtype) if periodic else None
    options = {}
    if periodic:
        mesh = torchff.PME.from_tolerance(box, 0.7, ATOMS)
        options = {"cutoff": 0.7, "electrostatics": mesh, "dispersion_correction": True}
    nonbonded = terms.Nonbonded(
        torch.linspace(-0.5, 0.5, ATOMS), torch.linspace(0.2, 0.3, ATOMS), 0.4,
        exclusions=CHAIN.unfold(0, 2, 1),
        scaled_pairs=terms.ScaledPairs(CHAIN.unfold(0, 4, 1)[:, ::3], 0.8, 0.5), **options,
    )  # fmt: skip
    parts = {
        "bond": terms.HarmonicBond(CHAIN.unfold(0, 2, 1), 0.4, 300.0),
        "angle": terms.HarmonicAngle(CHAIN.unfold(0, 3, 1), 2.0, 40.0),
        "nonbonded": nonbonded,
        "torsion": terms.PeriodicTorsion(CHAIN.unfold(0, 4, 1), 2.0, 3, 0.5),
    }
    return torchff.Model(parts, masses=torch.ones(ATOMS), dtype=dtype), box


def warm(periodic=False, dtype=torch.float32):
    model, box = make(periodic, dtype)
    for _ in range(2):
        model.energy_and_forces(positions(dtype=dtype), box)
    return model, box


def outcome(model, *arguments, **options):
    """With `create_graph`, a model calls its terms as usual. They share the neighbor list."""
    try:
        return [each.tolist() for each in model.energy_and_forces(*arguments, **options)]
    except (ValueError, TypeError, RuntimeError) as error:
        return type(error), str(error)


def assert_as_usual(model, coords, box):
    """Through the calls that record anew, too."""
    found = [outcome(model, coords, box) for _ in range(4)]
    assert found == [outcome(model, coords, box, create_graph=True)] * 4
    return found[0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("periodic", [False, True])
def test_same_bits_as_the_terms(periodic, dtype, runs):
    model, box = warm(periodic, dtype)
    for seed in range(3):  # far enough apart for new lists
        coords = positions(seed, dtype).roll(seed, 0).requires_grad_()
        energy, forces = model.energy_and_forces(coords, box)
        assert not energy.requires_grad
        assert not forces.requires_grad
        with torch.no_grad():
            alone = model(coords, box)
        expected = model.energy_and_forces(coords, box, create_graph=True)
        torch.testing.assert_close((energy, forces), expected, rtol=0, atol=0)
        assert torch.equal(alone, model(coords, box))
    assert runs == [True] * 6


def test_frames_and_strided_coordinates(runs):
    model, _ = make()
    assert_as_usual(model, torch.stack([positions(0), positions(1)]), None)
    assert_as_usual(model, positions().T.contiguous().T, None)
    assert runs == [True] * 4


def test_the_mesh_follows_the_box(runs):
    model, box = warm(periodic=True)
    for scale in (1.01, 2.0, 1.0):
        assert_as_usual(model, scale * positions(), scale * box)
    assert runs == [True] * 8


class Doubled(nn.Module):
    def forward(self, values):
        return 2 * values


class Stiffer(terms.HarmonicBond):
    def evaluate(self, coords, box, gradient, offsets=None):
        return [2 * each for each in super().evaluate(coords, box, gradient, offsets)]


def assign(path, value):
    def change(model):
        owner, _, name = path.rpartition(".")
        setattr(
            model.terms[owner] if owner else model, name, value(model) if callable(value) else value
        )

    return change


def load(model, **options):
    state = {name: 2 * x if x.is_floating_point() else x for name, x in model.state_dict().items()}
    model.load_state_dict(state, **options)


def swap(model):
    own = model.terms.bond._parameters
    own["k"], own["b0"] = own["b0"], own["k"]


def data(path, value):
    def change(model):
        owner, _, name = path.rpartition(".")
        tensor = getattr(model.terms[owner] if owner else model, name)
        tensor.data = value(tensor.data)

    return change


def add_exception(model):
    term = model.terms.nonbonded
    term.exception_pairs.data = torch.tensor([[0, 1]])
    for each in (term.exception_charge_products, term.exception_sigma, term.exception_epsilon):
        each.data = torch.tensor([0.3])


def fixed_results(coords, *_):
    return [coords.new_ones((), dtype=torch.float64), torch.ones_like(coords)]


CHANGES = {
    "in place": lambda model: model.terms.bond.k.data.mul_(2),
    "data": data("bond.k", lambda k: 2 * k),
    "data of another dtype": data("angle.k", torch.Tensor.double),
    "bad index": lambda model: model.terms.bond.atoms.add_(ATOMS),
    "fewer exclusions": data("nonbonded.exclusions", lambda pairs: pairs[:5]),
    "a first exception": add_exception,
    "fewer masses": data("masses", lambda masses: masses[1:]),
    "other masses": assign("masses", torch.ones(3, device="cpu")),
    "replaced": assign("bond.k", lambda model: nn.Parameter(2 * model.terms.bond.k)),
    "exchanged": swap,
    "swapped contents": lambda model: torch.utils.swap_tensors(*model.terms.bond.parameters()),
    "number": assign("nonbonded.coulomb_scale", 0.1),
    "cutoff": assign("nonbonded.cutoff", 0.6),
    "text": assign("nonbonded.combining_rule", "geometric"),
    "periodic": assign("angle.periodic", True),
    "term's method": assign("bond.evaluate", lambda _: fixed_results),
    "model's method": assign("evaluate", lambda _: fixed_results),
    "class": assign("bond.__class__", lambda _: Stiffer),
    "term removed": lambda model: model.terms.pop("angle"),
    "term added": lambda model: model.terms.update({"more": copy.deepcopy(model.terms.bond)}),
    "term replaced": lambda model: model.terms.update({"bond": Stiffer([[0, 1]], 0.1, 5.0)}),
    "all replaced": assign("terms", lambda model: nn.ModuleDict({"bond": model.terms.bond})),
    "converted": lambda model: model.double(),
    "term converted": lambda model: model.terms.torsion.double(),
    "loaded": load,
    "assigned": lambda model: load(model, assign=True),
    "parametrized": lambda model: parametrize.register_parametrization(
        model.terms.angle, "k", Doubled()
    ),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_changes_are_noticed(change, runs):
    model, _ = warm()
    before = outcome(model, positions())
    assert runs == [True]
    change(model)
    assert assert_as_usual(model, positions(), None) != before


def test_terms_after_the_replayed_ones(runs):
    """Tables are made symmetric in each call, so this term is no bare sum of operators."""
    table = torch.full((1, 1), 0.3)
    typed = terms.Buffered147(torch.zeros(ATOMS, dtype=torch.int64), table, table)
    model = make()[0].with_terms({"typed": typed, "last": terms.HarmonicBond([[0, 9]], 0.1, 5.0)})
    before = assert_as_usual(model, positions(), None)
    typed.epsilon.data *= 2
    assert assert_as_usual(model, positions(), None) != before
    assert runs == [True] * 6


@pytest.mark.parametrize(
    "spoil",
    [
        lambda coords, box: (coords[1:], box),
        lambda coords, box: (coords.double(), box),
        lambda coords, box: (coords.numpy(), box),
        lambda coords, box: (coords * torch.nan, box),
        lambda coords, box: (coords, None),
        lambda coords, box: (coords, 0 * box),
        lambda coords, box: (coords, box * torch.nan),
        lambda coords, box: (coords, box[:2]),
        lambda coords, box: (coords, box.to("meta")),
    ],
)
def test_same_errors(spoil):
    model, box = warm(periodic=True)
    arguments = spoil(positions(), box)
    error = outcome(model, *arguments)
    assert error[0] in (ValueError, TypeError)
    assert error == outcome(make(periodic=True)[0], *arguments)


class PassingFunctions(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


class PassingOperators(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    "context",
    [
        PassingFunctions,
        PassingOperators,
        forward_ad.dual_level,
        torch.autograd.profiler.profile,
        lambda: torch.autocast("cpu"),
    ],
)
def test_stands_aside_in_modes(context, runs):
    (model, _), coords = warm(), positions()
    with context():
        found = outcome(model, coords)
    assert runs == []
    assert found == outcome(model, coords)


class Marked(torch.Tensor):
    pass


def test_stands_aside_for_transforms_and_subclasses(runs):
    (model, _), coords = warm(), positions()
    slope = torch.func.grad(lambda x: model.energy_and_forces(x)[0])(coords)
    assert type(model.energy_and_forces(coords.as_subclass(Marked))[1]) is Marked
    compiled = torch.compile(model.energy_and_forces, backend="eager", fullgraph=True)(coords)
    assert runs == []
    forces = model.energy_and_forces(coords)[1]
    torch.testing.assert_close([-slope, compiled[1]], [forces, forces])


@pytest.mark.torchscript
def test_a_script_has_the_terms(runs):
    (model, _), coords = warm(), positions()
    found = torch.jit.script(model).energy_and_forces(coords)
    assert runs == []
    torch.testing.assert_close(found, model.energy_and_forces(coords))


def test_a_list_from_inference_mode_serves_backward(runs):
    model, box = warm(periodic=True)
    coords = positions(1).flip(0)
    with torch.inference_mode():
        forces = model.energy_and_forces(coords, box)[1]
    assert runs == [True]
    (gradient,) = torch.autograd.grad(model(coords.requires_grad_(), box), coords)
    torch.testing.assert_close(-gradient, forces)


def test_threads_share_a_model(runs):
    model, box = warm(periodic=True, dtype=torch.float64)
    frames = [positions(seed, torch.float64).roll(seed, 0) for seed in range(4)]
    expected = [model.energy_and_forces(each, box, create_graph=True) for each in frames]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda each: model.energy_and_forces(each, box), frames * 10))
    torch.testing.assert_close(found, expected * 10)
    assert any(runs)


def test_is_not_copied_and_keeps_no_model_alive(runs):
    model, _ = warm()
    saved = io.BytesIO()
    torch.save(model, saved)
    assert b"eplay" not in saved.getvalue()
    for twin in (copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        twin.energy_and_forces(positions())
    assert runs == []
    del twin
    gc.disable()
    try:
        alive = [weakref.ref(each) for each in (model, model.terms.bond.k)]
        del model
        assert [each() for each in alive] == [None, None]
    finally:
        gc.enable()


def test_a_damaged_program_is_refused():
    bond, coords = make()[0].terms.bond, positions()
    writer = ProgramWriter([coords])
    writer.add_term([("compute_harmonic_bond_energy", 1, [coords, bond.atoms, bond.b0, bond.k])])
    run, words = program_runner(), writer.words()
    assert torch.equal(run(words, writer.tensors, Goal.FORCES)[0], bond(coords))
    for place in range(len(words)):
        with pytest.raises(ValueError, match="program must"):
            run(words[:place], writer.tensors, Goal.FORCES)
    for place in range(2, len(words) - 2):
        for value in (-1, 2**62):
            with pytest.raises(ValueError, match="program must"):
                run(words.index_fill(0, torch.tensor(place), value), writer.tensors, Goal.FORCES)


def test_steps_have_the_same_bits_with_a_program_and_without():
    def steps():
        model, box = make(periodic=True)
        integrator = torchff.LangevinMiddle(temperature=300.0, friction=1.0, timestep=0.002)
        simulation = torchff.Simulation(model, positions(), box, integrator, seed=1)
        simulation.step(30)
        assert simulation._forces._slow._adders._program
        return simulation.coords

    with PassingFunctions():
        one_by_one = steps()
    assert torch.equal(steps(), one_by_one)
