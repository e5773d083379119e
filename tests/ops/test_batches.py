"""One call on a batch gives what a call on each of its systems does."""

import pytest
import torch
from ops.batches import concatenated, frames
from ops.cases import CASE, CUTOFF, each_case
from ops.compare import TOLERANCE, assert_near, evaluate, real_names
from ops.systems import index, make_system, real

from torchff import ops
from torchff.testing._batches import assert_same_as_loop, energy_loss, system_weights

FORMS = {
    "frames": lambda case: frames(case),
    "frames with their own parameters": lambda case: frames(case, shared=False),
    "concatenated": lambda case: concatenated(case),
    "concatenated with their own tables": lambda case: concatenated(case, shared=False),
}
SAMPLES = ["periodic_torsion", "nonbonded_from_atom_pairs-table", "nonbonded_from_clusters-table"]
SAMPLES += [
    "nonbonded_from_clusters-ewald",
    "pme",
    "ewald",
    "cmap",
    "lennard_jones_tail",
    "lennard_jones_tail-table",
]
each_sample = each_case(lambda case: str(case) in SAMPLES)
each_form = pytest.mark.parametrize("form", FORMS)
each_kind = pytest.mark.parametrize("make", [frames, concatenated])


def force_loss(operator, weights):
    """Each system's gradient for the first argument counts with the square of its weight."""

    def loss(**given):
        energy = energy_loss(operator, weights)(**given)
        first = given[operator.default._schema.arguments[0].name]
        return energy + torch.autograd.grad(energy, first, create_graph=True)[0].square().sum()

    return loss


def check(case, batch, loss=energy_loss, tolerance=1e-10):
    assert_same_as_loop(case.operator, batch, tolerance, loss)


@each_case()
@each_form
def test_weighted_energies_and_their_gradients(case, form):
    check(case, FORMS[form](case))


@each_case()
@each_kind
def test_a_force_loss(case, make):
    check(case, make(case), force_loss)


@each_sample
@each_kind
def test_float32(case, make):
    check(case, make(case, dtype=torch.float32), tolerance=4 * TOLERANCE[torch.float32])


@each_case(lambda case: str(case) in SAMPLES and not case.needs_box)
def test_without_a_box(case):
    check(case, frames(case, cell="open"))
    check(case, concatenated(case, cells=["open"] * 3))


@each_sample
@pytest.mark.parametrize("count", [1, pytest.param(150, marks=pytest.mark.large)])
def test_one_frame_and_many(case, count):
    batch = frames(case, count=min(count, 5), shared=False)
    order = torch.arange(count) % 5
    single = batch.singles[0]
    picked = {
        name: value[order]
        for name, value in batch.arguments.items()
        if torch.is_tensor(value) and value.dim() > single[name].dim()
    }
    batch.arguments |= picked
    if case.on_clusters:
        exclusions = make_system().exclusions
        batch.arguments["clusters"] = ops.cluster_list(
            picked["coords"], picked["box"], CUTOFF, exclusions=exclusions
        )
    batch.singles = [batch.singles[s] for s in order.tolist()]
    check(case, batch)


@each_sample
def test_no_frames(case):
    arguments = frames(case, count=0).arguments
    assert case.operator(**arguments).shape == (0,)
    for name, gradient in evaluate(energy_loss(case.operator, 1.0), arguments).items():
        assert not gradient.any(), name


@each_sample
def test_empty_systems_among_others(case):
    """There are more systems than a GPU's block has threads."""
    arguments = concatenated(case).arguments
    if case is CASE["pme"]:
        arguments["mesh"] = [5, 6, 5]
    if case is CASE["ewald"]:
        arguments["waves"] = [1, 0, 1]
    expected = torch.zeros(131, dtype=torch.float64)
    expected[[1, 2, 129]] = case.operator(**arguments)
    arguments["offsets"] = arguments["offsets"][[0, 0, 1, *[2] * 127, 3, 3]]
    arguments["box"] = arguments["box"][[0, 0, 1, *[0] * 126, 2, 0]]
    if case.on_clusters:
        starts = (0, 64, 91)
        cells = zip(("triclinic", "orthorhombic", "unreduced"), (4, 3, 5), starts, strict=True)
        exclusions = torch.cat(
            [make_system(c, side).exclusions + first for c, side, first in cells]
        )
        geometry = {name: arguments[name] for name in ("coords", "box", "cutoff", "offsets")}
        arguments["clusters"] = ops.cluster_list(**geometry, exclusions=exclusions)
    assert_near(case.operator(**arguments), expected, 1e-11)


@each_sample
@each_kind
def test_forward_mode_and_third_derivatives(case, make):
    batch = make(case)
    weights = real(system_weights(3))

    def derivatives(arguments, weights):
        def energy(step):
            moved = {n: arguments[n] + step * arguments[n].sin() for n in real_names(arguments)}
            return case.operator(**arguments | moved)

        step = real(0.0).requires_grad_()
        value = (weights * energy(step)).sum()
        for _ in range(3):
            (value,) = torch.autograd.grad(value, step, create_graph=True)
        return torch.func.jacfwd(energy)(real(0.0)), value.detach()

    slopes, thirds = zip(*map(derivatives, batch.singles, weights), strict=True)
    slope, third = derivatives(batch.arguments, weights)
    assert_near(slope, torch.stack(slopes), 1e-10)
    assert_near(third, sum(thirds), 1e-8)


@each_sample
def test_the_twin_sums_the_gradients_of_what_frames_share(case):
    batch = frames(case)
    names = sorted(batch.join, key=case.schema_names.index)
    wanted = sum(1 << case.schema_names.index(name) for name in names)
    parts = [case.twin(wanted, **each) for each in batch.singles]
    for place, found in enumerate(case.twin(wanted, **batch.arguments)[1:]):
        assert_near(found, batch.join[names[place]]([part[1 + place] for part in parts]), 1e-11)


