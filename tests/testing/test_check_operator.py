"""check_operator passes torchff's own operators, and each of its checks catches a fault."""

import math
import re

import pytest
import torch
from ops.cases import CASE
from ops.systems import make_system

from torchff import ops, reference
from torchff.testing import check_operator

DERIVATIVES = ("gradcheck", "gradgradcheck", "forward_mode")
INVARIANCES = ("translation", "rotation", "permutation", "lattice", "strain", "batch")
CHECKS = ("float64", "float32", *DERIVATIVES, "opcheck", *INVARIANCES, "flat")
SMALL = 1e-4  # the size of a fault, relative to the energy


def all_but(*names):
    return tuple(name for name in CHECKS if name not in names)


def arguments_of(name):
    arguments = CASE[name].arguments(rows=9)
    if arguments.pop("clusters", None) is not None:
        arguments["exclusions"] = make_system().exclusions
    return arguments


def test_a_cluster_operator_passes_every_check():
    case = CASE["nonbonded_from_clusters-table"]
    ran = check_operator(case.operator, arguments_of(str(case)), reference=case.reference)
    assert ran == CHECKS


@pytest.mark.parametrize(
    ("name", "left_out"),
    [
        ("periodic_torsion", ["flat"]),
        ("slater-table", ["flat"]),
        ("coulomb-shifted", ["flat"]),
        ("lennard_jones_tail", [*INVARIANCES, "flat"]),  # it has no coordinates
    ],
)
def test_other_operators_pass_those_that_apply(name, left_out):
    case = CASE[name]
    ran = check_operator(
        case.operator, arguments_of(name), reference=case.reference, skip=["opcheck"]
    )
    assert ran == all_but("opcheck", *left_out)


def test_a_plain_function_in_open_space_and_float32():
    def energy(coords, bonds, k):
        return (k * coords[bonds].diff(dim=1).square().sum((1, 2)).square()).sum()

    coords = make_system("open", 2).coords.float()
    arguments = {"coords": coords, "bonds": torch.tensor([[0, 1], [1, 5]]), "k": torch.ones(2)}
    state = torch.get_rng_state()
    with torch.no_grad():
        ran = check_operator(energy, arguments)
    assert ran == (*DERIVATIVES, "translation", "rotation", "permutation")
    assert torch.equal(torch.get_rng_state(), state)
    assert not coords.requires_grad


def test_a_gradient_that_cancels_to_zero_is_no_failure():
    """No bond crosses the box until the atoms move by lattice vectors."""
    inside = {"box": 20 * make_system().box}
    arguments = CASE["harmonic_bond"].arguments("open", rows=9) | inside
    assert "lattice" in check_operator(ops.harmonic_bond_energy, arguments)


class Square(torch.autograd.Function):
    """x², whose rule for one mode is too large by SMALL."""

    @staticmethod
    def forward(ctx, x, wrong):
        ctx.wrong = wrong
        ctx.save_for_backward(x)
        ctx.save_for_forward(x)
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        (x,) = ctx.saved_tensors
        x = x + SMALL * {"first": x, "second": x - x.detach()}.get(ctx.wrong, 0)
        return 2 * x * gradient, None

    @staticmethod
    def jvp(ctx, tangent, _):
        (x,) = ctx.saved_tensors
        return 2 * x * tangent * (1 + SMALL * (ctx.wrong == "forward"))


def bonds_with(fault):
    """Harmonic bonds, with the constant k². `fault` gives changes to the arguments."""

    def energy(coords, pairs, b0, k, box=None, offsets=None):
        given = {"coords": coords, "pairs": pairs, "b0": b0, "k": k, "box": box, "offsets": offsets}
        return ops.harmonic_bond_energy(**given | {"k": k * k} | fault(**given))

    return energy


def bonds_reference(coords, pairs, b0, k, box):
    return reference.harmonic_bond_energy(coords, pairs, b0, k * k, box)


def stiffened(k, amount):
    return {"k": k * k * (1 + SMALL * amount)}


FAULTS = {
    "float64": lambda k, **_: {"k": (k * k).float().to(k.dtype)},
    "float32": lambda k, **_: {"k": k * k if k.dtype == torch.float64 else k.half().float() ** 2},
    "gradcheck": lambda k, **_: {"k": Square.apply(k, "first")},
    "gradgradcheck": lambda k, **_: {"k": Square.apply(k, "second")},
    "forward_mode": lambda k, **_: {"k": Square.apply(k, "forward")},
    "translation": lambda k, coords, **_: stiffened(k, coords.square().mean()),
    "rotation": lambda k, box, **_: stiffened(k, box[0, 0]),
    "permutation": lambda k, pairs, **_: stiffened(k, pairs[:, 0] < pairs[:, 1]),
    "lattice": lambda **_: {"box": None},
    "strain": lambda box, **_: {"box": box.detach()},
    "batch": lambda box, **_: {"box": box if box.dim() == 2 else box[0]},
}


