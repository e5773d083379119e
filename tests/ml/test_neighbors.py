"""The neighbor list for graph networks, against brute force, ASE and finite differences."""

import io
import itertools

import ase
import brute_force
import numpy as np
import pytest
import torch
from ase.neighborlist import neighbor_list as ase_neighbor_list
from numpy.testing import assert_allclose, assert_array_equal
from torch.testing import assert_close

from torchff.ml import neighbor_list

SKEWED = np.array([[1.0, 0.1, 0.0], [3.3, 1.2, 0.1], [0.2, -0.4, -0.9]])  # unreduced, left-handed
AXES = list(itertools.product([True, False], repeat=3))


def sorted_rows(pairs, shifts, *values):
    rows = np.hstack([pairs, shifts])
    order = np.lexsort(rows.T[::-1])
    return [each[order] for each in (rows, *values)]


def as_arrays(found):
    return [each.detach().cpu().numpy() for each in found]


def check(found, systems, cutoff, full, tolerance=1e-12):
    """`systems` holds the coordinates, box and flags of each."""
    expected, start = [], 0
    for coords, box, periodic in systems:
        rows = brute_force.pairs_within(coords, box, cutoff, periodic=periodic)
        if full:
            rows = np.vstack([rows, np.hstack([rows[:, [1, 0]], -rows[:, 2:]])])
        expected.append(rows + np.array([start, start, 0, 0, 0]))
        start += len(coords)
    pairs, shifts, vectors, distances = as_arrays(found)
    rows = np.hstack([pairs, shifts])
    order = brute_force.in_order
    assert_array_equal(order(rows), order(np.vstack(expected)))
    assert len(np.unique(rows, axis=0)) == len(rows)

    owners = np.repeat(np.arange(len(systems)), [len(each[0]) for each in systems])[pairs[:, 0]]
    assert (np.diff(owners) >= 0).all()
    coords, boxes = np.vstack([each[0] for each in systems]), np.array([s[1] for s in systems])
    exact = brute_force.vectors(coords, None, rows) + np.einsum("pa,pak->pk", shifts, boxes[owners])
    assert_allclose(vectors, exact, rtol=0, atol=tolerance)
    assert_allclose(distances, np.linalg.norm(exact, axis=1), rtol=0, atol=tolerance)


def joined(systems, dtype=torch.float64):
    coords, boxes, periodic = zip(*systems, strict=True)
    batch = np.repeat(np.arange(len(systems)), [len(each) for each in coords])
    return {
        "coords": torch.tensor(np.vstack(coords), dtype=dtype),
        "box": torch.tensor(np.array(boxes), dtype=dtype),
        "batch": torch.tensor(batch),
        "periodic": torch.tensor(periodic),
    }


@pytest.mark.parametrize("periodic", AXES)
def test_against_ase(rng, periodic):
    cell = SKEWED * np.c_[list(periodic)]  # ASE leaves an open axis without a vector
    coords = rng.uniform(0, 1.2, (9, 3)) + rng.integers(-2, 3, (9, 3)) @ cell
    atoms = ase.Atoms(positions=coords, cell=cell, pbc=periodic)
    i, j, *rest = ase_neighbor_list("ijSDd", atoms, 1.3)
    found = neighbor_list(torch.tensor(coords), torch.tensor(cell), 1.3, periodic=atoms.pbc)
    expected = sorted_rows(np.c_[i, j], *rest)
    for ours, theirs in zip(sorted_rows(*as_arrays(found)), expected, strict=True):
        assert_allclose(ours, theirs, rtol=0, atol=1e-12)


@pytest.mark.parametrize("full", [True, False])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-7)])
def test_a_mixed_batch_far_from_its_cells(rng, full, dtype, tolerance):
    systems = []
    for size, periodic in zip([5, 1, 0, 37, 12, 4, 3, 70, 0], [*AXES, AXES[0]], strict=True):
        box = SKEWED * rng.uniform(0.6, 1.5)
        coords = rng.uniform(0, 1.5, (size, 3)) + rng.integers(-40, 40, (size, 3)) * periodic @ box
        systems.append((*(np.float32(each).astype(float) for each in (coords, box)), periodic))
    found = neighbor_list(cutoff=0.9, full=full, **joined(systems, dtype))
    assert [each.dtype for each in found] == [torch.int64, torch.int64, dtype, dtype]
    check(found, systems, 0.9, full, tolerance)


