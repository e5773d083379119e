"""The layer's values, against closed forms and sums from outside torchff."""

import math

import pytest
import torch
from ml import lattice_sums
from ml.charged_systems import BOX, KINDS, assert_close, drawn, each_kind, tensor

from torchff.ml import Electrostatics

EXACT = Electrostatics(1e-10, coulomb_constant=1.0)


@pytest.mark.parametrize(
    ("rows", "other", "periodic", "constant"),
    [
        ([[0, 1, 1], [1, 0, 1], [1, 1, 0]], [1, 0, 0], True, 1.747564594633),
        ([[2, 0, 0], [0, 2, 0], [0, 0, 2]], [1, 1, 1], True, 1.762674773070),
        ([[1, 1, 0], [1, -1, 0], [0, 0, 0]], [1, 0, 0], (True, True, False), 1.615542626713),
        ([[0, 0, 0], [0, 0, 0], [0, 0, 2]], [0, 0, 1], (False, False, True), 2 * math.log(2)),
    ],
    ids=["NaCl", "CsCl", "square", "chain"],
)
def test_madelung_constants(rows, other, periodic, constant):
    coords, charges = tensor([[0, 0, 0], other]), tensor([1, -1])
    fields = EXACT.fields(coords, tensor(rows), charges, periodic=periodic)
    expected = -constant / coords[1].norm()
    assert_close(fields.energy, expected)
    assert_close(fields.potential, expected * charges)
    assert fields.field.abs().max() < 1e-8


def test_one_charge_in_a_cube():
    box = (2.5 * torch.eye(3, dtype=torch.float64)).requires_grad_()
    energy = EXACT(tensor([[0.3, 7.0, -1.0]]), box, tensor([2.0]))
    assert_close(energy, tensor(-1.4186487397 * 4 / 2.5))
    assert_close(box.T @ torch.autograd.grad(energy, box)[0], -energy / 3 * box / 2.5)


@each_kind
@pytest.mark.parametrize(("rank", "smeared"), [(0, False), (0, True), (1, False), (2, True)])
def test_against_independent_sums(periodic, rank, smeared):
    coords, moments = drawn(3, rank)
    box, widths = BOX.clone(), tensor([0.2, 0.0, 0.11]) if smeared else None
    inputs = [each.requires_grad_() for each in (coords, box, *moments, widths) if each is not None]
    expected = lattice_sums.between_atoms(coords, box[list(periodic)], moments, widths)
    geometry = EXACT.at(coords, box, periodic=periodic, widths=widths)
    alone = [
        [(each.movedim(0, -1) * one).movedim(-1, 0) for each in moments] for one in torch.eye(3)
    ]
    found = geometry.energy(*moments) - sum(geometry.energy(*each) for each in alone)
    assert_close(found, expected, 1e-7)
    gradients = (torch.autograd.grad(e, inputs, materialize_grads=True) for e in (found, expected))
    for ours, theirs in zip(*gradients, strict=True):
        assert_close(ours, theirs, 1e-6)


@pytest.mark.parametrize("kind", ["wire", "slab", "crystal"])
def test_a_supercell_has_the_energy_of_its_cells(kind):
    """So each atom meets its own images as it meets other atoms."""
    periodic = KINDS[kind]
    axis, (coords, moments) = periodic.index(True), drawn(2, 2)
    moments[0] = tensor([0.7, -0.7 if kind == "wire" else 0.2])
    box = BOX.clone()
    box[axis] *= 2
    one = EXACT(coords, BOX, *moments, periodic=periodic, widths=0.15)
    doubled = [torch.cat([each, each]) for each in moments]
    both = torch.cat([coords, coords + BOX[axis]])
    assert_close(EXACT(both, box, *doubled, periodic=periodic, widths=0.15), 2 * one)


def test_gaussians_in_a_crystal_are_a_sum_over_waves():
    coords, (charges, dipoles, quadrupoles) = drawn(3, 2)
    coords[1] = coords[0]
    widths = tensor([0.2, 0.17, 0.3])
    k = lattice_sums._waves(BOX, 7)
    k2 = k.square().sum(1)
    curved = torch.einsum("ka,iab,kb->ki", k, quadrupoles, k)
    curved = curved - k2[:, None] * quadrupoles.diagonal(dim1=1, dim2=2).mean(1)
    phases = torch.exp(1j * k @ coords.T.cdouble() - k2[:, None] * widths**2 / 2)
    layer = Electrostatics(1e-10, coulomb_constant=1.0, self_energy=True)
    for moments, sources in (
        ([charges], charges),
        ([charges, dipoles, quadrupoles], charges + 1j * (k @ dipoles.T) - curved),
    ):
        expected = math.tau / BOX.det() * ((sources * phases).sum(1).abs() ** 2 / k2).sum()
        assert_close(layer(coords, BOX, *moments, widths=widths), expected)


