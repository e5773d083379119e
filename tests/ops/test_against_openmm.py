"""Every operator's energy and forces are those of OpenMM's Reference platform."""

import math

import pytest
import torch
from ops import cases_cmm, cases_multipoles, cases_valence
from ops.cases import CASE, CASES, each_case, fused_clusters
from ops.compare import assert_agree, assert_near, evaluate
from ops.systems import COULOMB, CUTOFF, index, make_system

from torchff import ops

pytest.importorskip("openmm")
from ops import openmm_forces as restated

TOLERANCE = 1e-10
# OpenMM integrates the tail of a custom force numerically.
QUADRATURE_TOLERANCE = 1e-5
# In a smaller triclinic cell, the Reference platform's own neighbor search misses pairs.
SIDE = 6
# OpenMM has no CMM: test_cmm.py compares that with its authors' package.
COMPARED_ELSEWHERE = cases_valence.CASES + cases_multipoles.CASES + cases_cmm.CASES
each_cell = pytest.mark.parametrize("cell", ["open", "orthorhombic", "triclinic"])
each_periodic_cell = pytest.mark.parametrize("cell", ["orthorhombic", "triclinic"])


def check(function, arguments, forces, tolerance=TOLERANCE):
    expected = restated.openmm_results(forces, arguments["coords"], arguments["box"])
    assert_agree(evaluate(function, arguments, ["coords"]), expected, tolerance)


def is_table_on_clusters(case):
    return case.on_clusters and {"charges", "weights"}.isdisjoint(case.schema_names)


def test_no_operator_is_left_out():
    general = [case for case in CASES if case.rows_name or is_table_on_clusters(case)]
    assert {case.name for case in CASES if case not in general} == {
        "compute_nonbonded_energy_from_clusters",
        "compute_lennard_jones_tail_energy",
        "compute_pme_energy",
        "compute_ewald_energy",
        "compute_rotated_moment_sum",  # see test_frames.py
        "compute_multipole_pme_energy",  # see test_multipole_sums.py
        "compute_multipole_ewald_energy",
        "compute_screened_charge_energy",  # tests/ml compares it with lattice sums
        # tests/io compares these with OpenMM, as parts of whole forces.
        "compute_born_integral_sum",
        "compute_born_pair_energy",
        "compute_dispersion_pme_energy",
        "compute_lennard_jones_12_6_4_tail_energy",
    }


@each_cell
@each_case(lambda case: case.rows_name and case not in COMPARED_ELSEWHERE)
def test_listed_operators(case, cell):
    arguments = case.arguments(cell)
    check(case.operator, arguments, [restated.listed_force(case, arguments)])


@each_cell
@each_case(is_table_on_clusters)
def test_tables_on_clusters(case, cell):
    arguments = case.arguments(cell, side=SIDE)
    formula = restated.FORMULAS[case.reference.__name__]
    exclusions = make_system(cell, SIDE).exclusions
    names = case.schema_names[3 : case.schema_names.index("cutoff")]
    force = restated.table_force(formula, names, arguments, exclusions.tolist())
    check(case.operator, arguments, [force])


def fused_forces(method, arguments, exclusions):
    """A NonbondedForce, then a custom force if the Lennard-Jones parameters are tables."""
    table, names = "atom_types" in arguments, ["sigma", "epsilon"]
    per_atom = [] if table else [arguments[name] for name in names]
    force = restated.nonbonded_force(method, arguments["charges"], *per_atom, cutoff=CUTOFF)
    restated.set_switch(force, arguments.get("switch_distance"))
    for pair in exclusions:
        force.addException(*pair, 0, 1, 0)
    if table:
        return [force, restated.table_force(restated.LENNARD_JONES, names, arguments, exclusions)]
    return [force]


each_parameter_form = pytest.mark.parametrize("table", [False, True], ids=["atoms", "table"])
each_switch = pytest.mark.parametrize("switch", [None, 0.5])


def test_no_cutoff():
    case = fused_clusters("", table=False, cutoff=torch.inf)
    arguments = case.arguments("open")
    forces = fused_forces("NoCutoff", arguments, make_system("open").exclusions.tolist())
    check(case.operator, arguments, forces)


@each_cell
@each_switch
@each_parameter_form
@pytest.mark.parametrize("dielectric", [1.0, 78.3])
def test_reaction_field(dielectric, table, switch, cell):
    case = fused_clusters("", table, dielectric=dielectric, switch_distance=switch)
    arguments = case.arguments(cell, side=SIDE)
    method = "CutoffNonPeriodic" if cell == "open" else "CutoffPeriodic"
    forces = fused_forces(method, arguments, make_system(cell, SIDE).exclusions.tolist())
    forces[0].setReactionFieldDielectric(dielectric)
    check(case.operator, arguments, forces)


