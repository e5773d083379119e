"""torchff-lib's seven operators of CMM: on the published dimer, and against their formulas."""

import json
import math
from importlib import resources

import pytest
import torch
from cmm_values import DIMER, DIMER_ENERGIES
from ops.cases import CASE
from ops.compare import assert_near
from ops.systems import index, make_system, real

from torchff import ops, reference
from torchff.reference import cmm
from torchff.reference.geometry import select_pairs
from torchff.reference.moments import pack_moments
from torchff.reference.multipoles import multipole_pair_energy, pair_energy

native = torch.ops.torchff
QUOTED = 1e-9  # the digits of the quoted values


def energy_of(*names):
    return sum(DIMER_ENERGIES[name] for name in names)


def test_the_operators_assemble_to_the_dimer():
    text = (resources.files("torchff") / "data" / "cmm_water.json").read_text(encoding="utf-8")
    published = {name: real(values) for name, values in json.loads(text)["parameters"].items()}
    coords, kinds = real(DIMER["coords"]), index([0, 1, 1] * 2)
    bonds, angles = index([[0, 1], [0, 2], [3, 4], [3, 5]]), index([[1, 0, 2], [4, 3, 5]])
    pairs = index([[i, j] for i in range(3) for j in range(3, 6)] + [[-1, -1]])

    def rows(count, names):
        return [published[name].expand(count) for name in names.split()]

    def atoms(name):
        return published[name][kinds]

    def mean(name):
        return atoms(name)[pairs].prod(1).sqrt()

    flux, pauli_flux = native.cmm_bond_charge_flux(
        coords, bonds, *rows(4, "b0 flux_bond flux_pauli")
    )
    names = "theta0 k_angle b0 b0 k_bond_bond k_bond_angle k_bond_angle flux_bond_bond flux_angle"
    energy, more = native.cmm_angles(coords, angles, *rows(2, names), -0.002)
    charges = atoms("charges") + flux + more
    assert_near(energy, energy_of("angle", "bond_bond", "bond_angle"), QUOTED)
    assert_near(charges, DIMER["charges"], QUOTED)

    frames = [[1, 1, 2], [0, 0, 2], [0, 0, 1], [1, 4, 5], [0, 3, 5], [0, 3, 4]]
    frames = index([[*row, -1] for row in frames])
    local = pack_moments(charges, atoms("dipoles"), atoms("quadrupoles"))
    moments, (pauli, *factors) = ops.rotate_moments(coords, frames, local), atoms("pauli").T
    energy, transferred = native.cmm_non_elec_nonbonded_interaction_from_pairs(
        coords, None, pairs, moments, pauli + pauli_flux, *factors, mean("b_pauli"),
        *atoms("xpol").T, mean("b_xpol"), *atoms("donor").T, *atoms("acceptor").T, mean("b_ct"),
        *rows(len(pairs), "eps_ct"), mean("c6"), mean("b_disp"), math.inf, math.inf, 2.0,
    )  # fmt: skip
    parts = "pauli", "exchange_polarization", "charge_transfer", "dispersion"
    assert_near(energy, energy_of(*parts), QUOTED)
    assert_near(transferred, DIMER["transferred"], QUOTED)

    energy, potential, field = native.cmm_elec_from_pairs(
        coords, None, pairs, bonds, moments, atoms("core_charges"), mean("b_elec"), atoms("b_elec"),
        0.0, 30.0, 30.0, 2.0,
    )  # fmt: skip
    assert_near(energy, energy_of("electrostatics"), QUOTED)
    assert_near(potential, DIMER["potential"], QUOTED)
    assert_near(field, DIMER["field"], QUOTED)

    values = rows(4, "b0 k_bond well_depth dipole_deriv_1 dipole_deriv_2")
    energy = native.cmm_field_dependent_morse_bond(coords, bonds, *values, field)
    assert_near(energy, energy_of("bond"), QUOTED)

    charges, dipoles = real(DIMER["induced_charges"]), real(DIMER["induced_dipoles"])
    flat = torch.cat([charges, dipoles.flatten(), real([7.0, 7.0])])
    mutual = native.cmm_polarization_energy_from_induced_multipoles(
        coords, None, pairs, bonds, flat, mean("b_elec"), 0.0, 30.0, 30.0, 6
    )
    axes = ops.rotation_matrices(coords, *frames[:, 1:].T, frames[:, 0])
    own = (axes @ dipoles[..., None])[..., 0].square() / atoms("polarizabilities") / 2
    energy = (atoms("hardness") * charges + potential) @ charges + (own - dipoles * field).sum()
    assert_near(energy + mutual, energy_of("polarization"), QUOTED)