def test_gaussian_closed_forms():
    coords, charges = tensor([[0, 0, 0], [0, 0.3, 0]]), tensor([1.5, -2])
    pair = -3 * math.erf(0.3 / math.sqrt(2 * (0.1**2 + 0.2**2))) / 0.3
    own = (1.5**2 / 0.1 + 2**2 / 0.2) / (2 * math.sqrt(math.pi))
    layer = Electrostatics(coulomb_constant=1.0, self_energy=True)
    assert_close(EXACT(coords, None, charges, widths=tensor([0.1, 0.2])), tensor(pair))
    assert_close(layer(coords, None, charges, widths=tensor([0.1, 0.2])), tensor(pair + own))
    assert_close(EXACT(0 * coords, None, charges, widths=0.1), tensor(-30 / math.sqrt(math.pi)))


@each_kind
@pytest.mark.parametrize("rank", [0, 2])
def test_fields_are_the_gradients_for_the_moments(periodic, rank):
    layer = Electrostatics(1e-5, self_energy=True)
    coords, moments = drawn(4, rank)
    coords, *moments = (each.requires_grad_() for each in (coords, *moments))
    geometry = layer.at(coords, BOX, periodic=periodic, widths=tensor([0.1, 0.05, 0.2, 0.1]))
    fields, energy = geometry.fields(*moments), geometry.energy(*moments)
    by_coords, by_charges, *higher = torch.autograd.grad(energy, [coords, *moments])
    assert_close(fields.energy, energy)
    assert_close(fields.potential, by_charges)
    assert_close(geometry.potential(*moments), by_charges)
    if rank:
        assert_close(fields.field, -higher[0])
        assert_close(fields.field_gradient, -higher[1])
    else:
        assert_close(fields.field * moments[0][:, None], -by_coords)


@pytest.mark.parametrize("kind", ["slab", "crystal"])
def test_any_description_of_a_lattice_gives_the_same(kind):
    periodic, (coords, moments) = KINDS[kind], drawn(5, 1)
    expected = EXACT(coords, BOX, *moments, periodic=periodic)
    box = torch.stack([-BOX[0], BOX[1], BOX[2] + 7 * BOX[0]])
    box[~torch.tensor(periodic)] = math.nan
    moved = coords + torch.arange(5)[:, None] * 11 * BOX[2] + 40
    assert_close(EXACT(moved, box, *moments, periodic=periodic), expected)


def test_a_cell_that_no_pair_of_vectors_shortens():
    flat = tensor([[1, 0, 0.01], [-0.5, 0.87, 0.01], [-0.5, -0.87, 0.2]])
    coords, moments = drawn(3)
    upright = torch.stack([flat[0], flat[1], flat.sum(0)])
    assert_close(EXACT(coords, flat, *moments), EXACT(coords, upright, *moments))
    assert (
        EXACT.at(coords, flat).methods()[0].cutoff == EXACT.at(coords, upright).methods()[0].cutoff
    )


@pytest.mark.parametrize(("rank", "smeared"), [(0, False), (0, True), (2, True)])
def test_a_mixed_batch_equals_its_systems(rank, smeared):
    kinds = [
        "crystal",
        "molecule",
        "slab",
        "crystal",
        "wire",
        "slab",
        "molecule",
        "crystal",
        "wire",
    ]
    counts = [3, 4, 2, 0, 3, 3, 1, 40, 2]
    periodic = torch.tensor([KINDS[kind] for kind in kinds])
    periodic[5] = torch.tensor([True, True, False])
    boxes = torch.stack([BOX * (1 + 0.05 * s) for s in range(9)]).requires_grad_()
    coords, moments = drawn(sum(counts), rank)
    widths = torch.linspace(0.02, 0.1, sum(counts), dtype=torch.float64) if smeared else None
    batch = torch.arange(9).repeat_interleave(torch.tensor(counts))
    layer = Electrostatics(1e-9, self_energy=smeared)
    together = layer.fields(coords, boxes, *moments, batch=batch, periodic=periodic, widths=widths)
    apart = [
        layer.fields(
            coords[batch == s],
            boxes[s],
            *(each[batch == s] for each in moments),
            periodic=periodic[s],
            widths=widths[batch == s] if smeared else None,
        )
        for s in range(9)
    ]
    energies = torch.stack([each.energy for each in apart])
    assert_close(together.energy, energies)
    assert_close(together.potential, torch.cat([each.potential for each in apart]))
    assert_close(together.field, torch.cat([each.field for each in apart]))
    weights = torch.arange(9.0, dtype=torch.float64)
    stresses = (torch.autograd.grad(e @ weights, boxes)[0] for e in (together.energy, energies))
    assert_close(*stresses, 1e-7)


