import numpy as np
import openmm as mm
import pytest
import torch
from matching.custom_forces import (
    ATOMS,
    COORDS,
    add_particles,
    assert_agrees,
    assert_matches,
    matched,
    spread,
)
from matching.rearranging import nudged, rearranged
from openmm.app.internal import customgbforces

MODELS = ["HCT", "OBC1", "OBC2", "GBn", "GBn2"]
DENSE = 0.6 * COORDS
CHARGES, SCREENING = spread(-0.6, 0.6, ATOMS), spread(0.6, 1.0, ATOMS)
RADII = np.resize([0.12, 0.15, 0.17, 0.155], ATOMS)
TABLES = {"getd0": 2, "getm0": 2}


def force_of(model, method="NoCutoff", **options):
    force = getattr(customgbforces, f"GBSA{model}Force")(**options)
    columns = [CHARGES, RADII, SCREENING]
    if model == "GBn2":
        columns += [spread(0.5, high, ATOMS) for high in (0.9, 0.8, 0.6)]
    force.addParticles(np.stack(columns, 1))
    force.finalize()
    force.setNonbondedMethod(getattr(force, method))
    force.setCutoffDistance(0.55)
    return mm.XmlSerializer.clone(force)


def formulas(force):
    """Each text, with a function that replaces it."""
    for i in range(force.getNumComputedValues()):
        name, text, kind = force.getComputedValueParameters(i)
        yield text, lambda new, i=i, n=name, k=kind: force.setComputedValueParameters(i, n, new, k)
    for i in range(force.getNumEnergyTerms()):
        text, kind = force.getEnergyTermParameters(i)
        yield text, lambda new, i=i, k=kind: force.setEnergyTermParameters(i, new, k)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"SA": "ACE", "kappa": 0.7, "cutoff": 0.55, "method": "CutoffPeriodic"},
        {"SA": "ACE", "cutoff": 0.9, "soluteDielectric": 2.0, "solventDielectric": 40.0},
        {"kappa": 1.1, "soluteDielectric": 3.0, "method": "CutoffNonPeriodic"},
    ],
)
def test_the_models_that_openmm_ships(model, options):
    term = assert_matches(force_of(model, **options), "GeneralizedBorn", coords=DENSE).term
    assert term.coulomb_constant == 138.935485
    assert term.solute_dielectric == options.get("soluteDielectric", 1)
    assert term.solvent_dielectric == options.get("solventDielectric", 78.5)
    np.testing.assert_allclose(term.radii.detach(), RADII)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("seed", range(3))
def test_rearranged_models_match(model, seed):
    force = force_of(model, SA="ACE", kappa=0.7 * seed, cutoff=0.9)
    for text, replace in formulas(force):
        replace(rearranged(text, seed, TABLES))
    assert_matches(force, "GeneralizedBorn", coords=DENSE)


def test_a_changed_model_is_refused_or_followed():
    force, refused = force_of("GBn", SA="ACE", kappa=0.7, cutoff=0.9), 0
    for text, replace in formulas(force):
        for other in nudged(text, TABLES):
            replace(other)
            if found := matched(force):
                assert_agrees(found.term, force, DENSE, tolerance=1e-12)
            refused += not found
        replace(text)
    assert refused > 20


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("U=r+sr2", "U=r+sr1"),
        ("max(or1, D)", "max(or2, D)"),
        ("max(or1, D)", "min(or1, D)"),
        ("1/or-tanh", "1/or-2*tanh"),
        ("psi^3", "psi^4"),
        ("charge1*charge2", "charge1*charge1"),
        ("4*B1*B2", "4*B1*B1"),
        ("(radius/B)^6", "(radius/B)^6+1e-20"),
        ("(radius/B)^6", "(radius/B)^6*x"),
        ("charge^2/B", "charge^2/or"),
    ],
)
def test_near_misses_do_not_match(old, new):
    force = force_of("OBC2", SA="ACE")
    for text, replace in formulas(force):
        replace(text.replace(old, new))
    assert matched(force) is None


def test_other_names_and_parameters_with_engulfed_atoms():
    force = add_particles(mm.CustomGBForce(), {"q": CHARGES, "size": RADII, "f": 2.4 * SCREENING})
    force.addComputedValue(
        "overlap",
        "step(r+s-a)*0.5*(1/L - 1/U + 0.25*(1/U^2 - 1/L^2)*(r - s*s/r) + 0.5*log(L/U)/r + C);"
        "C=2*(1/a - 1/L)*step(s-r-a); U=r+s; L=max(a, abs(r-s)); s=f2*(size2-0.01); a=size1-0.01",
        force.ParticlePair,
    )
    force.addComputedValue(
        "R", "1/(1/a - tanh(p - 0.8*p^2 + 4.85*p^3)/size); p=overlap*a; a=size-0.01", 0
    )
    force.addEnergyTerm("20*(size+0.15)^2*(size/R)^6 - 69.4675*(1 - 1/80)*q^2/R", 0)
    force.addEnergyTerm(
        "-138.935*(1 - 1/80)*q1*q2/sqrt(r^2 + R1*R2*exp(-r^2/(4*R1*R2)))", force.ParticlePair
    )
    assert assert_matches(force, "GeneralizedBorn", coords=DENSE).term.engulfed
    force.addExclusion(0, 1)
    assert matched(force) is None


def test_exclusions_that_no_term_heeds_and_global_parameters():
    force = force_of("OBC1")
    force.addExclusion(0, 1)
    assert_matches(force, "GeneralizedBorn", coords=DENSE)
    force.addGlobalParameter("lambda", 1.0)
    for text, replace in list(formulas(force))[2:]:
        replace("lambda*" + text)
    assert matched(force) is None


@pytest.mark.parametrize("model", ["HCT", "GBn2"])
def test_the_hessian_of_torch_func_is_that_of_the_kernels(model):
    term, coords = matched(force_of(model, SA="ACE", kappa=0.7)).term, torch.tensor(DENSE)
    torch.testing.assert_close(torch.func.hessian(term)(coords).view(81, 81), term.hessian(coords))
