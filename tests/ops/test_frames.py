"""Local frames: against OpenMM, at their degenerate points, and with bad rows."""

import numpy as np
import pytest
import torch
from ops.batches import concatenated, frames
from ops.cases import CASE, each_precision
from ops.compare import TOLERANCE, assert_near, evaluate
from ops.systems import COULOMB, as_numpy, index, real

from torchff import ops, reference
from torchff.reference.moments import unpack_moments

SUM = CASE["rotated_moment_sum"]


def sample(dtype=torch.float64):
    arguments = SUM.arguments("open", dtype, side=3)
    return [arguments[name] for name in ("coords", "frames", "local")]


def openmm_context(coords, rows, local):
    openmm = pytest.importorskip("openmm")
    system, force = openmm.System(), openmm.AmoebaMultipoleForce()
    force.setPolarizationType(force.Direct)
    for row, *moments in zip(rows.tolist(), *map(as_numpy, unpack_moments(local)), strict=True):
        system.addParticle(1)
        charge, dipole, quadrupole = (each.ravel().tolist() for each in moments)
        force.addMultipole(*charge, dipole, quadrupole, *row, 0.39, 0.0, 0.0)
    system.addForce(force)
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
    context.setPositions(as_numpy(coords))
    return force, context


def interaction(coords, moments):
    """Each pair's energy, by differentiating 1/r."""
    q, p, t = unpack_moments(moments)
    first, second = torch.triu_indices(len(q), len(q), 1)
    r = coords[second] - coords[first]

    def applied(values, atoms, sign):
        (slope,) = torch.autograd.grad(values.sum(), r, create_graph=True)
        rows = [torch.autograd.grad(each.sum(), r, create_graph=True)[0] for each in slope.T]
        curvature = (torch.stack(rows, 1) * t[atoms]).sum((1, 2))
        return q[atoms] * values + sign * (p[atoms] * slope).sum(1) + curvature

    return COULOMB * applied(applied(1 / r.norm(dim=1), first, -1), second, 1).sum()


def assert_as_in_openmm(coords, rows, local, with_forces):
    force, context = openmm_context(coords, rows, local)
    state = context.getState(getEnergy=True, getForces=True)
    coords = coords.clone().requires_grad_()
    moments = ops.rotate_moments(coords, rows, local)
    assert_near(moments[:, 1:4], np.array(force.getLabFramePermanentDipoles(context)), 1e-13)
    energy = interaction(coords, moments)
    assert_near(energy, state.getPotentialEnergy()._value, 1e-11)
    if with_forces:
        forces = state.getForces(asNumpy=True)._value
        assert_near(torch.autograd.grad(energy, coords)[0], -forces, 1e-11)


@pytest.mark.parametrize("mirror", [1, -1])
def test_dipoles_energy_and_forces_are_openmms(mirror):
    coords, rows, local = sample()
    assert_as_in_openmm(mirror * coords, rows, local, with_forces=False)
    # OpenMM's forces are not its energy's gradient for threefold frames, nor for Z-only moments
    # that are not symmetric about their axis.
    rows = torch.where(rows[:, :1] == 3, index([5, -1, -1, -1]), rows)
    symmetric = local * real([1, 0, 0, 1, 0, 0, 0, 0, 0, 1])
    local = torch.where(rows[:, :1] == 4, symmetric, local)
    assert_as_in_openmm(mirror * coords, rows, local, with_forces=True)


@pytest.mark.parametrize("cosine", [1, -1, 0.867, 0.865, -0.867, 0])
def test_a_z_only_frame_near_the_x_axis_is_openmms(cosine):
    sine = (1 - cosine**2) ** 0.5
    coords = real([[0, 0, 0], [cosine, 0.6 * sine, 0.8 * sine], [0.3, -0.4, 0.2]])
    rows = index([[4, 1, -1, -1], [4, 0, -1, -1], [5, -1, -1, -1]])
    assert_as_in_openmm(coords, rows, sample()[2][:3], with_forces=False)


@each_precision
@pytest.mark.parametrize("width", [1, 4])
def test_lower_ranks(width, dtype):
    arguments = SUM.arguments(dtype=dtype)
    SUM.check(arguments | {name: arguments[name][:, :width] for name in ("local", "weights")})


