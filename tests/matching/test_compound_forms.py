"""AMOEBA's valence terms, from the compound bonds that OpenMM makes of them."""

import re

import numpy as np
import openmm as mm
import pytest
import torch
from matching.custom_forces import ATOMS, BOX, COORDS, ITEMS, matched, reference, system_of
from openmm.app.internal import amoebaforces

import torchff
from torchff.io.converters import CONVERTERS
from torchff.io.converters.base import Conversion

SERIES = (-0.014, 5.6e-05, -7e-07, 2.2e-08)
KINDS = {
    "InPlaneAngle": SERIES,
    "OutOfPlaneBend": SERIES,
    "PiTorsion": (),
    "StretchBend": (),
    "StretchTorsion": (),
    "AngleTorsion": (),
}


def openmm_form(kind):
    """The width, formula and parameters that OpenMM gives it."""
    system = mm.System()
    force = getattr(amoebaforces, f"Amoeba{kind}ForceBuilder")(*KINDS[kind]).getForce(system)
    names = map(force.getPerBondParameterName, range(force.getNumPerBondParameters()))
    return force.getNumParticlesPerBond(), force.getEnergyFunction(), list(names)


def compound(width, text, names, periodic=False, rows=None):
    force, rng = mm.CustomCompoundBondForce(width, text), np.random.default_rng(2)
    for name in names:
        force.addPerBondParameter(name)
    for row in rows or [rng.choice(ATOMS, width, replace=False).tolist() for _ in range(ITEMS)]:
        force.addBond(row, rng.uniform(0.5, 2, len(names)))
    force.setUsesPeriodicBoundaryConditions(periodic)
    return force


def expected_of(force, coords):
    """OpenMM takes seconds to differentiate a projection, so the generic term stands in there."""
    if "pointangle" not in force.getEnergyFunction():
        return reference(force, coords)
    conversion = Conversion(system_of(), torch.float64, None)
    term = CONVERTERS["CustomCompoundBondForce"].convert(force, conversion)
    return [each.numpy() for each in term.energy_and_forces(torch.tensor(coords))]


def assert_matches(force, kind, coords=COORDS):
    found = matched(force)
    assert type(found.term).__name__ == kind
    results = found.term.energy_and_forces(torch.tensor(coords), torch.tensor(BOX))
    for actual, expected in zip(results, expected_of(force, coords), strict=True):
        assert np.any(expected)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-10 * np.abs(expected).max())
    return found


def edited(kind, *changes):
    width, text, names = openmm_form(kind)
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return compound(width, text, names)


@pytest.mark.parametrize("kind", KINDS)
def test_as_openmm_writes_it(kind):
    found = assert_matches(edited(kind), kind)
    assert found.name == re.sub(r"(?<=.)(?=[A-Z])", "_", kind).lower()


@pytest.mark.parametrize("kind", KINDS)
def test_with_the_particles_in_another_order(kind):
    width, text, names = openmm_form(kind)
    turned = re.sub(r"\b([pxyz])(\d)\b", lambda m: f"{m[1]}{int(m[2]) % width + 1}", text)
    assert_matches(compound(width, turned, names), kind)


@pytest.mark.parametrize("kind", KINDS)
def test_a_periodic_one_matches_unless_it_subtracts_positions(kind):
    force = compound(*openmm_form(kind), periodic=True)
    if "point" in force.getEnergyFunction():
        assert matched(force) is None
    else:
        assert_matches(force, kind)


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        (
            "InPlaneAngle",
            "nx*(x2-x3) + ny*(y2-y3) + nz*(z2-z3)",
            "nx*(x2-x1)+ny*(y2-y1)+nz*(z2-z1)",
        ),
        ("InPlaneAngle", "k*(d^2 + ", "k*d^2/3 + 0*(d^2 + "),
        (
            "OutOfPlaneBend",
            "x2, y2, z2, x4, y4, z4, projx, projy, projz",
            "projx,projy,projz,x1,y1,z1,x2,y2,z2",
        ),
        ("PiTorsion", "2*k*sin(phi)^2", "k*(1 - cos(2*phi))/2"),
        ("PiTorsion", "x3+c1x, y3+c1y, z3+c1z", "x3-2*c1x, y3-2*c1y, z3-2*c1z"),
        ("StretchBend", "k2*(distance(p2,p3)-r23)", "k1*(0.2 - 2*distance(p3,p2))"),
        ("StretchTorsion", "cos(2*phi+phase2)", "cos(phase2 - 5*phi)"),
        ("AngleTorsion", "dihedral(p1,p2,p3,p4)", "dihedral(p4,p3,p2,p1)"),
    ],
)
def test_other_spellings_and_constants(kind, old, new):
    assert_matches(edited(kind, (old, new)), kind)


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("InPlaneAngle", "projx = x2-nx*dot", "projx = x2+0.1-nx*dot"),
        ("InPlaneAngle", "d=theta-theta0", "d=theta-theta0*x1"),
        ("OutOfPlaneBend", "theta = ", "theta = 0.1 + "),
        ("OutOfPlaneBend", "x4, y4, z4, projx", "x2, y2, z2, projx"),
        ("PiTorsion", "sin(phi)^2", "sin(phi)"),
        ("PiTorsion", "x3+c1x", "x3-c1x"),
        ("PiTorsion", "d14x = x1-x4", "d14x = x1-x3"),
        ("StretchBend", "distance(p2,p3)", "distance(p1,p3)"),
        ("StretchBend", "-r23)", "-r23)^2"),
        ("StretchBend", "(k1*", "k1 + (k1*"),
        ("StretchTorsion", "2*phi+", "2.5*phi+"),
        ("StretchTorsion", "phi3=1+", "phi3=2+"),
        ("StretchTorsion", "v33*(distance(p3,p4)", "v33*(angle(p2,p3,p4)"),
        ("AngleTorsion", "v23*(angle(p2,p3,p4)", "v23*(angle(p2,p4,p3)"),
    ],
)
def test_near_misses_stay_generic(kind, old, new):
    assert matched(edited(kind, (old, new))) is None