@pytest.mark.large
@pytest.mark.parametrize("sizes", [[3, 24, 17] * 70, [255, 256, 257], [700, 2]])
def test_threads_give_the_same_list(rng, sizes):
    box, axes = 1.5 * np.eye(3), [AXES[7], AXES[7], AXES[7], AXES[1]]
    systems = [(rng.uniform(0, 1.5, (n, 3)), box, axes[k % 4]) for k, n in enumerate(sizes)]
    before, found = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            found.append(neighbor_list(cutoff=0.7, full=False, **joined(systems)))
    finally:
        torch.set_num_threads(before)
    assert_close(found[1], found[0], rtol=0, atol=0)
    check(found[1], systems, 0.7, False)


def test_frames_with_one_box(rng):
    frames = rng.uniform(0, 1, (3, 6, 3))
    found = neighbor_list(torch.tensor(frames), torch.tensor(SKEWED), 0.8, periodic=AXES[1])
    check(found, [(frame, SKEWED, AXES[1]) for frame in frames], 0.8, True)


@pytest.mark.parametrize(("cutoff", "count"), [(1 - 1e-12, 0), (1.0, 6), (1.5, 18)])
def test_one_atom_meets_its_images_up_to_the_cutoff(cutoff, count):
    assert len(neighbor_list(torch.zeros(1, 3), torch.eye(3), cutoff).pairs) == count


@pytest.mark.parametrize("periodic", [False, np.False_, [False] * 3, [np.zeros(3, bool)] * 2])
def test_ways_to_turn_periodicity_off(periodic):
    coords = torch.tensor([[0.0, 0.0, 0.0], [0.9, 0.0, 0.0]]).repeat(2, 1, 1)
    found = neighbor_list(coords, torch.eye(3), 0.95, periodic=periodic, full=False)
    assert found.pairs.tolist() == [[1, 0], [3, 2]]
    assert not found.shifts.any()


@pytest.mark.parametrize("atoms", [0, 1])
def test_no_pairs_give_gradients_of_zero(atoms):
    leaves = torch.zeros(atoms, 3, requires_grad=True), torch.eye(3).requires_grad_()
    found = neighbor_list(*leaves, 0.5, batch=torch.zeros(atoms, dtype=torch.int64))
    assert [each.shape for each in found] == [(0, 2), (0, 3), (0, 3), (0,)]
    assert_close(torch.autograd.grad(found.distances.sum(), leaves), [0 * x for x in leaves])


def small_batch(rng):
    systems = [(rng.uniform(-1, 2, (2, 3)), SKEWED, AXES[0])]
    systems.append((rng.uniform(0, 1, (2, 3)), np.diag([0.7, 0.8, 0.0]), AXES[1]))
    given = joined(systems)
    return given.pop("coords"), given.pop("box"), given


def energy_of(found):
    return (found.vectors[:, 0] * found.vectors[:, 1] * found.distances.cos()).sum()


