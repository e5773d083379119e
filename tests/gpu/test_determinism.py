"""Under torch.use_deterministic_algorithms(True), the order of threads changes no bit."""

import pytest
import torch
from ops.cases import CASE, each_case, each_case_with, each_precision
from ops.cases_cmm import POWERS
from ops.compare import TOLERANCE, assert_same_bits, evaluate
from ops.modes import deterministic
from ops.systems import real

SIDE, ROWS = 5, 600  # enough for several warps to add to each atom
IN_UNITS_OF_ENERGY = {
    *("k", "d", "weights", "fc", "epsilon", "c6", "A"),
    *("coulomb_constant", "coul_constant", "energies", "c12"),
    *(f"c{n}" for n in range(6)),
    *("k1", "k2", "k3"),
}


def crowded_arguments(case, dtype=torch.float64, unit=1):
    arguments = case.arguments(dtype=dtype, side=SIDE, rows=ROWS)
    if "c6_roots" in arguments:
        return arguments | {"c6_roots": unit**0.5 * arguments["c6_roots"]}
    if powers := POWERS.get(case.name):
        return arguments | {name: unit**power * arguments[name] for name, power in powers.items()}
    assert IN_UNITS_OF_ENERGY & arguments.keys()
    return arguments | {name: unit * arguments[name] for name in IN_UNITS_OF_ENERGY & {*arguments}}


def assert_repeats(case, arguments, results):
    for _ in range(2):
        assert_same_bits(evaluate(case.operator, arguments), results)


def varies(case, arguments):
    first = evaluate(case.operator, arguments)
    calls = (evaluate(case.operator, arguments) for _ in range(30))
    return any(not torch.equal(each[name], first[name]) for each in calls for name in first)


@pytest.mark.usefixtures("reproducible")
@each_precision
@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
@each_case()
def test_equal_and_right_in_any_unit(case, unit, dtype):
    arguments = crowded_arguments(case, dtype, unit)
    assert_repeats(case, arguments, case.check(arguments, side=SIDE))


@pytest.mark.usefixtures("only_emulated")
@each_case_with("coords")
def test_the_default_mode_varies(case):
    """Otherwise equal bits would prove nothing."""
    assert varies(case, crowded_arguments(case))


def test_a_tail_over_so_many_atoms_that_warps_share_sums(backend, rng):
    case = CASE["lennard_jones_tail"]
    sigma, epsilon = real(rng.uniform(0.1, 1, (2, 6000)))
    arguments = case.arguments() | {"sigma": sigma, "epsilon": epsilon}
    with deterministic():
        first = evaluate(case.operator, arguments)
        assert not varies(case, arguments)
    assert first["energy"].item() == pytest.approx(case.operator(**arguments).item(), rel=1e-12)
    assert backend != "emulated" or varies(case, arguments)


@pytest.mark.usefixtures("reproducible")
@each_precision
@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        ("harmonic_bond", "k"),
        ("periodic_torsion", "fc"),
        ("nonbonded_from_clusters-ewald", "charges"),
    ],
)
def test_one_huge_force_costs_the_others_no_digit(name, parameter, dtype):
    case = CASE[name]
    arguments = crowded_arguments(case, dtype)
    usual = case.expected(arguments, side=SIDE)["coords"].abs().max()
    arguments[parameter][0] *= 1e25
    results = evaluate(case.operator, arguments)
    assert_repeats(case, arguments, results)

    expected = case.expected(arguments, side=SIDE)["coords"]
    small = expected.abs().amax(1) <= usual
    assert small.sum() > len(small) / 2
    assert expected.abs().max() > 1e20 * usual
    errors = (results["coords"] - expected).abs()
    assert errors.max() <= TOLERANCE[dtype] * expected.abs().max()
    assert errors[small].max() <= TOLERANCE[dtype] * usual


@pytest.mark.usefixtures("reproducible")
@each_precision
def test_two_models_agree_through_their_rebuilds(dtype, build, frames):
    """Each search stores its tiles in another order."""
    first, second = build(dtype), build(dtype)
    for coords, box in frames[:5]:
        frame = coords.to(dtype), box.to(dtype)
        found, again = first.energy_and_forces(*frame), second.energy_and_forces(*frame)
        assert all(map(torch.equal, found, again))
