"""What every term promises, for the options of `Nonbonded` and the terms beside it."""

import numpy as np
import pytest
import torch
from torch.func import functional_call

import torchff
from torchff import PME, Exceptions, Nonbonded, ScaledPairs
from torchff.md.stand_ins import fixed_meshes
from torchff.terms.electrostatics import Ewald
from torchff.terms.inverse_powers import LennardJones1264
from torchff.terms.listed_pairs import ListedPairs
from torchff.terms.nonbonded_offsets import OffsetNonbonded, ParameterOffsets

ATOMS = 32
EXCLUSIONS = [[i + a, i + b] for i in range(0, ATOMS, 4) for a, b in ((0, 1), (1, 2), (2, 3))]
ENDS = [[i, i + 3] for i in range(0, ATOMS, 4)]
CUT = {"cutoff": 0.9, "exclusions": EXCLUSIONS, "dtype": torch.float64}
TAIL = {"switch_distance": 0.7, "dispersion_correction": True}
LJPME = {"dispersion_pme": PME(2.8, (8, 9, 8), order=4)}


def nonbonded(cls=Nonbonded, **changes):
    values = np.random.default_rng(1).uniform([-0.5, 0.15, 0.2], [0.5, 0.2, 0.8], (ATOMS, 3)).T
    given = dict(zip(("charges", "sigma", "epsilon"), values, strict=True)) | {
        "electrostatics": PME(3.0, (10, 10, 12)),
        "scaled_pairs": ScaledPairs(ENDS[2:]),
        "exceptions": Exceptions(ENDS[:2], [0.1, -0.2], 0.25, 0.3),
    }
    return cls(**CUT | given | changes)


def with_offsets(**changes):
    given = {
        "globals": {"a": 0.3, "b": 0.6},
        "atom_offsets": ParameterOffsets(["a", "b", "b"], [8, 8, 1], [0.1, 0.3, -0.2], 0.01, 0.1),
        "exception_offsets": ParameterOffsets(["b"], [1], 0.1, 0.02, 0.2),
    }
    return nonbonded(OffsetNonbonded, **TAIL | given | changes)


def inverse_powers():
    tables = (size * np.array([[1.0, 1.1], [1.1, 1.4]]) for size in (1e-8, 1e-4, 1e-2))
    return LennardJones1264(np.arange(ATOMS) % 3 % 2, *tables, **CUT | TAIL)


VARIANTS = {
    "geometric": lambda: nonbonded(combining_rule="geometric", **TAIL),
    "ljpme": lambda: nonbonded(**LJPME),
    "geometric-ljpme": lambda: nonbonded(combining_rule="geometric", **LJPME),
    "ewald": lambda: nonbonded(electrostatics=Ewald(3.0, (2, 1, 2))),
    "reciprocal": lambda: nonbonded(direct_space=False, **LJPME),
    "offsets": with_offsets,
    "12-6-4": inverse_powers,
    "listed": lambda: ListedPairs(ENDS, 0.25, np.linspace(0, 1, 8), 0.1),
}


@pytest.fixture(params=VARIANTS)
def term(request):
    return VARIANTS[request.param]()


def test_frames_and_their_shares(term, coords, box, assert_same):
    model = torchff.Model({"term": term})
    frames, boxes = torch.stack([coords, 1.02 * coords]), torch.stack([box, 1.02 * box])
    energies = model(frames, boxes)
    assert_same(energies[1], model(frames[1], boxes[1]))
    assert_same(model.atom_energies(frames, boxes).sum(1), energies)
    rows = model.interaction_energies(frames, boxes).values()
    assert_same(sum(each.energies[each.systems == 1].sum() for each in rows), energies[1])


def test_second_derivatives_along_a_direction(term, coords, box):
    names, values = zip(*term.named_parameters(), strict=True)
    values, rng = [coords, box, *(each.detach() for each in values)], np.random.default_rng(2)
    steps = [each * torch.tensor(rng.uniform(-1, 1, each.shape)) for each in values]

    def energy(t):
        coords, box, *rest = (each + t * step for each, step in zip(values, steps, strict=True))
        return functional_call(term, dict(zip(names, rest, strict=True)), (coords, box))

    t = coords.new_zeros(())
    slope = torch.func.grad(energy)
    for function, derivative in ((energy, slope), (slope, torch.func.grad(slope))):
        expected = (function(t + 1e-7) - function(t - 1e-7)) / 2e-7
        torch.testing.assert_close(derivative(t), expected, rtol=1e-6, atol=0)


@pytest.mark.torchscript
@pytest.mark.large
def test_scripts(term, coords, box, assert_same):
    expected = term.energy_and_forces(coords, box)
    assert_same(torch.jit.script(term).energy_and_forces(coords, box), expected)


@pytest.mark.large
def test_one_full_graph(coords, box, assert_same):
    terms = {name: VARIANTS[name]() for name in ("geometric-ljpme", "ewald", "offsets", "12-6-4")}
    model = torchff.Model(terms | {"listed": VARIANTS["listed"]()})
    torch.compiler.reset()
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    assert_same(compiled(coords, box), model(coords, box))


def test_saving(term, coords, box, tmp_path, assert_same):
    with torch.no_grad():
        for each in term.parameters():
            each *= 1.01
    torchff.save_model(torchff.Model({"term": term}), tmp_path / "model.safetensors")
    loaded = torchff.load_model(tmp_path / "model.safetensors", device=coords.device)
    assert_same(loaded.energy_and_forces(coords, box), term.energy_and_forces(coords, box))