@pytest.mark.parametrize("layout", ["concatenated", "frames", "one box", "no box"])
def test_derivatives_in_every_mode(rng, layout):
    coords, box, options = small_batch(rng)
    if layout == "frames":
        coords, options = coords.view(2, 2, 3), {"periodic": options["periodic"]}
    inputs = {"one box": (coords, box[0].clone()), "no box": (coords / 3,)}.get(
        layout, (coords, box)
    )

    def results(coords, box=None):
        found = neighbor_list(coords, box, 0.9, full=False, **options)
        assert len(found.pairs)
        # Sums, because a move may change the order of the pairs.
        return energy_of(found), found.vectors.pow(4).sum(0), found.distances.sum()

    leaves = [each.requires_grad_() for each in inputs]
    torch.manual_seed(0)
    assert torch.autograd.gradcheck(results, leaves, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(results, leaves, check_fwd_over_rev=True, fast_mode=True)


def test_hessians_by_torch_func(rng):
    coords, box, options = small_batch(rng)

    def energy(coords, box):
        return energy_of(neighbor_list(coords, box, 0.9, **options))

    expected = torch.autograd.functional.hessian(energy, (coords, box))
    for outer, inner in itertools.product([torch.func.jacfwd, torch.func.jacrev], repeat=2):
        assert_close(outer(inner(energy, (0, 1)), (0, 1))(coords, box), expected)


def test_coincident_atoms_and_nan_on_an_open_axis_leave_gradients_finite():
    coords, box = torch.zeros(2, 3), torch.eye(3)
    box[1:] = torch.nan

    def total(coords, box):
        return neighbor_list(coords, box, 1.1, periodic=[True, False, False]).distances.sum()

    expected = torch.zeros(2, 3), torch.diag(torch.tensor([8.0, 0.0, 0.0]))
    assert_close(torch.func.grad(total, (0, 1))(coords, box), expected)
    assert_close(torch.autograd.functional.jacobian(total, (coords, box)), expected)


class Network(torch.nn.Module):
    def forward(
        self, coords: torch.Tensor, box: torch.Tensor, batch: torch.Tensor, periodic: torch.Tensor
    ):
        found = neighbor_list(coords, box, 0.9, batch=batch, periodic=periodic)
        slab = neighbor_list(coords, box[0], 0.9, periodic=[True, True, False], full=False)
        bare = neighbor_list(coords, None, 0.9)
        return found.vectors.pow(4).sum() + slab.distances.sum() + bare.distances.sum()


def check_same_network(rng, network):
    coords, box, options = small_batch(rng)
    for scale in (1.0, 0.7):  # with other numbers of pairs
        leaves = (scale * coords).requires_grad_(), (scale * box).requires_grad_()
        energies = [each(*leaves, **options) for each in (network, Network())]
        assert_close(*[(each, *torch.autograd.grad(each, leaves)) for each in energies])


def test_it_compiles_as_one_graph(rng):
    torch.compiler.reset()
    check_same_network(rng, torch.compile(Network(), backend="aot_eager", fullgraph=True))


@pytest.mark.torchscript
def test_it_scripts_and_saves(rng):
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(Network()), file)
    check_same_network(rng, torch.jit.load(io.BytesIO(file.getvalue())))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cutoff": 0.0}, "cutoff must be positive"),
        ({"cutoff": 1e4}, "same units"),
        ({"coords": [[0.0, 0.0]] * 2}, "coords must have shape"),
        ({"coords": [[0.0, 0.0, np.nan]] * 2}, "coords must be finite"),
        ({"box": [[0.0] * 3] * 3}, "singular"),
        ({"periodic": [True, False]}, "periodic must have shape"),
        ({"periodic": [[True] * 3] * 3}, "periodic must have shape"),
        ({"periodic": [0.5, 1.0, 0.0]}, "periodic must .*bool"),
        ({"periodic": "xy"}, "periodic must be one bool"),
        ({"batch": [1, 0]}, "sorted"),
        ({"batch": [0, 2]}, "from 0 to"),
    ],
)
def test_bad_input(refuses_value, changes, message):
    given = {"coords": [[0.0, 0.0, 0.0], [0.1, 0.0, 0.0]], "box": np.eye(3).tolist()}
    given |= {"cutoff": 0.5, "batch": [0, 1], "systems": 2} | changes
    with refuses_value(message):
        neighbor_list(**given | {n: torch.tensor(given[n]) for n in ("coords", "box", "batch")})


def test_vmap_over_coordinates_is_refused():
    with pytest.raises(ValueError, match="pass frames"):
        torch.vmap(lambda coords: neighbor_list(coords, None, 1.0).distances)(torch.zeros(2, 3, 3))
