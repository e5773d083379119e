"""Every operator's energy and first derivatives are those of torchff.reference."""

import pytest
import torch
from ops.cases import CASES, each_case, each_precision
from ops.compare import (
    TOLERANCE,
    assert_agree,
    assert_near,
    assert_same_bits,
    evaluate,
    real_names,
)
from ops.systems import CELLS

from torchff import ops

MEASURES = {"compute_angles", "compute_torsion"}  # see test_measures.py
MEASURES |= {"compute_rotation_matrices"}  # see test_frames.py
LONG_RANGE = {f"{kind}_long_range{form}" for kind in ("ewald", "pme") for form in ("", "_all")}
LONG_RANGE |= {"_moduli_error"}  # see test_long_range.py
FROM_ATOM_PAIRS = {  # see test_multipole_pairs.py
    f"compute_{name}_from_atom_pairs"
    for name in ("multipolar_energy", "multipolar_energy_and_fields", "amoeba_induced_field")
}
LATE_ERRORS = {"check_device", "_device_mailbox"}
DYNAMICS = {"_advance_atoms", "_draw_normals"}  # see tests/md
SITES = {f"_{verb}_sites{form}" for verb in ("place", "spread") for form in ("", "_in_place")}


def test_the_table_has_every_operator():
    registered = {
        name.removeprefix("torchff::")
        for name in torch._C._dispatch_get_all_op_names()
        if name.startswith("torchff::") and "extension_" not in name  # other tests compile those
    }
    searches = {name for name in registered if "neighbor_list" in name or "cluster_list" in name}
    listed = {case.name for case in CASES}
    listed |= {f"{name}_{form}" for name in listed for form in ("and_gradients", "tangents")}
    listed |= {case.forces for case in CASES if case.forces}
    listed |= {f"_{case.name}_add_gradient" for case in CASES if case.schema_names[0] == "coords"}
    registered -= (
        LONG_RANGE | FROM_ATOM_PAIRS | {"pairs_within", "_dipole_tensors", "_dipole_fields"}
    )
    # These solve for induced moments, and are tested through their terms.
    registered -= {name for name in registered if name.startswith("_polarizable_")}
    registered -= {name for name in registered if name.startswith("_cmm_water_")}
    registered -= {name for name in registered if name.startswith("cmm_")}  # see test_cmm.py
    registered -= {"compute_cmm_polarization_real_space", "compute_lengths"}
    assert registered - searches - LATE_ERRORS - DYNAMICS - SITES == listed | MEASURES


@each_precision
@pytest.mark.parametrize(
    ("case", "cell"),
    [(case, cell) for case in CASES for cell in CELLS if cell != "open" or not case.needs_box],
    ids=str,
)
def test_energy_and_gradients(case, cell, dtype):
    results = case.check(case.arguments(cell, dtype), cell)
    for name, value in results.items():
        assert value.any(), f"{name} is zero, so the case checks nothing"


@each_precision
@each_case()
def test_asking_for_fewer_gradients_changes_none(case, dtype):
    arguments = case.arguments(dtype=dtype)
    expected = evaluate(case.operator, arguments)
    energy = case.operator(**arguments)
    assert energy.dtype == dtype
    assert_near(energy, expected["energy"], TOLERANCE[dtype])
    for name in real_names(arguments):
        assert_agree(expected, evaluate(case.operator, arguments, [name]), TOLERANCE[dtype])


@each_case()
@pytest.mark.usefixtures("reproducible")
def test_the_twin_returns_a_float64_energy_then_gradients_in_argument_order(case):
    arguments = case.arguments(dtype=torch.float32)
    expected = evaluate(case.operator, arguments)
    names = [name for name in case.schema_names if name in expected]
    wanted = sum(1 << case.schema_names.index(name) for name in names)
    energy, *gradients = case.twin(wanted, **arguments)
    assert energy.dtype == torch.float64
    results = {"energy": energy.float(), **dict(zip(names, gradients, strict=True))}
    assert_same_bits(results, expected)


def _function(case):
    """The function in torchff.ops that has the name of the case's reference."""
    if case.on_clusters and "nonbonded" not in case.name:
        return None
    return getattr(ops, case.reference.__name__, None)


@each_case(_function)
@pytest.mark.usefixtures("reproducible")
def test_the_typed_function_passes_every_argument_on(case):
    arguments = case.arguments()
    assert_same_bits(evaluate(_function(case), arguments), evaluate(case.operator, arguments))


@each_case(_function)
@pytest.mark.usefixtures("reproducible")
def test_function_operator_and_reference_have_the_same_defaults(case):
    schema = case.operator.default._schema
    optional = {argument.name for argument in schema.arguments if argument.has_default_value()}
    arguments = {
        name: value
        for name, value in case.arguments().items()
        if name not in optional - {"atom_types"}
    }
    assert_same_bits(evaluate(_function(case), arguments), case.check(arguments))


@each_precision
@each_case(lambda case: case.rows_name)
def test_row_counts_around_the_simd_widths(case, dtype):
    for rows in (3, 15, 16, 17, 64, 65):
        case.check(case.arguments("open", dtype, rows=rows), "open")


@each_precision
@each_case(lambda case: case.on_clusters)
def test_cells_smaller_than_the_cutoff(case, dtype):
    for side in (2, 3):
        case.check(case.arguments(dtype=dtype, side=side), side=side)


@each_case(lambda case: case.on_clusters)
def test_one_atom_among_its_own_images(case):
    arguments = case.arguments(side=1)
    results, expected = evaluate(case.operator, arguments), case.expected(arguments, side=1)
    del expected["coords"]  # the images' forces cancel, so only rounding is left
    assert results["coords"].abs().max() <= 1e-14 * results["box"].abs().max()
    assert_agree(results, expected, TOLERANCE[torch.float64])


@pytest.mark.large
@each_case()
@pytest.mark.usefixtures("reproducible")
def test_several_threads(case, threads):
    # Enough atoms and rows for each driver to split its work.
    arguments = case.arguments(side=21, rows=3101)
    expected = case.expected(arguments, side=21)
    for count in (2, 3):
        with threads(count):
            results, again = (evaluate(case.operator, arguments) for _ in range(2))
        assert_agree(results, expected, TOLERANCE[torch.float64])
        assert_same_bits(again, results)


@each_precision
@each_case()
@pytest.mark.usefixtures("reproducible")
def test_same_bits_after_a_call_with_other_inputs(case, dtype):
    first = evaluate(case.operator, case.arguments(dtype=dtype))
    evaluate(case.operator, case.arguments("orthorhombic", dtype))
    assert_same_bits(evaluate(case.operator, case.arguments(dtype=dtype)), first)
