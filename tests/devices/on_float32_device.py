"""Every operator on a device without kernels. test_other_devices.py runs this file."""

import pytest
import torch
from devices.float32_device import DEVICE
from ops.cases import CASE, each_case
from ops.compare import real_names
from sample_terms import sample_arguments, sample_box, sample_coords
from torch.utils._pytree import tree_leaves, tree_map_only

import torchff
import torchff.ml
from torchff import ops, reference

native = torch.ops.torchff


def moved(values):
    return tree_map_only(torch.Tensor, lambda each: each.to(DEVICE), values)


def assert_close(found, expected, tolerance=2e-4):
    for own, other in zip(tree_leaves(found), tree_leaves(expected), strict=True):
        assert (own.device, own.shape) == (DEVICE, other.shape)
        if other.is_floating_point():
            assert (own.cpu() - other).norm() <= tolerance * other.norm()
        else:
            assert torch.equal(own.cpu(), other)


@pytest.fixture
def water():
    return torchff.water_box(1)


def test_the_device_refuses_float64():
    with pytest.raises(TypeError, match="no float64"):
        torch.ones(2, device=DEVICE).sum(dtype=torch.float64)


@each_case()
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_energy_and_twin(case, mode):
    arguments = case.arguments(dtype=torch.float32)
    wanted = sum(1 << case.schema_names.index(name) for name in real_names(arguments))
    with mode():
        assert_close(case.operator(**moved(arguments)), case.operator(**arguments))
        assert_close(case.twin(wanted, **moved(arguments)), case.twin(wanted, **arguments))


@each_case()
def test_first_and_second_derivatives(case):
    def derivatives(arguments):
        leaves = [arguments[name].clone().requires_grad_() for name in real_names(arguments)]
        given = arguments | dict(zip(real_names(arguments), leaves, strict=True))
        first = torch.autograd.grad(case.operator(**given), leaves, create_graph=True)
        return first, torch.autograd.grad(first[0].square().sum(), leaves[0])

    arguments = case.arguments(dtype=torch.float32)
    assert_close(derivatives(moved(arguments)), derivatives(arguments), 2e-3)


@each_case()
def test_tangents(case):
    arguments = case.arguments(dtype=torch.float32)
    operator = getattr(native, f"{case.name}_tangents")
    tangents = [arguments[case.schema_names[0]].sin()]
    found = operator(1, 1, moved(tangents), **moved(arguments))
    assert_close(found, operator(1, 1, tangents, **arguments), 2e-3)


@each_case(lambda case: case.forces)
def test_forces_are_added_in_place(case):
    def added(arguments):
        forces = torch.ones_like(arguments["coords"])
        getattr(native, case.forces)(**arguments, forces=forces)
        return forces

    arguments = case.arguments(dtype=torch.float32)
    arguments.pop("do_shift", None)
    assert_close(added(moved(arguments)), added(arguments))


@pytest.mark.parametrize(("measure", "rows"), [(ops.angles, "angle"), (ops.torsions, "torsion")])
def test_measures(measure, rows):
    def measured(arguments):
        coords = arguments["coords"].clone().requires_grad_()
        values = measure(coords, arguments[f"{rows}s"], arguments["box"])
        return values, torch.autograd.grad(values.sin().sum(), coords)

    arguments = CASE[f"{rows}_sum"].arguments(dtype=torch.float32)
    assert_close(measured(moved(arguments)), measured(arguments))


def test_searches(water):
    def searches(coords, box):
        found = [ops.neighbor_list(coords, box, 0.3), reference.neighbor_list(coords, box, 0.3)]
        found.append(ops.expand_cluster_list(ops.cluster_list(coords, box, 0.3)))
        leaves = [each.clone().requires_grad_() for each in (coords, box)]
        edges = torchff.ml.neighbor_list(*leaves, 0.3, periodic=[True, False, True])
        found += [tuple(edges), torch.autograd.grad(edges.distances.mean(), leaves)]
        for method in ("nsquared", "cell_list"):
            found.append(getattr(native, f"build_neighbor_list_{method}")(coords, box, 0.2, 2000))
            pairs = coords.new_zeros(2000, 2, dtype=torch.int64)
            count = getattr(native, f"build_neighbor_list_{method}_out")(coords, box, 0.2, pairs)
            found.append((pairs, count))
        return found

    geometry = water.coords, water.box
    assert_close(searches(*moved(geometry)), searches(*geometry))