class Periodic:
    """Random moments in a cell, with the switch and the short cutoff among the neighbors."""

    ALPHA, SHORT, LONG, WIDTH = 3.1, 0.47, 0.68, 0.2

    def __init__(self, rng):
        system = make_system()
        self.geometry = system.coords, system.box, system.pairs[::9], system.exclusions[::3]
        self.atoms, count = len(system.coords), len(self.geometry[2])
        self.moments = real(rng.uniform(-0.1, 0.1, (self.atoms, 10)))
        self.cores, self.b = real(rng.uniform((0.5, 8), (2, 14), (self.atoms, 2))).T
        self.b_pairs = real(rng.uniform(8, 14, count))
        self.flat = torch.cat([self.moments[:, 0], self.moments[:, 1:4].flatten(), real([5.0])])
        coords, box, pairs, _ = self.geometry
        self.near = select_pairs(coords, pairs, box, self.SHORT)

    def point_multipoles(self, moments):
        coords, box, pairs, excluded = self.geometry
        zeros = coords.new_zeros(len(excluded))
        near = multipole_pair_energy(coords, pairs, box, moments, 1, self.LONG, self.ALPHA)
        return near + multipole_pair_energy(
            coords, excluded, box, moments, 1, math.inf, self.ALPHA, zeros
        )

    def damped(self, family, first, second, b):
        factors = cmm.damping(family, b * self.near.distance)
        ends = first[self.near.first], second[self.near.second]
        return pair_energy(self.near.vector, *ends, factors)

    def electrostatics(self, coords=None, **changed):
        given = {"multipoles": self.moments, "Z": self.cores, "b_elec": self.b} | changed
        return native.cmm_elec_from_pairs(
            self.geometry[0] if coords is None else coords, *self.geometry[1:], **given,
            b_elec_ij=self.b_pairs, ewald_alpha=self.ALPHA, rcut_sr=self.SHORT, rcut_lr=self.LONG,
            rcut_switch_buf=self.WIDTH,
        )  # fmt: skip

    def add_products(self, vec_in, vec_out):
        ranges = self.ALPHA, self.SHORT, self.LONG
        native.compute_cmm_polarization_real_space(
            *self.geometry, self.b_pairs, vec_in, *ranges, vec_out
        )


@pytest.fixture
def cell(rng):
    return Periodic(rng)


def test_penetration_is_switched_in_the_energy_but_not_in_the_field(cell):
    cores = torch.nn.functional.pad(cell.cores[:, None], [0, 9])
    shells, near = cell.moments - cores, cell.near

    def with_points(points):
        there = cell.damped(cmm.ONE_CENTRE, shells, points, cell.b[near.first])
        return there + cell.damped(cmm.ONE_CENTRE, points, shells, cell.b[near.second])

    overlap = cell.damped(cmm.TWO_CENTRE, shells, shells, cell.b_pairs[near.rows])
    fade = cmm.switch(near.distance, cell.SHORT, cell.WIDTH)
    assert 0 < fade.min() < 0.1
    energy, potential, field = cell.electrostatics()
    expected = cell.point_multipoles(cell.moments) - fade @ (overlap + with_points(cores))
    assert_near(energy, expected, 1e-11)
    felt = torch.func.grad(lambda m: cell.point_multipoles(m) - with_points(m).sum())(cell.moments)
    assert_near(potential, felt[:, 0], 1e-11)
    assert_near(field, -felt[:, 1:4], 1e-11)


