"""Lattice sums of multipoles, against answers that do not come from their own formulas."""

import math

import numpy as np
import pytest
import torch
from ops.cases import CASE, each_precision
from ops.compare import assert_agree, assert_near, assert_same_bits, evaluate
from ops.systems import COULOMB, CUTOFF, as_numpy, make_system, real

from torchff import ops
from torchff.reference.moments import pack_moments, unpack_moments
from torchff.reference.multipoles import multipole_pair_energy

PME, EWALD = CASE["multipole_pme"], CASE["multipole_ewald"]
each_sum = pytest.mark.parametrize("case", [PME, EWALD], ids=str)
each_width = pytest.mark.parametrize("width", [1, 4, 10])
FIELDS = {PME.name: ops.multipole_pme_fields, EWALD.name: ops.multipole_ewald_fields}


def of_width(arguments, width):
    return arguments | {"moments": arguments["moments"][:, :width]}


def amoeba_force(moments, alpha, mesh):
    openmm = pytest.importorskip("openmm")
    force = openmm.AmoebaMultipoleForce()
    force.setNonbondedMethod(force.PME)
    force.setPolarizationType(force.Direct)
    force.setCutoffDistance(CUTOFF)
    force.setPMEParameters(alpha, *mesh)
    for q, p, Q in zip(*map(as_numpy, unpack_moments(moments)), strict=True):
        force.addMultipole(q, p, Q.ravel(), force.NoAxisType, -1, -1, -1, 0.39, 0.3, 0.0)
    return force


# So coarse that the waves at the edge count, which odd and even meshes treat differently.
@pytest.mark.parametrize(
    ("cell", "mesh"),
    [("orthorhombic", [9, 10, 11]), ("triclinic", [13, 7, 9]), ("triclinic", [8, 10, 12])],
)
def test_the_amoeba_force_of_openmm_with_a_net_charge(cell, mesh):
    arguments = PME.arguments(cell) | {"mesh": mesh, "order": 5}
    coords, box, moments, alpha = (arguments[n] for n in ("coords", "box", "moments", "alpha"))
    assert moments[:, 0].sum().abs() > 1
    force = amoeba_force(moments, alpha, mesh)
    from ops.openmm_forces import openmm_results

    def whole(**given):
        pairs = make_system(cell).pairs
        direct = multipole_pair_energy(given["coords"], pairs, box, moments, COULOMB, CUTOFF, alpha)
        return direct + ops.multipole_pme_energy(**given)

    expected = openmm_results([force], coords, box)
    assert_agree(evaluate(whole, arguments, ["coords"]), expected, 1e-10)


@each_sum
def test_the_lorentz_field_in_a_cubic_lattice_of_dipoles(case):
    """It is 4πP/3 in conducting surroundings. At this α, the direct part is too small to count."""
    dipole, edge = real([[0.3, -0.2, 0.5]]), 1.3
    arguments = real([[0.4, 2.0, -0.7]]), real(edge * np.eye(3)), pack_moments(real([0.0]), dipole)
    options = ([64] * 3, 3.7, 8) if case is PME else ([8] * 3, 3.7)
    fields = FIELDS[case.name](*arguments, *options)
    assert_near(fields.field, 4 * math.pi / 3 * dipole / edge**3, 1e-6)
    assert_near(fields.energy, -2 * math.pi / 3 * dipole.square().sum() / edge**3, 1e-6)


def as_charges(coords, moments, step):
    """Seven charges for each site: one at it, and a pair along each of Q's principal axes."""
    q, p, Q = unpack_moments(moments)
    values, axes = torch.linalg.eigh(Q)
    even, odd = values / step**2, (p[:, :, None] * axes).sum(1) / (2 * step)
    offsets = step * torch.cat([torch.zeros_like(p)[:, None], axes.mT, -axes.mT], 1)
    charges = torch.cat([(q - 2 * even.sum(1))[:, None], even + odd, even - odd], 1)
    return coords[:, None] + offsets, charges


@each_sum
def test_multipoles_are_the_limit_of_point_charges(case):
    arguments = case.arguments("left_handed", side=2)
    if case is PME:
        arguments |= {"order": 8, "amoeba_mesh": False}
    own = {n: v for n, v in arguments.items() if n not in ("moments", "amoeba_mesh")}
    of_charges, alpha = ops.pme_energy if case is PME else ops.ewald_energy, arguments["alpha"]

    def limit(coords, **given):
        places, charges = as_charges(coords, arguments["moments"], 2e-3)
        # The charges of a site do not act on each other.
        within = torch.combinations(torch.arange(7)) + 7 * torch.arange(len(coords))[:, None, None]
        places, charges = places.flatten(0, 1), charges.flatten()
        within = ops.ewald_exclusion_energy(
            places, within.flatten(0, 1), None, charges, COULOMB, alpha
        )
        return of_charges(places, charges=charges, **given) + within

    assert_agree(evaluate(case.operator, arguments), evaluate(limit, own), 1e-4)


