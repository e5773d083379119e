import numpy as np
import openmm as mm
import pytest
from matching.custom_forces import (
    ATOMS,
    add_particles,
    assert_agrees,
    assert_matches,
    matched,
    spread,
)
from matching.rearranging import nudged, rearranged, with_tiny_term

from torchff.io.converters.matching import nonbonded

SOME_ZERO = np.arange(ATOMS) % 5 != 0
VALUES = {
    "type": np.arange(ATOMS) % 3,
    "s": spread(0.2, 0.35, ATOMS),
    "e": spread(0.1, 1, ATOMS) * SOME_ZERO,
    "A": spread(1e-3, 2e-3, ATOMS) * SOME_ZERO,
    "C": spread(0.03, 0.05, ATOMS) * SOME_ZERO,
    "q": spread(-0.5, 0.5, ATOMS),
}
_SYMMETRIC = np.array([[1.0, 1.3, 0], [1.3, 0.8, 1.7], [0, 1.7, 2.1]])
TABLES = {
    "acoef": 1e-3 * _SYMMETRIC,
    "bcoef": 2e-3 * _SYMMETRIC**0.7,
    "ccoef": 0.01 * (_SYMMETRIC + 1),
    "skewed": 1e-6 * (_SYMMETRIC + np.tri(3)),
}
ARITIES = dict.fromkeys(TABLES, 2)
LOOKED_UP = "; a=acoef(type1, type2); b=bcoef(type1, type2); c=ccoef(type1, type2)"
LJ = "4*eps*((sig/r)^12 - (sig/r)^6)"
LORENTZ_BERTHELOT = LJ + "; sig=0.5*(s1+s2); eps=sqrt(e1*e2)"
TWELVE_SIX_FOUR = "(a/r6)^2 - b/r6 - c/r^4; r6=r^6" + LOOKED_UP
FORMS = [
    ("lorentz-berthelot", LORENTZ_BERTHELOT),
    ("lorentz-berthelot", "sqrt(e1)*sqrt(e2)*(x^2 - 2*x); x=((s1+s2)/r)^6"),
    ("geometric", LJ + "; sig=sqrt(s1*s2); eps=sqrt(e1*e2)"),
    ("geometric", "A1*A2/r^12 - C1*C2/r^6"),
    ("tables", LJ + "; sig=((s1^6+s2^6)/2)^(1/6); eps=2*e1*e2/(e1+e2+1)"),
    ("tables", "(a/r6)^2 - b/r6; r6=r^6" + LOOKED_UP),
    ("tables", "acoef(type1, type2)/r^12 - bcoef(type2, type1)/r^6;"),
    ("LennardJones1264", TWELVE_SIX_FOUR),
    ("LennardJones1264", "-c/r^4" + LOOKED_UP),
    ("LennardJones1264", "100/(r/0.1)^4"),
    ("LennardJones1264", "A1*A2/r^12 + C1*C2/r^6"),
    ("LennardJones1264", "1e-6*c/r^12 - b/r^6" + LOOKED_UP),
    ("Slater", "e1*e2*(1 + u + u^2/3)*exp(-u); u=r/(s1*s2)"),
    (
        "TangToennies",
        "-b*(1 - exp(-x)*(1 + x + x^2/2 + x^3/6 + x^4/24 + x^5/120 + x^6/720))/r^6; x=900*c*r"
        + LOOKED_UP,
    ),
    ("Buffered147", "e1*e2*(1.07/(p + 0.07))^7*(1.12/(p^7 + 0.12) - 2); p=2*r/(s1+s2)"),
]


def force_of(text, method=mm.CustomNonbondedForce.CutoffPeriodic):
    force = add_particles(mm.CustomNonbondedForce(text), VALUES)
    for name, table in TABLES.items():
        force.addTabulatedFunction(name, mm.Discrete2DFunction(3, 3, table.ravel(order="F")))
    for i in range(0, ATOMS - 1, 2):
        force.addExclusion(i, i + 1)
    force.setNonbondedMethod(method)
    force.setCutoffDistance(0.59)
    return force


