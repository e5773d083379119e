"""The generic terms as a user builds them, without OpenMM."""

import math

import pytest
import torch
from torch.testing import assert_close

import torchff
from torchff.io.saving.records import describe, rebuild
from torchff.terms import HarmonicAngle, HarmonicBond, custom
from torchff.terms.custom import TabulatedFunction

DOUBLE = {"dtype": torch.float64}


@pytest.fixture
def x(rng):
    return torch.tensor(rng.uniform(0, 2, (6, 3)))


@pytest.fixture
def box():
    """Left-handed, and far from reduced."""
    return torch.tensor([[2.0, 0, 0], [6.3, 2.1, 0], [-4.2, 8.0, -1.9]], **DOUBLE)


def test_nearest_images_in_any_cell(x, box):
    pairs, triples = [[0, 1], [2, 5], [4, 3]], [[0, 1, 2], [5, 3, 4]]
    for ours, native in [
        (custom.CustomBond("(r-1)^2", pairs, **DOUBLE), HarmonicBond(pairs, 1, 2, **DOUBLE)),
        (custom.CustomAngle("theta^2", triples, **DOUBLE), HarmonicAngle(triples, 0, 2, **DOUBLE)),
    ]:
        expected = native.energy_forces_and_stress(9 * x, box)
        assert_close(ours.energy_forces_and_stress(9 * x, box), expected)


def test_a_restraint_at_its_center_has_its_hessian(box):
    text = "k*periodicdistance(x, y, z, 0, 0, 0)^2"
    term = custom.CustomExternal(text, [0], {"k": 3.0}, **DOUBLE)
    assert_close(term.hessian(box[:1], box), 6 * torch.eye(3, **DOUBLE))


def test_atoms_in_a_line_give_no_nan():
    x = torch.arange(4.0, **DOUBLE)[:, None] * torch.tensor([1.0, 0, 0], **DOUBLE)
    text = f"(angle(p1,p2,p3)-{math.pi})^2+sin(dihedral(p1,p2,p3,p4))+distance(p1,p1)"
    term = custom.CustomCompoundBond(text, [[0, 1, 2, 3]], **DOUBLE)
    energy, forces = term.energy_and_forces(x)
    assert energy == 0 and not forces.any()
    assert term.hessian(x).isfinite().all()


def empty_terms():
    yield custom.CustomBond("k*r", [], {"k": []}, **DOUBLE)
    yield custom.CustomExternal("0", [1], **DOUBLE)
    yield custom.CustomCentroidBond("x1", [], torch.empty(0, 1), **DOUBLE)
    yield custom.CustomNonbonded("1/r", 6, cutoff=1e-3, **DOUBLE)
    yield custom.CustomNonbonded(
        "1/r^6", 6, cutoff=1, long_range_correction=True, interaction_groups=[([], [1])], **DOUBLE
    )
    yield custom.CustomGB([], [], 6, cutoff=1, **DOUBLE)
    yield custom.CustomGB([("n", "1", "pairs")], [("n", "atom")], 6, cutoff=1e-3, **DOUBLE)


@pytest.mark.parametrize("term", list(empty_terms()))
def test_nothing_to_do(term, x, box):
    term = rebuild(*describe(torchff.Model({"term": term}, **DOUBLE)))
    energy, forces, stress = term.energy_forces_and_stress(x, box)
    assert energy == 0 and forces.shape == x.shape and not forces.any() and not stress.any()
    assert not term.hessian(x, box).any()
    assert not term.atom_energies(x, box).any()


def test_a_cutoff_beyond_half_the_box_sums_over_images():
    term = custom.CustomNonbonded("r^2", 1, cutoff=1.5, **DOUBLE)
    assert term(torch.zeros(1, 3, **DOUBLE), torch.eye(3, **DOUBLE)).item() == pytest.approx(15)