@each_periodic_cell
@each_switch
@each_parameter_form
def test_pme_with_exclusions_and_scaled_pairs(table, switch, cell):
    alpha, mesh = 4.1, [15, 16, 18]
    case = fused_clusters("", table, ewald_alpha=alpha, switch_distance=switch)
    arguments = case.arguments(cell, side=SIDE)
    exclusions = make_system(cell, SIDE).exclusions
    scaled = exclusions[::2]
    products = arguments["charges"][scaled].prod(1) / 1.2
    sigma, epsilon = torch.full_like(products, 0.3), torch.full_like(products, 0.4)

    forces = fused_forces("PME", arguments, exclusions.tolist())
    forces[0].setPMEParameters(alpha, *mesh)
    for pair, product in zip(scaled.tolist(), products.tolist(), strict=True):
        forces[0].addException(*pair, product, 0.3, 0.4, True)

    def energy(coords, box, charges, **rest):
        return (
            case.operator(coords=coords, box=box, charges=charges, **rest)
            + ops.pme_energy(coords, box, charges, mesh, alpha, 5, COULOMB)
            + ops.ewald_exclusion_energy(coords, exclusions, box, charges, COULOMB, alpha)
            + ops.nonbonded_exception_energy(coords, scaled, box, sigma, epsilon, products, COULOMB)
        )

    check(energy, arguments, forces)


@each_periodic_cell
@pytest.mark.parametrize("mesh", [[12, 12, 12], [15, 9, 21], [10, 15, 14], [7, 8, 5]], ids=str)
def test_reciprocal_space(mesh, cell):
    case = CASE["pme"]
    arguments = case.arguments(cell) | {"mesh": mesh}
    force = restated.nonbonded_force("PME", arguments["charges"])
    force.setPMEParameters(arguments["alpha"], *mesh)
    force.setIncludeDirectSpace(False)
    check(case.operator, arguments, [force])


def test_the_plain_ewald_sum():
    case, cutoff, tolerance = CASE["ewald"], 0.6, 1e-3
    arguments = case.arguments("orthorhombic")
    arguments["charges"] -= arguments["charges"].mean()
    force = restated.nonbonded_force("Ewald", arguments["charges"], cutoff=cutoff)
    force.setEwaldErrorTolerance(tolerance)
    force.setIncludeDirectSpace(False)
    # What OpenMM chooses for this box and tolerance. One wave more or less would show.
    chosen = {"alpha": math.sqrt(-math.log(2 * tolerance)) / cutoff, "waves": [4, 6, 6]}
    check(case.operator, arguments | chosen, [force])


def test_an_excluded_pair_beyond_the_cutoff_is_corrected():
    alpha, mesh, cutoff = 4.1, [15, 16, 18], 0.4
    arguments = CASE["pme"].arguments("orthorhombic")
    coords, box, charges = (arguments[name] for name in ("coords", "box", "charges"))
    near = {tuple(pair) for pair in ops.neighbor_list(coords, box, 0.6)[0].tolist()}
    far = index([(i, 0) for i in range(1, len(coords)) if (i, 0) not in near])
    assert len(far) > 10

    force = restated.nonbonded_force("PME", charges, cutoff=cutoff)
    force.setPMEParameters(alpha, *mesh)
    for pair in far.tolist():
        force.addException(*pair, 0, 1, 0)

    def energy(coords, box):
        clusters, zeros = ops.cluster_list(coords, box, cutoff, exclusions=far), 0 * charges
        return (
            ops.nonbonded_energy(
                coords, clusters, box, zeros, zeros, charges, COULOMB, cutoff, ewald_alpha=alpha
            )
            + ops.pme_energy(coords, box, charges, mesh, alpha, 5, COULOMB)
            + ops.ewald_exclusion_energy(coords, far, box, charges, COULOMB, alpha)
        )

    check(energy, {"coords": coords, "box": box}, [force])


@each_switch
@each_parameter_form
def test_tail(table, switch):
    case = CASE["lennard_jones_tail-table" if table else "lennard_jones_tail"]
    arguments = case.arguments() | {"switch_distance": switch}
    coords = make_system().coords
    if table:
        arguments |= {name: arguments[name] * arguments[name].T for name in ("sigma", "epsilon")}

    def openmm_energy(corrected):
        uncharged = arguments | {"charges": 0 * coords[:, 0]}
        force = fused_forces("CutoffPeriodic", uncharged, [])[-1]
        (force.setUseLongRangeCorrection if table else force.setUseDispersionCorrection)(corrected)
        return restated.openmm_results([force], coords, arguments["box"])["energy"]

    expected = openmm_energy(True) - openmm_energy(False)
    assert_near(case.operator(**arguments), expected, QUADRATURE_TOLERANCE if table else TOLERANCE)
