import math

import numpy as np
import openmm as mm
import pytest
import torch
from matching.custom_forces import ITEMS, assert_agrees, assert_matches, bonded, matched, spread
from matching.rearranging import nudged, rearranged, with_tiny_term

PI = math.pi
SOME_ZERO = np.arange(ITEMS) % 4 != 0
VALUES = {
    "Bond": {
        "k": spread(100, 500) * SOME_ZERO,
        "r0": spread(0.4, 0.9),
        "a": spread(1, 3),
        "sigma": spread(0.2, 0.4),
        "A": spread(1e-6, 2e-6) * SOME_ZERO,
        "C": spread(1e-3, 2e-3) * SOME_ZERO,
        "q": spread(-0.01, 0.01),
    },
    "Angle": {"k": spread(10, 50) * SOME_ZERO, "theta0": spread(1, 3), "c": spread(-0.9, 0.9)},
    "Torsion": {
        "k": spread(-10, 50) * SOME_ZERO,
        "theta0": spread(-6, 6),
        "n": np.arange(ITEMS) - 2,
        **{name: spread(-i, i) for i, name in enumerate("abc", 1)},
    },
    "External": {
        "k": spread(10, 50) * SOME_ZERO,
        **{f"{x}0": spread(0, ord(x) / 99) for x in "xyz"},
    },
}
COORDINATES = {"Bond": "r", "Angle": "theta", "Torsion": "theta", "External": "x"}
GROMACS_WRAP = "step(-(theta-theta0+pi))*2*pi+theta+step(theta-theta0-pi)*(-2*pi)"
FORMS = [
    ("Bond", "HarmonicBond", "0.5*k*(r-r0)^2"),
    ("Bond", "HarmonicBond", "k*r*r - 2*k*r0*r + k*r0^2 + a*r^2 - 2*a*r0*r + a*r0^2"),
    ("Bond", "HarmonicBond", "(k + a)*(10*r - r0 - sqrt(a))^2/a"),
    ("Bond", "HarmonicBond", "100*r^2 - 20.2*r + 1.0201"),
    ("Bond", "HarmonicBond", "k*r^2"),
    ("Bond", "MorseBond", "k*(1 - exp(-a*(r-r0)))^2"),
    ("Bond", "MorseBond", "k*(exp(2*a*(r0-r)) - 2*exp(a*(r0-r)) + 1)"),
    ("Bond", "AmoebaBond", "k*(d^2 + -25.5*d^3 + 379.3125*d^4); d=r-r0"),
    ("Bond", "AmoebaBond", "k*(r-0.3)^2*(1 - 2*(r-0.3))"),
    ("Bond", "ListedPairs", "4*k*((sigma/r)^12 - (sigma/r)^6)"),
    ("Bond", "ListedPairs", "k*((sigma/r)^12 - 2*(sigma/r)^6) + 138.935485*q/r"),
    ("Bond", "ListedPairs", "-C/r^6 + A/r^12"),
    ("Bond", "ListedPairs", "q/r"),
    ("Angle", "HarmonicAngle", "k*(theta-theta0)^2"),
    ("Angle", "CosineAngle", "0.5*k*(cos(theta)-cos(theta0))^2"),
    ("Angle", "CosineAngle", "k*(c - cos(theta))^2"),
    (
        "Angle",
        "AmoebaAngle",
        "k*(d^2 + -0.014*d^3 + 5.6e-05*d^4 + -7e-07*d^5 + 2.2e-08*d^6);"
        "d=57.2957795130823*theta-theta0",
    ),
    ("Torsion", "HarmonicTorsion", "k*(theta-theta0)^2"),
    ("Torsion", "HarmonicTorsion", f"k*min(d, 2*pi-d)^2; d=abs(theta-theta0); pi={PI}"),
    ("Torsion", "HarmonicTorsion", f"0.5*k*(t-theta0)^2; t={GROMACS_WRAP}; pi={PI:.15g}"),
    ("Torsion", "HarmonicTorsion", f"k*(d - floor(d/2/pi+0.5)*2*pi)^2; d=theta-3*c; pi={PI}"),
    ("Torsion", "HarmonicTorsion", "k*acos(cos(theta-theta0))^2"),
    ("Torsion", "HarmonicTorsion", "k*atan2(sin(d), cos(d))^2; d=theta-theta0"),
    ("Torsion", "PeriodicTorsion", "k*(1 + cos(n*theta-theta0))"),
    ("Torsion", "PeriodicTorsion", "k*cos(n*theta-theta0)"),
    ("Torsion", "PeriodicTorsion", "a*(1+cos(theta)) + b*(1-cos(2*theta)) + c*(1+cos(3*theta))"),
    ("Torsion", "PeriodicTorsion", "a*sin(theta-theta0)^2*cos(2*theta) + b*sin(theta) + c"),
    ("Torsion", "PeriodicTorsion", "a*cos(theta)^6 + b*cos(theta-3.141593)^3"),
    ("Torsion", "RBTorsion", f"k + a*x + b*x^2 + c*x^5; x=cos(theta-{PI:.15g})"),
    ("Torsion", "RBTorsion", "k*(a + cos(theta))^3"),
    ("External", "PositionRestraints", "k*((x-x0)^2 + (y-y0)^2 + (z-z0)^2)"),
    ("External", "PositionRestraints", "k*d^2; d=sqrt((x-1)^2 + y^2 + (z-z0)^2)"),
]


def force_of(kind, text, **changed):
    return bonded(kind, text, VALUES[kind] | changed)