def test_a_global_parameter_keeps_it_generic():
    force = edited("StretchBend", ("(k1*", "scale*(k1*"))
    force.addGlobalParameter("scale", 0.5)
    assert matched(force) is None


def test_periodicities_with_no_energy_get_no_rows():
    force = compound(*openmm_form("AngleTorsion"), rows=[[0, 1, 3, 9]])
    force.setBondParameters(0, [0, 1, 3, 9], [0, 0, 2, 3, 0, 0, 1.9, 2.0, 0, np.pi, 0.5])
    assert assert_matches(force, "AngleTorsion").term.periodicity.tolist() == [1, 3]


def flat_coords(height):
    """Ethene in the xy plane, in the order of a pi-torsion, with its first carbon lifted."""
    coords = COORDS.copy()
    coords[:6, :2] = [[-0.06, 0.09], [-0.05, -0.1], [0, 0], [0.13, 0.01], [0.19, 0.1], [0.2, -0.08]]
    coords[:6, 2] = [0, 0, height, 0, 0, 0]
    return coords


PLANAR = {"InPlaneAngle": [0, 2, 1, 3], "OutOfPlaneBend": [0, 2, 1, 3], "PiTorsion": [*range(6)]}


def planar(kind):
    force = compound(*openmm_form(kind), rows=[PLANAR[kind]])
    coords = flat_coords(1e-4)
    coords[4, 2] = 1e-4
    return force, coords


@pytest.mark.parametrize("kind", PLANAR)
def test_near_the_plane_even_in_float32(kind):
    force, coords = planar(kind)
    assert_matches(force, kind, coords=coords)
    forces = matched(force, torch.float32).term.energy_and_forces(torch.tensor(coords).float())[1]
    expected = expected_of(force, coords)[1]
    np.testing.assert_allclose(forces, expected, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize("kind", PLANAR)
def test_in_the_plane_the_forces_are_finite_and_the_hessian_is_the_limit(kind):
    force, coords = planar(kind)[0], torch.tensor(flat_coords(0.0))
    term = matched(force).term
    expected = expected_of(force, coords.numpy())[1]
    forces = term.energy_and_forces(coords)[1]
    np.testing.assert_allclose(forces, expected, rtol=1e-10, atol=1e-12)

    hessian, nearby = term.hessian(coords[:6]), term.hessian(torch.tensor(flat_coords(-1e-9))[:6])
    assert hessian[2::3, 2::3].abs().max() > 1
    np.testing.assert_allclose(hessian, nearby, atol=1e-6 * nearby.abs().max())


# From the Reference platform of OpenMM 8.6.1: the energy, and the force on the vertex.
RECORDED = {
    "InPlaneAngle": (44738.75618938009, [2089895.5847930103, 150253.9309328309, 0.0]),
    "OutOfPlaneBend": (
        123.9293353528686,
        [-1649.0852899913516, -126.85271461471939, -7188.320494834098],
    ),
}


@pytest.mark.parametrize("kind", RECORDED)
def test_openmms_values_for_the_bends(kind):
    energy, forces = matched(planar(kind)[0]).term.energy_and_forces(
        torch.tensor(flat_coords(0.03))
    )
    assert energy.item() == pytest.approx(RECORDED[kind][0], rel=1e-12)
    np.testing.assert_allclose(forces[2], RECORDED[kind][1], rtol=1e-10, atol=1e-9)


def test_the_reference_has_the_hessian_of_a_flat_bend():
    term = torchff.OutOfPlaneBend([PLANAR["OutOfPlaneBend"]], 3.0, dtype=torch.float64)
    coords = torch.tensor(flat_coords(0.0))[:4]
    expected = torch.autograd.functional.hessian(
        lambda x: torchff.reference.out_of_plane_bend_energy(x, term.atoms, term.k), coords
    )
    np.testing.assert_allclose(term.hessian(coords), expected.reshape(12, 12), atol=1e-9)
