"""PyTorch's own checks of an operator: its schema, fake rule, autograd and compilation."""

import pytest
import torch
from ops.cases import CASE, CASES, CUTOFF, each_case

from torchff.testing._opcheck import opcheck, with_leaves

# Compiling takes most of the time. A compiled energy runs its twin, whose backward runs its
# tangents. So each twin is compiled, and the other two for each way that arguments are laid out.
LAST_FORMS = {case.name: case for case in CASES}
LAYOUTS = {
    "periodic_torsion", "cmap", "slater-table", "nonbonded_from_clusters-table",
    "lennard_jones_tail", "multipole_pme", "induced_pair-scaled", "rotated_moment_sum",
}  # fmt: skip
assert CASE.keys() >= LAYOUTS


def check(name, arguments, compiles=True, **options):
    if not compiles:
        options["test_utils"] = ("test_schema", "test_autograd_registration", "test_faketensor")
    opcheck(getattr(torch.ops.torchff, name), arguments, **options)


@each_case()
def test_energies(case):
    check(case.name, with_leaves(case.arguments(rows=9)), str(case) in LAYOUTS)


@each_case()
def test_twins(case):
    arguments = with_leaves(case.arguments(rows=9)) | {"wanted": 1}
    check(f"{case.name}_and_gradients", arguments, LAST_FORMS[case.name] is case)


@each_case()
def test_tangents(case):
    arguments = case.arguments(rows=9)
    tangent = arguments[case.schema_names[0]].sin()
    arguments |= {"wanted": 1, "varied": 1, "tangents": [tangent]}
    check(f"{case.name}_tangents", arguments, str(case) in LAYOUTS)


@each_case(lambda case: case.forces)
def test_forces(case):
    arguments = case.arguments(rows=9)
    check(case.forces, arguments | {"forces": torch.ones_like(arguments["coords"])})


@pytest.mark.parametrize(
    ("name", "case"),
    [("compute_angles", "harmonic_angle"), ("compute_torsion", "harmonic_torsion")],
)
def test_measures(name, case):
    check(name, with_leaves(CASE[case].arguments(rows=9)))


@pytest.mark.parametrize(
    "method", ["", "_nsquared", "_cell_list", "_nsquared_out", "_cell_list_out"]
)
def test_searches(method):
    arguments = CASE["harmonic_bond"].arguments() | {"cutoff": CUTOFF, "max_npairs": 2000}
    arguments["pairs"] = torch.zeros(2000, 2, dtype=torch.int64)
    check(f"build_neighbor_list{method}", arguments)


def test_the_measured_list():
    name, arguments = "build_measured_neighbor_list", CASE["harmonic_bond"].arguments()
    check(name, arguments | {"cutoff": CUTOFF})
    # The check of compiled gradients cannot take an integer as the first result: see tests/ml.
    check(
        name, with_leaves(arguments) | {"cutoff": CUTOFF}, test_utils="test_autograd_registration"
    )


def test_cluster_lists():
    arguments = CASE["slater_from_clusters"].arguments()
    check("expand_cluster_list", arguments)
    check("pairs_within", arguments)
    check("refresh_cluster_list", arguments)