@pytest.mark.large
def test_dynamics_has_the_same_forces(term, coords, box, assert_same):
    model = torchff.Model({"term": term}, masses=np.full(ATOMS, 12.0), dtype=torch.float64)
    integrator = torchff.LangevinMiddle(temperature=300.0, friction=1.0, timestep=1e-4)
    simulation = torchff.Simulation(model, coords, box, integrator, seed=1)
    simulation.step(2)
    assert_same(simulation.forces, model.energy_and_forces(simulation.coords, box)[1])


@pytest.mark.parametrize("options", [TAIL, LJPME], ids=["tail", "ljpme"])
def test_zero_sigma_or_epsilon_gives_no_nan(coords, box, options):
    sigma, epsilon = np.tile([[0, 0.2, 0, 0.2], [0.5, 0, 0, 0.5]], 8)
    term = nonbonded(sigma=sigma, epsilon=epsilon, combining_rule="geometric", **options)
    energy, forces = term.energy_and_forces(coords, box, create_graph=True)
    (energy + forces.square().sum()).backward()
    assert all(each.grad.isfinite().all() for each in term.parameters())
    assert (term.sigma.grad != 0).tolist() == (term.epsilon.grad != 0).tolist() == [0, 0, 0, 1] * 8


def test_ljpme_is_the_sum_over_all_images(box):
    """Under the geometric rule the mesh is exact, and the shift vanishes with a sharp splitting."""
    coords = torch.tensor([[0.0, 0.0, 0.0], [0.5, 0.1, 0.2]], dtype=torch.float64)
    term = Nonbonded(
        np.zeros(2), [0.2, 0.4], [0.5, 0.3], cutoff=1.6, electrostatics=Ewald(3.0, (0, 0, 0)),
        dispersion_pme=PME(2.5, (24, 24, 24), order=8), combining_rule="geometric",
    )  # fmt: skip
    steps = np.array(list(np.ndindex(41, 41, 41))) - 20
    images, sigma, epsilon = steps @ box.cpu().numpy(), np.array([0.2, 0.4]), np.array([0.5, 0.3])
    reach, volume, expected = 20.0, abs(float(box.det())), 0.0
    for i, j in np.ndindex(2, 2):
        r = np.linalg.norm(images + (coords[j] - coords[i]).cpu().numpy(), axis=1)
        sixth, strength = (sigma[i] * sigma[j]) ** 3, 2 * np.sqrt(epsilon[i] * epsilon[j])
        ratio = sixth / r[(r > 0) & (r < reach)] ** 6
        expected += strength * (
            (ratio**2 - ratio).sum() - 4 * np.pi * sixth / volume / 3 / reach**3
        )
    assert term(coords, box).item() == pytest.approx(expected, rel=1e-6)


def test_both_meshes_follow_the_box_and_can_be_fixed(box):
    meshes = {
        "electrostatics": PME.from_tolerance(box, 0.9, ATOMS),
        "dispersion_pme": PME.for_dispersion(box, 0.9),
    }
    term = nonbonded(**meshes)
    fixed, grown = fixed_meshes(term, box), fixed_meshes(term, 1.5 * box)
    assert fixed == fixed_meshes(term, 1.01 * box)
    for name, mesh in meshes.items():
        assert (fixed[name].mesh, fixed[name].spacing) == (mesh.mesh, None)
        assert grown[name].mesh[0] > 1.2 * mesh.mesh[0]
    assert fixed_meshes(nonbonded(electrostatics=None), box) == {}


def test_each_frame_may_have_its_own_global_parameter(coords, box, assert_same):
    term, values = with_offsets(), coords.new_tensor([0.1, 0.5, 0.9])

    def energy(value, coords):
        return functional_call(term, {"globals.values.1": value}, (coords, box))

    expected = torch.stack([energy(value, coords) for value in values])
    assert len(expected.unique()) == 3
    assert_same(energy(values, coords.expand(3, -1, -1)), expected)


TABLES = {"atom_types": [0] * ATOMS, "sigma": [[0.2]], "epsilon": [[0.3]]}


@pytest.mark.parametrize(
    ("make", "changes", "message"),
    [
        (nonbonded, {"combining_rule": "mean"}, "combining_rule must be one of"),
        (nonbonded, {"combining_rule": "geometric", "sigma": -0.1}, "sigma must be zero or pos"),
        (nonbonded, {"combining_rule": "geometric"} | TABLES, "combining_rule must be left out"),
        (nonbonded, LJPME | TABLES, "atom_types must be left out"),
        (nonbonded, LJPME | {"switch_distance": 0.7}, "switch_distance must be left out"),
        (nonbonded, LJPME | {"dispersion_correction": True}, "dispersion_correction must be left"),
        (nonbonded, LJPME | {"electrostatics": None}, "a PME or an Ewald when dispersion_pme"),
        (nonbonded, {"direct_space": False, "electrostatics": None}, "when direct_space is false"),
        (with_offsets, TABLES, "atom_types must be None"),
        (with_offsets, {"globals": {}}, "globals must hold at least one"),
        (with_offsets, {"globals": {"a": 1.0}}, r"atom_offsets.names must be among \['a'\]"),
        (with_offsets, {"exception_offsets": ParameterOffsets(["a"], [2])}, "0 to 1, got 2"),
        (Ewald, {"alpha": 3.0, "waves": (1, -1, 1)}, "waves must be three integers"),
        (Ewald.from_tolerance, {"box": np.zeros((3, 3)), "cutoff": 1.0}, "independent"),
    ],
)
def test_bad_options(make, changes, message):
    with pytest.raises(ValueError, match=message):
        make(**changes)