@each_kind
@pytest.mark.parametrize("frames", [0, 1, 3])
def test_frames_may_share_their_charges_and_box(periodic, frames):
    coords, (charges,) = drawn(4)
    stack = coords + 0.1 * drawn(4 * frames, seed=1)[0].reshape(frames, 4, 3)
    fields = EXACT.fields(stack, BOX, charges, periodic=periodic, widths=0.05)
    assert fields.energy.shape == (frames,) and fields.field.shape == (frames, 4, 3)
    for s, frame in enumerate(stack):
        alone = EXACT.fields(frame, BOX, charges, periodic=periodic, widths=0.05)
        assert_close(fields.energy[s], alone.energy)
        assert_close(fields.field[s], alone.field)


@each_kind
def test_angstroms_in_float32(periodic):
    coords, (charges, dipoles) = drawn(6, 1)
    expected = Electrostatics(1e-9)(coords, BOX, charges, dipoles, periodic=periodic, widths=0.1)
    layer = Electrostatics(1e-5, coulomb_constant=14.399645)
    inputs = (each.float() for each in (10 * coords, 10 * BOX, charges, 10 * dipoles))
    found = layer(*inputs, periodic=periodic, widths=1.0)
    assert found.dtype == torch.float32
    assert_close(found * 96.485332, expected, 1e-4)


COORDS, (CHARGES,) = drawn(3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"coords": COORDS[:, :2]}, "coords must be float32 or float64 of shape"),
        ({"coords": COORDS * math.nan}, "coords must be finite"),
        ({"coords": COORDS * math.nan, "periodic": KINDS["slab"]}, "coords must be finite"),
        ({"charges": CHARGES.float()}, "charges must be torch.float64"),
        ({"charges": CHARGES[:, None]}, r"charges must .* shape \(3,\)"),
        ({"dipoles": CHARGES}, r"dipoles must .* shape \(3, 3\)"),
        ({"box": BOX * 0}, "independent vectors"),
        ({"box": BOX[None]}, r"box must .* shape \(3, 3\)"),
        ({"periodic": (True, False)}, "periodic must be a bool"),
        ({"batch": torch.tensor([0, 1, 0])}, "batch must be sorted"),
        ({"batch": torch.tensor([0, 1, 2]), "systems": 2}, "systems from 0 to 1"),
        ({"systems": 2}, "systems must be None without batch"),
        ({"widths": -0.1}, "widths must be finite and zero or positive"),
        ({"widths": CHARGES * math.nan}, "widths must be finite"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        EXACT(**{"coords": COORDS, "box": BOX, "charges": CHARGES} | changes)


def test_mixed_units_are_refused_before_they_exhaust_the_machine():
    coords, (charges,) = drawn(1000)
    with pytest.raises(ValueError, match="are they in the unit of coords"):
        Electrostatics().fields(coords, BOX, charges, widths=1.0)
    with pytest.raises(ValueError, match="all but flat"):
        Electrostatics()(coords, BOX * tensor([[1], [1], [1e-7]]), charges)


def test_a_small_cell_may_hold_a_gaussian_wider_than_itself():
    # Its charge is uniform, and so is cancelled by the background.
    layer, cube = (
        Electrostatics(1e-8, coulomb_constant=1.0, self_energy=True),
        BOX.new_ones(3).diag(),
    )
    assert layer(COORDS[:1], cube, tensor([1.0]), widths=2.5).item() == pytest.approx(0, abs=1e-8)


def test_bad_settings_are_named():
    with pytest.raises(ValueError, match="accuracy must be a number"):
        Electrostatics(0.0)
    with pytest.raises(ValueError, match="positive with self_energy=True"):
        Electrostatics(self_energy=True)(COORDS, BOX, CHARGES, widths=0.0)


def test_a_geometry_refuses_coordinates_that_changed():
    coords = COORDS.clone()
    geometry = EXACT.at(coords, BOX)
    coords += 0.1
    with pytest.raises(ValueError, match="changed in place"):
        geometry.energy(CHARGES)


def test_vmap_over_boxes_is_refused():
    with pytest.raises(ValueError, match="pass frames"):
        torch.vmap(lambda box: EXACT(COORDS, box, CHARGES))(torch.stack([BOX, BOX]))