@pytest.mark.parametrize(("kind", "text"), FORMS)
def test_forms_match_however_they_are_written(kind, text):
    for written in (text, *(rearranged(text, seed, ARITIES) for seed in range(3))):
        term = assert_matches(force_of(written), kind if kind[0].isupper() else "Nonbonded").term
        if kind[0].islower():
            assert kind == (term.combining_rule if term.atom_types is None else "tables")


@pytest.mark.parametrize(("kind", "text"), FORMS)
def test_a_changed_formula_is_refused_or_followed(kind, text):
    assert matched(force_of(with_tiny_term(text, "r", ARITIES))) is None
    for force in map(force_of, nudged(text, ARITIES)):
        if found := matched(force):
            assert_agrees(found.term, force, tolerance=1e-11)


@pytest.mark.parametrize("text", [LORENTZ_BERTHELOT, FORMS[3][1], FORMS[5][1], TWELVE_SIX_FOUR])
@pytest.mark.parametrize("method", ["NoCutoff", "CutoffNonPeriodic", "CutoffPeriodic"])
def test_switch_and_long_range_correction(text, method):
    force = force_of(text, getattr(mm.CustomNonbondedForce, method))
    force.setUseSwitchingFunction(True)
    force.setSwitchingDistance(0.45)
    assert_agrees(matched(force).term, force)
    force.setUseLongRangeCorrection(True)
    assert_agrees(matched(force).term, force, tolerance=1e-5)  # OpenMM integrates it numerically


@pytest.mark.parametrize(
    "text",
    [
        "A1*A2/r^12.0001 - C1*C2/r^6",
        "A1*A2/r^12 - C1*C2/r^6 + 1e-12",
        "A1*A2/r^12 - C1*C2/r^8",
        "A1*A1/r^12 - C1*C2/r^6",
        "skewed(type1, type2)/r^12 - b/r^6" + LOOKED_UP,
        LJ + "; sig=0.5*s1+0.5000001*s2; eps=sqrt(e1*e2)",
        "a/r^12 - bcoef(type1, r)/r^6" + LOOKED_UP,
        "q1*e2/r",
        "e1*e2*(1 + u + u^2/3.0001)*exp(-u); u=r/(s1*s2)",
        "e1*e2*(1.07/(p + 0.07))^7*(1.12/(p^7 + 0.13) - 2); p=2*r/(s1+s2)",
    ],
)
def test_near_misses_do_not_match(text):
    assert matched(force_of(text)) is None


def test_coulomb_matches_unless_it_is_switched():
    force = force_of("138.935485*q1*q2/r + " + LORENTZ_BERTHELOT)
    assert assert_matches(force, "Nonbonded").name == "nonbonded"
    force.setUseSwitchingFunction(True)
    force.setSwitchingDistance(0.45)
    assert matched(force) is None


def test_computed_values_and_continuous_functions():
    force = force_of(LJ + "; sig=size1+size2; eps=e1*e2")
    force.addTabulatedFunction("exp", mm.Continuous1DFunction([0.1, 0.15, 0.12, 0.2], 0, 0.5))
    force.setEnergyFunction(force.getEnergyFunction().replace("e1*e2", "exp(s1)*exp(s2)"))
    force.addComputedValue("size", "s/2")
    assert_matches(force, "Nonbonded")


def test_groups_and_global_parameters_stay_generic():
    force = force_of("lambda*" + LORENTZ_BERTHELOT)
    force.addGlobalParameter("lambda", 1.0)
    assert matched(force) is None
    force.setEnergyFunction(LORENTZ_BERTHELOT)
    assert_matches(force, "Nonbonded")
    force.addInteractionGroup([0, 1], [2, 3])
    assert matched(force) is None


def test_only_tables_are_limited_to_few_classes(monkeypatch):
    monkeypatch.setattr(nonbonded, "MAX_CLASSES", 3)
    monkeypatch.setattr(nonbonded, "_BLOCK", 100)
    assert_matches(force_of(LORENTZ_BERTHELOT), "Nonbonded")
    assert_matches(force_of(TWELVE_SIX_FOUR), "LennardJones1264")
    assert matched(force_of(FORMS[4][1])) is None
