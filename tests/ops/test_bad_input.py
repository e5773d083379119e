"""Each error names the argument, what was expected, and what came."""

import re

import pytest
import torch
from ops.cases import CASE, each_case, each_case_with, each_precision
from ops.compare import real_names
from ops.systems import TYPES, real

from torchff import ops


def tensors(arguments):
    return {name: value for name, value in arguments.items() if torch.is_tensor(value)}


def with_element(tensor, position, value):
    tensor = tensor.clone()
    tensor[position] = value
    return tensor


def assert_refused(case, change, message):
    with pytest.raises(ValueError, match=message):
        case.operator(**case.arguments() | change)


def shape_text(tensor):
    return re.escape(str(tuple(tensor.shape)))


@each_case()
def test_a_wrong_number_of_dimensions(case):
    for name, value in tensors(case.arguments()).items():
        for wrong in (value[None, None], value.flatten()[0]):
            message = rf"^{name} must have shape \(.+\).*, got {shape_text(wrong)}$"
            assert_refused(case, {name: wrong}, message)


@each_case()
def test_a_wrong_size(case):
    arguments = tensors(case.arguments())
    # These set a size, so any length is right for them.
    free = {"clusters", "atom_types" if "atom_types" in arguments else "sigma"}
    for name in arguments.keys() - ({"clusters"} if "coords" in arguments else free):
        wrong = arguments[name][..., :-1]
        message = rf"^{name} must have shape \(.+\).*, got {shape_text(wrong)}$"
        assert_refused(case, {name: wrong}, message)


@each_case()
def test_mixed_precisions(case):
    arguments, first = case.arguments(), case.schema_names[0]
    for name in set(real_names(arguments)) - {first}:
        message = f"^{name} must be float64, like {first}, got float32$"
        assert_refused(case, {name: arguments[name].float()}, message)


@each_case()
def test_an_unsupported_precision(case):
    first = case.schema_names[0]
    for dtype in ("float16", "bfloat16", "int64"):
        wrong = case.arguments()[first].to(getattr(torch, dtype))
        assert_refused(case, {first: wrong}, f"^{first} must be float32 or float64, got {dtype}$")


@each_case(lambda case: case.rows_name or case.on_clusters)
def test_indices_that_are_not_int64(case):
    arguments = case.arguments()
    for name in tensors(arguments).keys() - real_names(arguments):
        wanted = "uint8" if name == "clusters" else "int64"
        for dtype in ("int32", "float64"):
            wrong = arguments[name].to(getattr(torch, dtype))
            assert_refused(case, {name: wrong}, f"^{name} must be {wanted}, got {dtype}$")


@each_case()
def test_a_tensor_on_another_device(case):
    arguments, first = tensors(case.arguments()), case.schema_names[0]
    for name in arguments.keys() - {first}:
        message = f"^{name} must be on {arguments[first].device}, like {first}, got meta$"
        assert_refused(case, {name: arguments[name].to("meta")}, message)


@each_case(lambda case: case.rows_name)
def test_an_index_out_of_range(case, refuses_value):
    arguments, name = case.arguments(), case.rows_name
    wrong = [64, 2**32 + 1]
    if not case.allows_padding:
        wrong.append(-1)
    for value in wrong:
        rows = with_element(arguments[name], (70, -1), value)
        with refuses_value(f"^{name} must hold indices from 0 to 63, got {value} in row 70$"):
            case.operator(**arguments | {name: rows})


def test_an_error_on_another_thread_keeps_its_message(threads, refuses_value):
    case = CASE["harmonic_bond"]
    arguments = case.arguments(rows=3000)
    arguments["pairs"][2999, 0] = 64
    with threads(2), refuses_value("pairs must hold indices from 0 to 63, got 64 in row 2999"):
        case.operator(**arguments)


@each_case(lambda case: case.has_tables)
def test_a_type_out_of_range(case, refuses_value):
    arguments = case.arguments()
    for value in (TYPES, -1):
        types = with_element(arguments["atom_types"], 9, value)
        with refuses_value(f"^atom_types must hold indices from 0 to 2, got {value} in row 9$"):
            case.operator(**arguments | {"atom_types": types})


@each_precision
@each_case_with("coords")
def test_coordinates_that_are_not_finite(case, dtype, refuses_value):
    arguments = case.arguments(dtype=dtype, side=3)
    for atom, value in ((0, "nan"), (13, "inf"), (26, "-inf")):
        coords = with_element(arguments["coords"], (atom, 2), float(value))
        with refuses_value(f"^coords must be finite, got {value} for atom {atom}$"):
            case.operator(**arguments | {"coords": coords})