def test_the_induced_energy_and_its_product(cell):
    def expected(induced):
        damped = cell.damped(cmm.INDUCED_PAIR, induced, induced, cell.b_pairs[cell.near.rows])
        return cell.point_multipoles(induced) - damped.sum()

    gradient, energy = torch.func.grad_and_value(expected)(cell.moments[:, :4])
    ranges = cell.ALPHA, cell.SHORT, cell.LONG
    found = native.cmm_polarization_energy_from_induced_multipoles(
        *cell.geometry, cell.flat, cell.b_pairs, *ranges, cell.atoms
    )
    assert_near(found, energy, 1e-11)
    total = torch.ones_like(cell.flat)
    cell.add_products(cell.flat, total)
    added = torch.cat([gradient[:, 0], gradient[:, 1:].flatten(), real([0.0])])
    assert_near(total, 1 + added, 1e-11)


def test_the_product_has_no_derivative(cell):
    total = torch.zeros_like(cell.flat)
    cell.add_products(cell.flat.clone().requires_grad_(), total)
    with pytest.raises(RuntimeError, match="adds in place and has no derivative"):
        total.sum().backward()
    with pytest.raises(RuntimeError, match="adds in place and has no derivative"):
        torch.func.jvp(lambda v: cell.add_products(v, v * 0), (cell.flat,), (cell.flat,))


@pytest.mark.usefixtures("reproducible")
def test_the_field_has_second_derivatives(cell):
    def results(coords, moments, b):
        return cell.electrostatics(coords, multipoles=moments, b_elec=b)

    leaves = [each.clone().requires_grad_() for each in (cell.geometry[0], cell.moments, cell.b)]
    assert torch.autograd.gradcheck(results, leaves, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(results, leaves, fast_mode=True)


def test_each_frame_has_its_own_field(cell):
    coords = cell.geometry[0]
    frames = torch.stack([coords, coords + 0.01 * coords.sin()])
    singles = map(torch.stack, zip(*map(cell.electrostatics, frames), strict=True))
    for found, expected in zip(cell.electrostatics(frames), singles, strict=True):
        assert_near(found, expected, 1e-11)


def test_a_pair_at_the_cutoff_does_not_count():
    coords, pairs, b = real([[0, 0, 0], [0, 2.0, 0]]), index([[0, 1]]), real([1.0])

    def energy(cutoff):
        return native.cmm_polarization_energy_from_induced_multipoles(
            coords, None, pairs, None, real([1.0] * 8), b, 0.0, cutoff, cutoff, 2
        )

    assert energy(2.0) == 0 and energy(2.000001) != 0


def test_a_stiffness_on_its_floor_does_not_follow_the_field():
    coords, one = real([[0, 0, 0], [1.2, 0, 0]]), real([1.0])
    field = real([[0, 0, 0], [0.7, 0, 0]]).requires_grad_()
    energy = native.cmm_field_dependent_morse_bond(
        coords, index([[0, 1]]), one, one, one / 2, 0 * one, one, field
    )
    assert_near(energy, 0.5 * math.expm1(-math.sqrt(0.4) * 0.2) ** 2, 1e-11)
    assert not torch.autograd.grad(energy, field)[0].any()


def test_lengths():
    given = CASE["length_sum"].arguments()
    del given["weights"]
    assert_near(ops.lengths(**given), reference.lengths(**given), 1e-11)


def test_bad_input_is_refused_by_name(cell):
    coords, ones = cell.geometry[0], real([1.0])
    with pytest.raises(ValueError, match=r"Z must have shape \(64,\), got \(1,\)"):
        cell.electrostatics(Z=ones)
    with pytest.raises(ValueError, match=r"multipoles must be torch\.float64, like coords"):
        cell.electrostatics(multipoles=cell.moments.float())
    with pytest.raises(ValueError, match="vec_out must hold at least 256 values"):
        cell.add_products(cell.flat, ones)
    with pytest.raises(ValueError, match="pairs must"):
        native.cmm_field_dependent_morse_bond(coords, index([[0, 64]]), *[ones] * 5, coords)
        ops.check_device()
    with pytest.raises(ValueError, match="natoms must be 64"):
        native.cmm_polarization_energy_from_induced_multipoles(
            *cell.geometry, cell.flat, cell.b_pairs, 0.0, 1.0, 1.0, 63
        )