@each_case(lambda case: case.forces)
@each_kind
def test_forces_in_place(case, make):
    arguments = make(case).arguments
    forces = torch.ones_like(arguments["coords"])
    given = {name: value for name, value in arguments.items() if name != "do_shift"}
    getattr(torch.ops.torchff, case.forces)(**given, forces=forces)
    assert_near(forces, 1 - case.twin(1, **arguments)[1], 1e-12)


def test_measures():
    batch = frames(CASE["harmonic_torsion"])
    coords, rows, box = (batch.arguments[name] for name in ("coords", "torsions", "box"))
    coords, box = coords.requires_grad_(), box.clone().requires_grad_()
    found = ops.torsions(coords, rows, box)
    expected = torch.stack([ops.torsions(frame, rows, box) for frame in coords])
    assert_near(found, expected, 1e-12)
    losses = ((each**3).sum() for each in (found, expected))
    for pair in zip(*(torch.autograd.grad(loss, (coords, box)) for loss in losses), strict=True):
        assert_near(*pair, 1e-11)


@each_case(lambda case: str(case) in SAMPLES and "coords" in case.schema_names)
@pytest.mark.parametrize("form", ["single", "frames", "concatenated"])
def test_vmap_over_coordinates(case, form):
    arguments = case.arguments() if form == "single" else FORMS[form](case).arguments
    names = real_names(arguments)

    def loss(*values):
        given = arguments | dict(zip(names, values, strict=True))
        if case.on_clusters:
            geometry = {name: given.get(name) for name in ("coords", "box", "cutoff", "offsets")}
            given["clusters"] = ops.cluster_list(**geometry)
        return case.operator(**given).square().sum()

    def force_loss(*values):
        return torch.func.grad(loss)(*values).square().sum()

    function = torch.func.grad(force_loss, tuple(range(len(names))))
    coords, *rest = (arguments[name] for name in names)
    slices = torch.stack([coords, coords + 0.01 * coords.sin()], 1)
    found = torch.func.vmap(function, (1, *[None] * len(rest)))(slices, *rest)
    for s, own in enumerate(slices.unbind(1)):
        for name, gradient, expected in zip(names, found, function(own, *rest), strict=True):
            assert_near(gradient[s], expected, 1e-10, name)


def test_a_list_is_rebuilt_when_one_system_outgrows_it(refuses_value):
    case = CASE["slater_from_clusters"]
    arguments = frames(case).arguments
    arguments["coords"][2, 5] += 0.3
    with refuses_value("outdated list"):
        case.operator(**arguments)
    search = {"box": arguments["box"], "cutoff": CUTOFF, "exclusions": make_system().exclusions}
    fresh = ops.cluster_list(arguments["coords"], **search, previous=arguments["clusters"])
    last = {"coords": arguments["coords"][2]}
    expected = case.operator(**arguments | last | {"clusters": ops.cluster_list(**last, **search)})
    assert_near(case.operator(**arguments | {"clusters": fresh})[2], expected, 1e-12)


def test_a_list_serves_only_its_own_systems(refuses_value):
    case = CASE["slater_from_clusters"]
    arguments = concatenated(case).arguments
    with refuses_value("outdated list"):
        case.operator(**arguments | {"offsets": arguments["offsets"] + index([0, 1, 0, 0])})


@each_sample
@pytest.mark.parametrize("offsets", [[1, 64, 91, 216], [0, 91, 64, 216], [0, -9, 2**40, 215]])
def test_bad_offsets(case, offsets, refuses_value):
    arguments = concatenated(case).arguments
    with refuses_value("offsets must rise from 0 to 216"):
        case.operator(**arguments | {"offsets": index(offsets)})


def test_rows_must_stay_in_one_system(refuses_value):
    arguments = concatenated(CASE["harmonic_bond"]).arguments
    arguments["pairs"][2] = index([63, 64])
    with refuses_value("pairs must join atoms of one system, got atoms 63 and 64 in row 2"):
        ops.harmonic_bond_energy(**arguments)
    with refuses_value("exclusions must join atoms of one system, got atoms 63 and 64 in row 2"):
        ops.cluster_list(
            arguments["coords"], None, 1.0, 0.0, arguments["pairs"], offsets=arguments["offsets"]
        )


def test_errors_name_the_frame_and_both_shapes(refuses_value):
    arguments = frames(CASE["harmonic_bond"]).arguments
    with pytest.raises(ValueError, match=r"k must have shape \(21,\) or \(3, 21\), got \(2, 21\)"):
        ops.harmonic_bond_energy(**arguments | {"k": arguments["k"].expand(2, -1)})
    with refuses_value("pairs must hold indices from 0 to 63, got 64"):
        ops.harmonic_bond_energy(**arguments | {"pairs": arguments["pairs"].clamp(min=64)})
    arguments["coords"][1, 7, 2] = torch.nan
    with refuses_value("got nan for atom 7 of frame 1"):
        ops.harmonic_bond_energy(**arguments)


def test_offsets_from_a_batch_index(refuses_value):
    assert ops.batch_offsets(index([0, 0, 2, 2, 2, 3]), 5).tolist() == [0, 2, 2, 5, 6, 6]
    coords = torch.rand(3, 3)
    for batch in ([0, 1, 0], [0, 1, 2], [-1, 0, 1]):
        with refuses_value("batch"):
            ops.cluster_list(coords, None, 1.0, offsets=ops.batch_offsets(index(batch), 2))