@pytest.mark.parametrize(("kind", "term", "text"), FORMS)
def test_forms_match_however_they_are_written(kind, term, text):
    assert_matches(force_of(kind, text), term)
    for seed in range(4):
        assert_matches(force_of(kind, rearranged(text, seed)), term)


@pytest.mark.parametrize(("kind", "term", "text"), FORMS)
def test_a_changed_formula_is_refused_or_followed(kind, term, text):
    assert matched(force_of(kind, with_tiny_term(text, COORDINATES[kind]))) is None
    for other in nudged(text):
        force = force_of(kind, other)
        if found := matched(force):
            still_pi = term == "HarmonicTorsion" and "pi" in text and str(PI)[:12] not in other
            assert_agrees(found.term, force, tolerance=1e-8 if still_pi else 1e-11)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("Bond", "k*(r-r0)^2 + 1e-9"),
        ("Bond", "k*(r-r0)^2 + a"),
        ("Bond", "k*(r-r0)^2.0001"),
        ("Bond", "k*(r-r0)*(r+r0)"),
        ("Bond", "k*(r-r0)*abs(r-r0)"),
        ("Bond", "k*(r-r0)*sqrt((r-r0)^2)"),
        ("Bond", "step(r-r0)*k*(r-r0)^2"),
        ("Bond", "k*(r-r0)^2 + a*(r-sigma)^2"),
        ("Bond", "100*r^2 - 20.2*r + 1.02010000001"),
        ("Bond", "k*(r-r0)^2 + a*(r-r0)^3"),
        ("Bond", "0.25*k*(r^2-r0^2)^2"),
        ("Bond", "k*(1 - exp(a*(r-r0)))^2"),
        ("Bond", "-k*(1 - exp(-a*(r-r0)))^2"),
        ("Bond", "k*(1 + exp(-a*(r-r0)))^2"),
        ("Bond", "k*(1 - exp(-a*(r-r0)))^2 - k"),
        ("Bond", "A/r^12.0001 - C/r^6"),
        ("Bond", "A/r^12 + C/r^6"),
        ("Bond", "A/r^12 - a/r^6"),
        ("Bond", "a/r^12 - C/r^6"),
        ("Bond", "A/r^12 - C/r^6 + q"),
        ("Bond", "A/r^10 - C/r^6"),
        ("Bond", "(1e-25*r - r0)^2"),  # float32 cannot hold its k
        ("Bond", "(k*r - r0)^2"),  # a constant where k is zero
        ("Angle", "k*(cos(theta) - theta0)^2"),
        ("Angle", "k*(sin(theta) - sin(theta0))^2"),
        ("Angle", "k*(cos(2*theta) - c)^2"),
        ("Torsion", "k*min(d, 2*3.1416-d)^2; d=abs(theta-theta0)"),
        ("Torsion", f"k*max(d, 2*{PI}-d)^2; d=abs(theta-theta0)"),
        ("Torsion", f"k*min(d, 2*{PI}-d)^2; d=abs(theta-2*theta0)"),  # beyond one turn
        ("Torsion", f"k*min(d, 2*{PI}-d)^2; d=abs(2*theta-theta0)"),
        ("Torsion", "k*(1 + cos(1.5*theta))"),
        ("Torsion", "k*(1 + cos(a*theta))"),
        ("Torsion", "k*(1 + cos(theta^2))"),
        ("Torsion", "k/cos(theta)"),
        ("External", "k*((x-x0)^2 + (y-y0)^2)"),
        ("External", "k*((x-x0)^2 + (y-y0)^2 + 1.000001*(z-z0)^2)"),
        ("External", "k*periodicdistance(x, y, z, x0, y0, z0)^2"),
        ("Bond", "k*(r-unknown)^2"),
        ("Bond", "k*(r-r0)^2/(a-a)"),
        ("Bond", "(r + k + a)^1000"),
        ("Bond", "r^2*10^10^10"),
    ],
)
def test_near_misses_do_not_match(kind, text):
    assert matched(force_of(kind, text)) is None


def test_parameters_come_out_as_written():
    term = matched(force_of("Bond", "k*(r-r0)^2")).term
    assert term.b0.tolist() == VALUES["Bond"]["r0"].tolist()
    assert term.k.tolist() == (2 * VALUES["Bond"]["k"]).tolist()


def test_a_sum_of_periodic_torsions_needs_no_row_for_its_constant():
    text = "a*(1+cos(theta)) + b*(1-cos(2*theta))"
    assert matched(force_of("Torsion", text)).term.periodicity.tolist() == [1] * ITEMS + [2] * ITEMS


def test_seven_digits_count_as_pi():
    force = force_of("Torsion", "k*min(d, 2*pi-d)^2; d=abs(theta-theta0); pi=3.141593")
    assert assert_matches(force, "HarmonicTorsion", tolerance=1e-6).name == "improper"


@pytest.mark.parametrize(("kind", "term", "text"), FORMS)
def test_a_force_without_items(kind, term, text):
    force = getattr(mm, f"Custom{kind}Force")(text)
    for name in VALUES[kind]:
        getattr(force, f"addPer{kind.replace('External', 'Particle')}Parameter")(name)
    assert matched(force).term(torch.zeros(1, 3, dtype=torch.float64)) == 0


def test_periodic_boundaries_and_float32():
    force = bonded("Bond", "k*(r-r0)^2", VALUES["Bond"], periodic=True)
    assert_matches(force, "HarmonicBond")
    assert_agrees(matched(force, torch.float32).term, force, tolerance=1e-5)
