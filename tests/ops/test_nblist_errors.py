"""Bad input to the searches is refused by name."""

import math
import re

import pytest
import torch

from torchff import ops


def padded(name, **defaults):
    operator = getattr(torch.ops.torchff, f"build_neighbor_list_{name}")
    return lambda **given: operator(**{key: make() for key, make in defaults.items()} | given)


def buffer():
    return torch.zeros(9, 2, dtype=torch.int64)


LISTED = {"neighbor_list": ops.neighbor_list, "cluster_list": ops.cluster_list}
PADDED = {
    "nsquared": padded("nsquared"),
    "cell_list": padded("cell_list"),
    "nsquared_out": padded("nsquared_out", pairs=buffer),
    "cell_list_out": padded("cell_list_out", pairs=buffer),
}
SEARCHES = LISTED | PADDED


def call(search, **changes):
    arguments = {
        "coords": torch.arange(12.0).view(4, 3) / 9,
        "box": 2 * torch.eye(3),
        "cutoff": 0.9,
    }
    return SEARCHES[search](**arguments | changes)


def refuses(message):
    return pytest.raises(ValueError, match=re.escape(message))


@pytest.mark.parametrize("search", SEARCHES)
def test_shapes_and_dtypes(search):
    with refuses("coords must have shape (N, 3), got (4, 2)"):
        call(search, coords=torch.zeros(4, 2))
    with refuses("coords must have shape (N, 3), got (1, 2, 4, 3)"):
        call(search, coords=torch.zeros(1, 2, 4, 3))
    with refuses("coords must be float32 or float64, got int64"):
        call(search, coords=torch.zeros(4, 3, dtype=torch.int64))
    with refuses("coords must be float32 or float64, got float16"):
        call(search, coords=torch.zeros(4, 3, dtype=torch.float16))
    with refuses("box must have shape (3, 3), got (3,)"):
        call(search, box=torch.ones(3))
    with refuses("box must be float32, like coords, got float64"):
        call(search, box=torch.eye(3, dtype=torch.float64))


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("cutoff", [0, -1, math.nan])
def test_the_cutoff(cutoff, search):
    with refuses(f"cutoff must be positive, got {cutoff}"):
        call(search, cutoff=cutoff)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("value", [math.nan, -math.inf])
@pytest.mark.parametrize("atom", [1, 100])
def test_coordinates_that_are_not_finite(atom, value, search, refuses_value):
    coords = torch.zeros(101, 3)
    coords[atom, 2] = value
    with refuses_value(f"coords must be finite, got {value} for atom {atom}$"):
        call(search, coords=coords)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("row", [[0, 0, 0], [2, 2, 0], [0, 0, math.nan], [0, 0, math.inf]], ids=str)
def test_a_singular_box(row, search, refuses_value):
    with refuses_value("box must hold finite, independent lattice vectors"):
        call(search, box=torch.tensor([[2.0, 0, 0], [0, 2, 0], row]))


def test_a_slab_with_parallel_vectors(refuses_value):
    box = torch.tensor([[2.0, 0, 0], [0, 2, 0], [4, 0, 0]])
    with refuses_value("box must hold finite, independent lattice vectors"):
        call("neighbor_list", box=box, periodic=(True, False, True))


@pytest.mark.parametrize("search", SEARCHES)
def test_an_atom_too_many_cells_away(search, refuses_value):
    with refuses_value("coords must be within .* cells of the origin, got atom 1"):
        call(search, coords=torch.tensor([[0, 0, 0], [0, 1e12, 0]]))


@pytest.mark.parametrize("search", LISTED)
@pytest.mark.parametrize("cutoff", [1e4, math.inf])
def test_a_cutoff_that_reaches_too_many_images(cutoff, search, refuses_value):
    with refuses_value("cutoff must reach at most .* images of the box.*in the same units"):
        call(search, cutoff=cutoff)


@pytest.mark.parametrize("search", LISTED)
def test_exclusions(search, refuses_value):
    with refuses("exclusions must have shape (N, 2), got (2,)"):
        call(search, exclusions=torch.tensor([0, 1]))
    with refuses("exclusions must be int64, got int32"):
        call(search, exclusions=torch.tensor([[0, 1]], dtype=torch.int32))
    for index in (4, -1, 2**32):
        with refuses_value(f"exclusions must hold indices from 0 to 3, got {index} in row 1"):
            call(search, exclusions=torch.tensor([[0, 1], [2, index]]))


@pytest.mark.parametrize("search", PADDED)
def test_compressed_exclusions(search, refuses_value):
    def call_with(starts, columns):
        starts, columns = (None if x is None else torch.tensor(x) for x in (starts, columns))
        call(search, excl_row_ptr=starts, excl_col_indices=columns)

    with refuses("excl_row_ptr must have shape (5,), got None"):
        call_with(None, [1, 0])
    with refuses("excl_col_indices must have shape (N,), got None"):
        call_with([0, 1, 2, 2, 2], None)
    with refuses("excl_row_ptr must have shape (5,), got (4,)"):
        call_with([0, 1, 2, 2], [1, 0])
    for starts in ([1, 1, 2, 2, 2], [0, 1, 2, 2, 3], [0, 9, 1, 2, 2]):
        with refuses_value("excl_row_ptr must rise from 0 to 2, the length of excl_col_indices"):
            call_with(starts, [1, 0])
    with refuses_value("excl_col_indices must hold indices from 0 to 3, got 4"):
        call_with([0, 1, 2, 2, 2], [1, 4])


@pytest.mark.parametrize("search", ["cell_list", "cell_list_out"])
def test_a_cell_list_needs_a_box(search):
    with refuses("box must have shape (3, 3), got None"):
        call(search, box=None)


@pytest.mark.parametrize("search", ["nsquared_out", "cell_list_out"])
def test_the_buffer(search):
    with refuses("pairs must have shape (N, 2), got (2, 9)"):
        call(search, pairs=buffer().T)
    with refuses("pairs must be int64, got int32"):
        call(search, pairs=buffer().int())


@pytest.mark.parametrize("search", ["nsquared_out", "cell_list_out"])
def test_a_buffer_whose_rows_share_memory(search):
    with refuses("pairs must have memory for each element, got an expanded tensor"):
        call(search, pairs=buffer()[:1].expand(9, 2))


def test_the_periodic_flags():
    with refuses("periodic must hold 3 flags, got 2"):
        call("neighbor_list", periodic=(True, False))


def test_the_options_of_a_cluster_list():
    with refuses("skin must be zero or positive, got -0.1"):
        call("cluster_list", skin=-0.1)
    with refuses("skin must be finite, got inf"):
        call("cluster_list", skin=math.inf)
    with refuses("leading must have shape (4,), got (3,)"):
        call("cluster_list", leading=torch.ones(3, dtype=torch.bool))
    with refuses("leading must be bool, got float32"):
        call("cluster_list", leading=torch.ones(4))
    with refuses("previous must be uint8, got int64"):
        call("cluster_list", previous=buffer())


@pytest.mark.parametrize(
    "spoil",
    [lambda x: x[:0], lambda x: x[:-8], lambda x: x[8:], torch.zeros_like, torch.bitwise_not],
    ids=["empty", "no end", "no start", "zeros", "inverted"],
)
def test_bytes_that_are_not_a_list(spoil, refuses_value):
    spoiled = spoil(call("cluster_list"))
    with refuses_value("previous must be a list from torchff.ops.cluster_list"):
        call("cluster_list", previous=spoiled)
    with refuses_value("clusters must be a list from torchff.ops.cluster_list"):
        ops.expand_cluster_list(spoiled)