BAD_BOXES = {
    "[[0, 0, 0], [0, 0, 0], [0, 0, 0]]": [[0] * 3] * 3,
    "[[1, 2, 3], [4, 5, 6], [7, 8, 9]]": [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
    "[[1, 0, 0], [0, nan, 0], [0, 0, 1]]": [[1, 0, 0], [0, torch.nan, 0], [0, 0, 1]],
    "[[1, 0, 0], [0, 1, 0], [0, 0, inf]]": [[1, 0, 0], [0, 1, 0], [0, 0, torch.inf]],
}


@each_case()
def test_a_singular_box(case, refuses_value):
    arguments = case.arguments()
    arguments.pop("shifts", None)  # given shifts need no inverse of the box
    for text, box in BAD_BOXES.items():
        message = f"^box must hold finite, independent lattice vectors, got .*{re.escape(text)}$"
        with refuses_value(message):
            case.operator(**arguments | {"box": real(box)})


@each_case(lambda case: case.constants or "cutoff" in case.schema_names)
def test_a_scalar_that_is_nan(case):
    for name, value in case.arguments().items():
        if isinstance(value, float):
            assert_refused(case, {name: torch.nan}, f"^{name} must be .+, got nan$")


@each_case_with("cutoff")
def test_a_cutoff_that_is_not_positive(case):
    for cutoff in (0, -1):
        assert_refused(case, {"cutoff": cutoff}, f"^cutoff must be positive, got {cutoff}$")


@each_case_with("switch_distance")
def test_a_switch_outside_the_cutoff(case):
    for distance in (-0.1, 0.68, 2):
        message = f"^switch_distance must be between 0 and the cutoff, 0.68, got {distance}$"
        assert_refused(case, {"switch_distance": distance}, message)


MESH = r"mesh must be three sizes from 1 to 16384 with at most 2\^28 points, got "
EWALD, FIELD = "nonbonded_from_clusters-ewald", "nonbonded_from_clusters-table"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("pme", {"order": 3}, "order must be from 4 to 8, got 3"),
        ("pme", {"order": 9}, "order must be from 4 to 8, got 9"),
        ("pme", {"mesh": [8, 8]}, MESH + r"\(8, 8\)"),
        ("pme", {"mesh": [8, 0, 8]}, MESH + r"\(8, 0, 8\)"),
        ("pme", {"mesh": [8, 8, -8]}, MESH + r"\(8, 8, -8\)"),
        ("pme", {"mesh": [4096] * 3}, MESH + r"\(4096, 4096, 4096\)"),
        ("pme", {"alpha": 0}, "alpha must be positive, got 0"),
        ("pme", {"alpha": torch.inf}, "alpha must be finite, got inf"),
        ("ewald_exclusion", {"ewald_alpha": -1}, "ewald_alpha must be positive, got -1"),
        (EWALD, {"ewald_alpha": 0}, "ewald_alpha must be positive, got 0"),
        (EWALD, {"dielectric": 2}, "dielectric must be None when ewald_alpha is given, got 2"),
        (FIELD, {"dielectric": 0}, "dielectric must be positive, got 0"),
        (FIELD, {"atom_types": None}, r"sigma must have shape \(64,\), got \(3, 3\)"),
    ],
)
def test_bad_settings(name, change, message):
    assert_refused(CASE[name], change, f"^{message}$")


def test_atoms_too_far_out_to_place_on_the_mesh(refuses_value):
    arguments = CASE["pme"].arguments()
    coords = with_element(arguments["coords"], 5, 1e30)
    with refuses_value(r"coords must be within 1e\+08 cells of the origin, got atom 5 at"):
        ops.pme_energy(**arguments | {"coords": coords})


@each_case(lambda case: case.on_clusters)
def test_a_list_that_no_longer_fits(case, refuses_value):
    arguments = case.arguments()
    for change in (
        {"coords": with_element(arguments["coords"], (7, 0), arguments["coords"][7, 0] + 0.06)},
        {"box": 0.9 * arguments["box"]},
        {"box": None},
        {"cutoff": 0.75},
        {"clusters": case.arguments(side=3)["clusters"]},
    ):
        with refuses_value("clusters must fit coords, box and cutoff, got an outdated list"):
            case.operator(**arguments | change)


@each_case(lambda case: case.on_clusters)
def test_bytes_that_are_not_a_list(case, refuses_value):
    arguments = case.arguments()
    clusters = arguments["clusters"]
    for wrong in (clusters[:0], clusters[:-8], torch.zeros_like(clusters)):
        with refuses_value(r"clusters must be a list from torchff\.ops\.cluster_list, got other"):
            case.operator(**arguments | {"clusters": wrong})


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        (0b10, "pairs has no gradient, but one was wanted"),
        (0b10000, "box has no gradient, but one was wanted"),
        (0b1000000, "wanted must hold one bit for each of 6 arguments, got 64"),
        (-1, "wanted must hold one bit for each of 6 arguments, got -1"),
    ],
)
def test_a_gradient_that_does_not_exist(wanted, message):
    case = CASE["harmonic_bond"]
    arguments = case.arguments("open")
    with pytest.raises(ValueError, match=message):
        case.twin(wanted, **arguments)


@each_precision
@each_case()
def test_a_parameter_that_is_nan_gives_nan(case, dtype):
    arguments = case.arguments(dtype=dtype)
    for name in set(real_names(arguments)) - {"coords", "box"}:
        spoiled = {name: torch.full_like(arguments[name], torch.nan)}
        assert case.operator(**arguments | spoiled).isnan(), name