@each_precision
def test_frames_without_a_direction_are_still_rotations(dtype):
    """Atoms 0 to 2 are in a line, 3 is on top of 0, and 4 to 6 are evenly around 0 in a plane."""
    line = np.outer([0, 1, -2, 0], [0.125, 0.25, 0.5])
    coords = real([*line, [1, -1, 0], [0, 1, -1], [-1, 0, 1]], dtype)
    _, _, local = sample(dtype)
    for row in ([0, 1, 2, -1], [0, 1, 2, 4], [0, 3, 1, -1], [0, 1, 3, -1], [1, 1, 2, -1],
                [2, 4, 1, 2], [3, 4, 5, 6], [4, 3, -1, -1]):  # fmt: skip
        rows = index([row, *[[5, -1, -1, -1]] * 6])
        axes = ops.rotation_matrices(coords, *rows.roll(-1, 1).T)[0]
        assert_near(axes @ axes.T, np.eye(3), TOLERANCE[dtype])
        arguments = {"coords": coords, "frames": rows, "local": local[:7], "weights": local[7:14]}
        SUM.check(arguments)


@pytest.mark.parametrize(("y_atom", "sign"), [(-1, 1), (3, 1), (4, -1)])
def test_rotation_matrices_have_the_axes_as_rows(y_atom, sign):
    coords = real([[1, 1, 1], [3, 1, 1], [2, 4, 1], [1, 1, 0], [1, 1, 2]])
    columns = [index([first, *[-1] * 4]) for first in (1, 2, y_atom)]
    found = torch.ops.torchff.compute_rotation_matrices(coords, *columns, index([0, 5, 5, 5, 5]))
    assert_near(found, np.array([[[0, 1, 0], [0, 0, sign], [1, 0, 0]], *[np.eye(3)] * 4]), 1e-15)


@pytest.mark.parametrize("make", [frames, concatenated])
def test_moments_and_matrices_in_a_batch(make):
    def results(module, coords, frames, local, weights, box, **batch):
        columns = frames.roll(-1, 1).T
        return (
            module.rotate_moments(coords, frames, local, box, **batch),
            module.rotation_matrices(coords, *columns, box, **batch),
        )

    batch = make(SUM)
    expected = zip(*(results(reference, **each) for each in batch.singles), strict=True)
    for found, parts in zip(results(ops, **batch.arguments), expected, strict=True):
        assert_near(found, batch.join["coords"](parts), 1e-12)


@pytest.mark.usefixtures("reproducible")
def test_derivatives_of_moments_and_matrices():
    arguments = SUM.arguments(side=3)
    rows = arguments["frames"]

    def turned(coords, local, box):
        matrices = ops.rotation_matrices(coords, *rows.roll(-1, 1).T, box)
        return ops.rotate_moments(coords, rows, local, box), matrices

    leaves = [arguments[name].clone().requires_grad_() for name in ("coords", "local", "box")]
    assert torch.autograd.gradcheck(turned, leaves, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(turned, leaves, fast_mode=True)


def test_scripted_and_mapped():
    arguments = SUM.arguments()
    expected = evaluate(SUM.reference, arguments, ["coords"])["coords"]
    assert_near(torch.jit.script(ops.frame_gradient)(**arguments), expected, 1e-12)
    coords, rows, local = sample()
    expected = reference.rotate_moments(coords, rows, local)
    assert_near(torch.jit.script(ops.rotate_moments)(coords, rows, local), expected, 1e-12)
    slices, columns = torch.stack([coords, -coords]), rows.roll(-1, 1).T
    expected = torch.stack([reference.rotation_matrices(each, *columns) for each in slices])
    assert_near(torch.vmap(lambda x: ops.rotation_matrices(x, *columns))(slices), expected, 1e-12)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([6, 1, 2, 3], "the axis types of frames must hold indices from 0 to 5, got 6"),
        ([-1, 1, 2, 3], "the axis types of frames .* got -1"),
        ([4, -1, 2, 3], "the z atoms that frames need must hold indices from 0 to 215, got -1"),
        ([1, 1, -1, 3], "the x atoms that frames need .* got -1"),
        ([2, 1, 2, -1], "the y atoms that frames need .* got -1"),
        ([0, 1, 2, 216], "the y atoms that frames need .* got 216"),
        ([4, 9, -1, -1], "frames must not repeat an atom.* 9 and 9"),
        ([0, 1, 1, -1], "frames must not repeat an atom.* 1 and 1"),
        ([3, 1, 2, 2], "frames must not repeat an atom.* 2 and 2"),
        ([0, 1, 64, -1], "frames must join atoms of one system, got atoms 9 and 64"),
    ],
)
def test_a_bad_row(row, message, refuses_value):
    arguments = concatenated(SUM).arguments
    arguments["frames"][9] = index(row)
    with refuses_value(f"^{message} in row 9$"):
        SUM.operator(**arguments)


def test_a_column_of_the_wrong_shape_is_named():
    coords, rows, _ = sample()
    with pytest.raises(ValueError, match=r"xatoms must be int64 of shape \(27,\), got .* \(26,\)"):
        ops.rotation_matrices(coords, rows[:, 1], rows[1:, 2], rows[:, 3], rows[:, 0])