def failures(operator, arguments, **options):
    """What the error says of each check that failed."""
    with pytest.raises(AssertionError) as raised:
        check_operator(operator, arguments, **options)
    return dict(re.findall(r"^  (\w+): (.*)$", str(raised.value), re.MULTILINE))


def assert_measured(message):
    assert 0 < float(re.search(r"is off by (\S+) in", message)[1]) < math.inf


@pytest.fixture
def bonds():
    return arguments_of("harmonic_bond")


def test_the_bonds_pass_without_a_fault(bonds):
    operator = bonds_with(lambda k, **_: {"k": Square.apply(k, None)})
    assert check_operator(operator, bonds, reference=bonds_reference) == tuple(FAULTS)


@pytest.mark.parametrize("check", FAULTS)
def test_each_check_catches_its_fault(check, bonds):
    operator = bonds_with(FAULTS[check])
    found = failures(operator, bonds, reference=bonds_reference, skip=all_but(check))
    assert list(found) == [check]
    assert_measured(found[check])


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_neither_hide_a_fault_nor_make_one(unit, bonds):
    bonds["k"] = unit * bonds["k"]
    skip = all_but(*DERIVATIVES)
    assert check_operator(bonds_with(lambda **_: {}), bonds, skip=skip) == DERIVATIVES
    assert "along k" in failures(bonds_with(FAULTS["gradcheck"]), bonds, skip=skip)["gradcheck"]


def test_all_failures_are_listed_and_slack_forgives_small_ones(bonds):
    operator = bonds_with(lambda k, **_: stiffened(k, 3))
    options = {"reference": bonds_reference, "skip": all_but("float64", "float32", "rotation")}
    assert list(failures(operator, bonds, **options)) == ["float64", "float32"]
    assert list(failures(operator, bonds, **options, slack=100)) == ["float64"]


def test_the_flat_list_catches_pairs_that_a_cluster_operator_misses():
    def energy(coords, clusters, box, A, B, cutoff, atom_types, offsets=None):
        reach = cutoff if box is None else 0.98 * cutoff
        operator = CASE["slater_from_clusters"].operator
        return operator(coords, clusters, box, A, B, reach, atom_types, offsets)

    found = failures(energy, arguments_of("slater_from_clusters"), skip=all_but("flat"))
    assert_measured(found["flat"])


def test_a_custom_operator_with_a_wrong_fake_rule_and_no_forward_mode():
    @torch.library.custom_op("torchff_tests::cubes", mutates_args=())
    def cubes(x: torch.Tensor, *, factor: float) -> torch.Tensor:
        return factor * (x**3).sum()

    def keep(ctx, inputs, keyword_only_inputs, output):
        ctx.save_for_backward(*inputs)

    cubes.register_fake(lambda x, *, factor: x.new_empty(1))
    cubes.register_autograd(lambda ctx, g: 6 * g * ctx.saved_tensors[0] ** 2, setup_context=keep)
    found = failures(cubes, {"x": torch.tensor([1.0, 2.0]), "factor": 2.0})
    assert list(found) == ["forward_mode", "opcheck"]
    assert "test_faketensor" in found["opcheck"]


@pytest.mark.parametrize(("k", "message"), [(0.0, "would check nothing"), (math.nan, "is nan")])
def test_a_sample_that_shows_nothing_fails(k, message, bonds):
    with pytest.raises(AssertionError, match=message):
        check_operator(ops.harmonic_bond_energy, bonds | {"k": k * bonds["k"]})


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda given: {}, {"skip": ["rotate"]}, "skip must name checks among .* got 'rotate'"),
        (lambda given: {}, {"slack": math.inf}, "slack must be positive and finite"),
        (lambda given: {}, {"distance": 0.3}, "distance is for an extension"),
        (lambda given: {"k": given["k"][:2]}, {}, "k must have shape"),
        (lambda given: {"coords": given["coords"][None]}, {}, r"one energy .* got shape \(1,\)"),
        (lambda given: {"offsets": torch.tensor([0, 64])}, {}, "one system, got offsets"),
        (lambda given: {"energy": given["k"]}, {}, "cannot be called energy"),
        (lambda given: {"clusters": torch.zeros(1)}, {}, "leave out clusters"),
        (lambda given: CASE["harmonic_bond"].arguments(rows=64), {}, "as many rows as atoms"),
    ],
)
def test_bad_input(change, options, message, bonds):
    with pytest.raises(ValueError, match=message):
        check_operator(ops.harmonic_bond_energy, bonds | change(bonds), **options)