@pytest.mark.parametrize("cell", ["triclinic", "left_handed"])
@pytest.mark.parametrize("amoeba_mesh", [False, True])
def test_the_mesh_converges_to_the_plain_sum(cell, amoeba_mesh):
    arguments = PME.arguments(cell, side=2)
    shared = {name: arguments[name] for name in ("coords", "box", "moments", "alpha")}
    on_mesh = shared | {"mesh": [31, 34, 33], "order": 8, "amoeba_mesh": amoeba_mesh}
    expected = evaluate(EWALD.operator, shared | {"waves": [6, 6, 6]})
    assert_agree(evaluate(PME.operator, on_mesh), expected, 1e-5)


@each_precision
@each_width
@pytest.mark.parametrize("order", range(4, 9))
def test_each_rank_at_each_order(order, width, dtype):
    arguments = of_width(PME.arguments("left_handed", dtype, side=3), width) | {"order": order}
    if (order, width) == (4, 10):
        with pytest.raises(ValueError, match=r"^order must be at least 5 for quadrupoles"):
            PME.operator(**arguments)
    else:
        PME.check(arguments)


@pytest.mark.parametrize("mesh", [[1, 1, 1], [3, 2, 5], [23, 4, 37], [11, 31, 26]], ids=str)
def test_tiny_and_prime_meshes(mesh):
    PME.check(PME.arguments(side=3) | {"mesh": mesh})


@each_precision
@each_sum
def test_the_field_at_dipoles_without_forces(case, dtype):
    arguments = of_width(case.arguments(dtype=dtype), 4)
    expected = case.check(arguments)
    alone = evaluate(case.operator, arguments, ["moments"])
    assert_agree(expected, alone, 1e-5 if dtype == torch.float32 else 1e-12)


@each_sum
@pytest.mark.parametrize("width", [1, 4])
def test_second_derivatives_of_lower_ranks(case, width):
    arguments = of_width(case.arguments(side=2), width)

    def force_loss(function):
        def loss(**given):
            forces = torch.autograd.grad(function(**given), given["coords"], create_graph=True)
            return forces[0].square().sum()

        return evaluate(loss, arguments)

    assert_agree(force_loss(case.operator), force_loss(case.reference), 1e-10)


@pytest.mark.usefixtures("reproducible")
@pytest.mark.parametrize(
    "change",
    [
        {"alpha": 3.0},
        {"order": 6},
        {"mesh": [9, 8, 11]},
        {"coulomb_constant": 1.0},
        {"amoeba_mesh": False},
        {"box": 1.000001},
    ],
    ids=lambda change: next(iter(change)),
)
def test_the_kept_influence_function_follows_every_setting(change):
    """It is kept where the box needs no gradient."""
    arguments = PME.arguments(side=2)
    changed = arguments | change | {"box": arguments["box"] * change.get("box", 1)}
    first = evaluate(PME.operator, arguments, ["moments"])
    assert_agree(PME.expected(changed), evaluate(PME.operator, changed, ["moments"]), 1e-11)
    assert_same_bits(evaluate(PME.operator, arguments, ["moments"]), first)


@each_sum
def test_the_trace_of_a_quadrupole_is_ignored(case):
    arguments = case.arguments(side=2)
    traced = arguments["moments"] + real([0, 0, 0, 0, 1, 0, 0, 1, 0, 1]) * 0.01
    expected = evaluate(case.operator, arguments)
    assert_agree(evaluate(case.operator, arguments | {"moments": traced}), expected, 1e-11)


@each_sum
@each_width
def test_fields_are_the_slopes_of_the_potential_at_a_probe(case, width):
    arguments = of_width(case.arguments(side=2), width)
    arguments["moments"] = arguments["moments"] * (torch.arange(8) > 0)[:, None]
    coords = arguments["coords"] = arguments["coords"].clone().requires_grad_()
    fields = FIELDS[case.name](**arguments)

    def slope(value):
        return torch.autograd.grad(value, coords, retain_graph=True)[0][0]

    gradient = torch.stack([slope(each) for each in fields.field[0]])
    assert_near(fields.energy, case.operator(**arguments), 1e-12)
    assert_near(fields.field[0], -slope(fields.potential[0]), 1e-10)
    assert_near(fields.field_gradient[0], gradient - gradient.trace() / 3 * real(np.eye(3)), 1e-10)


@each_sum
def test_frames_that_share_their_moments_have_fields_of_their_own(case):
    arguments = case.arguments(side=2)
    frames = torch.stack([arguments["coords"], arguments["coords"].flip(0)])
    together = FIELDS[case.name](**arguments | {"coords": frames})
    alone = FIELDS[case.name](**arguments | {"coords": frames[1]})
    for both, expected in zip(together, alone, strict=True):
        assert_near(both[1], expected, 1e-11)


@each_sum
@pytest.mark.parametrize("shape", [(64,), (64, 3), (64, 0), (64, 13)], ids=str)
def test_moments_of_no_rank(case, shape):
    arguments = case.arguments() | {"moments": torch.zeros(shape, dtype=torch.float64)}
    for function in (case.operator, FIELDS[case.name]):
        with pytest.raises(ValueError, match=r"^moments must have shape \(N, K\) with K = 1, 4 or"):
            function(**arguments)