def test_the_correction_follows_each_atoms_parameter(x, box):
    term = custom.CustomNonbonded(
        "(c1+c2)^3/r^6", 6, {"c": [1, 1, 2, 1, 2, 3]}, cutoff=0.9, long_range_correction=True,
        **DOUBLE,
    )  # fmt: skip
    c = term.per_item["c"]
    for _ in range(2):
        got = term.interaction_energies(x, box)["long_range_correction"].energies[0]
        mean = ((c[:, None] + c) ** 3).triu().sum() / 21
        expected = 2 * math.pi * 36 * mean / (3 * 0.9**3) / box.det().abs()
        slopes = [torch.autograd.grad(each, c, create_graph=True)[0] for each in (got, expected)]
        assert_close((got, slopes[0]), (expected, slopes[1]))
        with pytest.raises(RuntimeError, match="no second derivative"):
            slopes[0].sum().backward()
        c.data[0] += 0.5


def test_links_and_momentum():
    assert custom.CustomAngle("theta", [[3, 1, 2]]).links().tolist() == [[3, 1], [1, 2]]
    centers = custom.CustomCentroidBond("distance(g1,g2)", [[4, 2], [0, 1]], [[0, 1]])
    assert centers.links().tolist() == [[4, 2], [0, 1], [4, 0]]
    assert centers._conserves_momentum
    assert not custom.CustomCompoundBond("x1", [[0, 1]])._conserves_momentum
    for term in (custom.CustomExternal("x", [0, 1]), custom.CustomNonbonded("r", 2)):
        assert term.links().shape == (0, 2)


def with_table(*arguments):
    return custom.CustomBond("f(r)", [[0, 1]], functions={"f": TabulatedFunction(*arguments)})


def with_tail(text, **options):
    return custom.CustomNonbonded(text, 2, long_range_correction=True, **options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: custom.CustomBond("k*r", [[0, 1]], {"k": [1, 2]}), "k must have shape"),
        (lambda: custom.CustomBond("r", [[0, 1]], globals={"r": 1}), "'r' has two meanings"),
        (lambda: custom.CustomBond("theta", [[0, 1]]), "Unknown name 'theta'.* r"),
        (lambda: custom.CustomBond("r", [[0, 7]])(torch.ones(3, 3)), "must hold the atom 7"),
        (lambda: custom.CustomCompoundBond("distance(p1,p3)", [[0, 1]]), "among p1, p2"),
        (lambda: custom.CustomCompoundBond("1", []), "if it is empty"),
        (lambda: custom.CustomCentroidBond("x1", [[0]], [[1]]), "bonds must hold indices"),
        (lambda: custom.CustomCentroidBond("x1", [[]], [[0]]), "add up to zero"),
        (lambda: custom.CustomNonbonded("r", 2, switch_distance=1), "below the cutoff"),
        (lambda: custom.CustomNonbonded("r", 2, interaction_groups=[({0}, {2})]), "group 0"),
        (lambda: custom.CustomGB([("n", "r", "pair")], [], 2), "a scope must be"),
        (lambda: with_tail("1/r^6"), "needs a cutoff"),
        (lambda: with_tail("1/r^3", cutoff=1), "does not converge"),
        (lambda: with_table([1], [(0, 1)]), "2 or more values"),
        (lambda: with_table([1, 2], [(1, 0)]), "from low to high"),
        (lambda: with_table([1, 2, 3], [(0, 1)], True), "end with its first"),
        (lambda: with_table([[1, 2]]), "takes 2 argument"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda term: term["options"].update(expression="k*(r"), "position 4"),
        (lambda term: term["options"].update(domains=[[[], False]]), "domains must have 0"),
        (lambda term: term["globals"].append(term["globals"][0]), "'a' twice"),
        (lambda term: term["globals"][0].update(array=term["per_item"][0]["array"]), "scalar"),
        (lambda term: term.pop("globals"), "Unknown name 'a'"),
    ],
)
def test_a_damaged_description(change, message):
    term = custom.CustomBond("a*k*r", [[0, 1]], {"k": 2.0}, globals={"a": 1.0})
    record, tensors = describe(torchff.Model({"term": term}))
    change(record["model"]["terms"][0]["term"])
    with pytest.raises(ValueError, match=message):
        rebuild(record, tensors)