def test_a_model_as_its_atoms_move(water):
    model = torchff.water_box(1, device=DEVICE).model
    for scale in (1.0, 1.001, 1.2):
        frame = water.coords * scale, water.box * scale
        assert_close(model.energy_and_forces(*moved(frame)), water.model.energy_and_forces(*frame))
    assert_close(torchff.Model({})(moved(water.coords)), torch.tensor(0.0))
    ops.check_device(DEVICE)


@pytest.mark.parametrize("name", sample_arguments())
def test_every_kind_of_term(name):
    def results(term, coords, box):
        energy, forces = term.energy_and_forces(coords, box)
        if isinstance(term, torchff.CMMWater):  # which has no shares
            return energy, forces
        return energy, forces, term.atom_energies(coords, box).detach()

    kind, arguments = sample_arguments()[name]
    geometry = sample_coords().float(), sample_box().float()
    expected = results(kind(**arguments, dtype=torch.float32), *geometry)
    assert_close(
        results(kind(**arguments, dtype=torch.float32).to(DEVICE), *moved(geometry)), expected
    )


def test_bad_input_is_refused_as_on_the_cpu():
    bonds = CASE["harmonic_bond"].arguments(dtype=torch.float32)
    with pytest.raises(ValueError, match="pairs must"):
        ops.harmonic_bond_energy(**moved(bonds | {"pairs": -bonds["pairs"]}))
    with pytest.raises(ValueError, match="k must be on toy:0, like coords, got cpu"):
        ops.harmonic_bond_energy(**moved(bonds) | {"k": bonds["k"]})
    fused = CASE["nonbonded_from_clusters-ewald"].arguments(dtype=torch.float32)
    with pytest.raises(ValueError, match="clusters"):
        ops.nonbonded_energy(**moved(fused | {"coords": fused["coords"].flip(0)}))


TABLE = [[0.3, 0.2], [0.2, 0.1]]
TERMS = {
    "bond": (torchff.HarmonicBond, {"atoms": [[0, 1]], "b0": [0.1], "k": [2.0]}),
    "torsion": (
        torchff.PeriodicTorsion,
        {"atoms": [[0, 1, 2, 3]], "k": [1.0], "periodicity": [2], "phase": [0.0]},
    ),
    "slater": (torchff.Slater, {"atom_types": [0, 1], "A": TABLE, "B": TABLE}),
    "nonbonded": (
        torchff.Nonbonded,
        {"charges": [1.0, -1.0], "sigma": TABLE, "epsilon": TABLE}
        | {"atom_types": [0, 1], "exclusions": [[0, 1]]},
    ),
}


def devices_of(module):
    return {each.device for each in (*module.parameters(), *module.buffers())}


@pytest.mark.parametrize("name", TERMS)
def test_a_term_goes_where_any_of_its_inputs_is(name):
    kind, inputs = TERMS[name]
    for key, values in inputs.items():
        term = kind(**inputs | {key: moved(torch.tensor(values))})
        assert devices_of(torchff.Model({name: term}, masses=[1.0] * 4)) == {DEVICE}


def test_a_default_device(water):
    with DEVICE:
        terms = {name: kind(**inputs) for name, (kind, inputs) in TERMS.items()}
        assert devices_of(torchff.Model(terms)) == {DEVICE}
        assert devices_of(torchff.Model(dict(water.model.terms))) == {torch.device("cpu")}
        model, coords, box, _ = torchff.water_box(1, device=DEVICE)
        found = model(coords, box)
    assert_close(found, water.model(water.coords, water.box))
