"""torchff-lib's seven operators of CMM, made of those in `cmm`."""

from __future__ import annotations

import torch
from torch import Tensor

from ._checks import check_reals, count_atoms
from ._derivatives import positions, tracked
from ._rules import _not_differentiable, _PoisonedForces, is_transformed, register_composite
from .angle import angles as measure_angles
from .cmm import PairSums, lengths, scaled_moments


def _columns(coords: Tensor, name: str, rows: Tensor, width: int) -> tuple[Tensor, ...]:
    """Kept in range, since a kernel is about to refuse a bad index by name."""
    if rows.dtype != torch.int64 or rows.dim() != 2 or rows.shape[1] != width:
        raise ValueError(
            f"{name} must be int64 of shape (M, {width}), got {rows.dtype} of shape"
            f" {tuple(rows.shape)}"
        )
    return rows.clamp(0, max(count_atoms(coords) - 1, 0)).unbind(1)


def _moved(coords: Tensor, source: Tensor, target: Tensor, amounts: Tensor) -> Tensor:
    nothing = coords.new_zeros(coords.shape[:-1])
    return nothing.index_add(-1, target, amounts).index_add(-1, source, -amounts)


def cmm_field_dependent_morse_bond(
    coords: Tensor,
    bonds: Tensor,
    req_0: Tensor,
    kb_0: Tensor,
    D: Tensor,
    dipole_deriv_1: Tensor,
    dipole_deriv_2: Tensor,
    efield: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """Morse bonds that follow the field (N, 3) at their second atom."""
    second = _columns(coords, "bonds", bonds, 2)[1]
    check_reals(coords, tuple(coords.shape[-2:]), efield=efield)
    field = efield.index_select(-2, second).unbind(-1)
    return torch.ops.torchff.compute_cmm_bond_energy(
        coords, bonds, req_0, kb_0, D, dipole_deriv_1, dipole_deriv_2, *field, box, offsets
    )


def cmm_bond_charge_flux(
    coords: Tensor,
    bonds: Tensor,
    req: Tensor,
    j_cf: Tensor,
    j_cf_pauli: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The charge and the Pauli charge that each atom gains. A bond moves j·(r − req) of each to its
    second atom."""
    first, second = _columns(coords, "bonds", bonds, 2)
    check_reals(coords, tuple(bonds.shape[:1]), req=req, j_cf=j_cf, j_cf_pauli=j_cf_pauli)
    stretch = lengths(coords, bonds, box, offsets) - req
    charges = _moved(coords, first, second, j_cf * stretch)
    return charges, _moved(coords, first, second, j_cf_pauli * stretch)


def cmm_angles(
    coords: Tensor,
    angles: Tensor,
    theta_0: Tensor,
    k_theta: Tensor,
    r_eq_1: Tensor,
    r_eq_2: Tensor,
    k_bb: Tensor,
    k_ba_1: Tensor,
    k_ba_2: Tensor,
    j_cf_bb: Tensor,
    j_cf_angle: Tensor,
    ene_coupling_min: float,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The energy of angles and their couplings, and the charge that each atom gains."""
    first, vertex, last = _columns(coords, "angles", angles, 3)
    check_reals(coords, tuple(angles.shape[:1]), j_cf_bb=j_cf_bb, j_cf_angle=j_cf_angle)
    energy = torch.ops.torchff.compute_cmm_angle_energy(
        coords, angles, theta_0, k_theta, r_eq_1, r_eq_2, k_bb, k_ba_1, k_ba_2, ene_coupling_min,
        box, offsets,
    )  # fmt: skip
    by_bend = j_cf_angle * (measure_angles(coords, angles, box, offsets) - theta_0)
    to_first = by_bend + j_cf_bb * (lengths(coords, angles[:, 1:], box, offsets) - r_eq_2)
    to_last = by_bend + j_cf_bb * (lengths(coords, angles[:, :2], box, offsets) - r_eq_1)
    return energy, _moved(coords, vertex, first, to_first) + _moved(coords, vertex, last, to_last)


def cmm_non_elec_nonbonded_interaction_from_pairs(
    coords: Tensor, box: Tensor | None, pairs: Tensor, multipoles: Tensor,
    q_pauli: Tensor, Kdipo_pauli: Tensor, Kquad_pauli: Tensor, b_pauli_ij: Tensor,
    q_xpol: Tensor, Kdipo_xpol: Tensor, Kquad_xpol: Tensor, b_xpol_ij: Tensor,
    q_ct_don: Tensor, Kdipo_ct_don: Tensor, Kquad_ct_don: Tensor,
    q_ct_acc: Tensor, Kdipo_ct_acc: Tensor, Kquad_ct_acc: Tensor,
    b_ct_ij: Tensor, eps_ct_ij: Tensor, C6_disp_ij: Tensor, b_disp_ij: Tensor,
    rcut_sr: float, rcut_lr: float, rcut_switch_buf: float,
    shifts: Tensor | None = None, offsets: Tensor | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Pauli repulsion, exchange polarization, direct charge transfer and dispersion; and the charge
    that is transferred to each atom."""
    atoms = count_atoms(coords)
    check_reals(coords, (atoms, 10), multipoles=multipoles)
    check_reals(
        coords, tuple(pairs.shape[:1]), b_pauli_ij=b_pauli_ij, b_xpol_ij=b_xpol_ij, b_ct_ij=b_ct_ij,
        eps_ct_ij=eps_ct_ij, C6_disp_ij=C6_disp_ij, b_disp_ij=b_disp_ij,
    )  # fmt: skip

    def channel(name: str, *values: Tensor) -> Tensor:
        names = f"q_{name}", f"Kdipo_{name}", f"Kquad_{name}"
        check_reals(coords, (atoms,), **dict(zip(names, values, strict=True)))
        return scaled_moments(multipoles, *values)

    pauli = channel("pauli", q_pauli, Kdipo_pauli, Kquad_pauli)
    xpol = channel("xpol", q_xpol, Kdipo_xpol, Kquad_xpol)
    donors = channel("ct_don", q_ct_don, Kdipo_ct_don, Kquad_ct_don)
    acceptors = channel("ct_acc", q_ct_acc, Kdipo_ct_acc, Kquad_ct_acc)
    sums, short = PairSums(coords, box, pairs, shifts, offsets), (rcut_sr, rcut_switch_buf)
    energy = (
        sums.overlap(pauli, None, b_pauli_ij, *short)
        - sums.overlap(xpol, None, b_xpol_ij, *short)
        - sums.overlap(donors, acceptors, b_ct_ij, *short)
        + sums.dispersion(C6_disp_ij, b_disp_ij, rcut_lr, rcut_switch_buf)
    )
    charges = sums.transferred_charges(q_ct_don, q_ct_acc, b_ct_ij, eps_ct_ij, *short)
    return energy.to(coords.dtype), charges


def cmm_elec_from_pairs(
    coords: Tensor,
    box: Tensor | None,
    pairs: Tensor,
    pairs_excl: Tensor | None,
    multipoles: Tensor,
    Z: Tensor,
    b_elec_ij: Tensor,
    b_elec: Tensor,
    ewald_alpha: float,
    rcut_sr: float,
    rcut_lr: float,
    rcut_switch_buf: float,
    shifts: Tensor | None = None,
    offsets: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Real space with charge penetration: the energy, and the potential and field that a point
    feels at each atom. Only the energy's penetration is switched."""
    atoms = count_atoms(coords)
    check_reals(coords, (atoms, 10), multipoles=multipoles)
    check_reals(coords, (atoms,), Z=Z, b_elec=b_elec)
    check_reals(coords, tuple(pairs.shape[:1]), b_elec_ij=b_elec_ij)
    sums = PairSums(coords, box, pairs, shifts, offsets)
    shells = multipoles - torch.nn.functional.pad(Z[..., None], [0, 9])
    energy, potentials = sums.permanent(multipoles, pairs_excl, ewald_alpha, rcut_lr)
    energy = energy - sums.penetration(shells, Z, b_elec, b_elec_ij, rcut_sr, rcut_switch_buf)
    potentials = potentials - sums.penetration_potentials(shells, b_elec, rcut_sr)
    return energy.to(coords.dtype), potentials[..., 0].contiguous(), -potentials[..., 1:]


def _unflattened(coords: Tensor, name: str, flat: Tensor) -> Tensor:
    """From N charges, then N dipoles, then anything, to (N, 4)."""
    atoms = count_atoms(coords)
    if flat.dim() == 0 or flat.shape[-1] < 4 * atoms:
        raise ValueError(f"{name} must hold at least {4 * atoms} values, got {tuple(flat.shape)}")
    check_reals(coords, tuple(flat.shape[-1:]), **{name: flat})
    dipoles = flat[..., atoms : 4 * atoms].unflatten(-1, (atoms, 3))
    return torch.cat([flat[..., :atoms, None], dipoles], -1)


def cmm_polarization_energy_from_induced_multipoles(
    coords: Tensor,
    box: Tensor | None,
    pairs: Tensor,
    pairs_excl: Tensor | None,
    induced_multipoles: Tensor,
    b_elec_ij: Tensor,
    ewald_alpha: float,
    rcut_sr: float,
    rcut_lr: float,
    natoms: int,
    shifts: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The real-space energy of induced charges and dipoles with each other."""
    if natoms != count_atoms(coords):
        raise ValueError(f"natoms must be {coords.shape[-2]}, as in coords, got {natoms}")
    induced = _unflattened(coords, "induced_multipoles", induced_multipoles)
    check_reals(coords, tuple(pairs.shape[:1]), b_elec_ij=b_elec_ij)
    sums = PairSums(coords, box, pairs, shifts, offsets)
    (energy,) = sums.induced(induced, b_elec_ij, pairs_excl, ewald_alpha, rcut_sr, rcut_lr, False)
    return energy.to(coords.dtype)


def compute_cmm_polarization_real_space(
    coords: Tensor,
    box: Tensor | None,
    pairs: Tensor,
    pairs_excl: Tensor | None,
    b_elec_ij: Tensor,
    vec_in: Tensor,
    ewald_alpha: float,
    rcut_sr: float,
    rcut_lr: float,
    vec_out: Tensor,
    shifts: Tensor | None = None,
    offsets: Tensor | None = None,
) -> None:
    """Adds that energy's gradient for `vec_in` to `vec_out`, which then has no derivative."""
    name, inputs = "compute_cmm_polarization_real_space", (coords, box, b_elec_ij, vec_in)
    if is_transformed():
        raise _not_differentiable(name)
    if torch.is_grad_enabled() and vec_out.requires_grad and vec_out.is_leaf:
        raise ValueError("vec_out is changed in place, so it must not be a leaf that needs grad")
    if any(
        step == 0 and size > 1 for step, size in zip(vec_out.stride(), vec_out.shape, strict=True)
    ):
        raise ValueError("vec_out must have memory for each element, got an expanded tensor")
    with torch.no_grad():
        induced = _unflattened(coords, "vec_in", vec_in)
        if _unflattened(coords, "vec_out", vec_out).dim() < coords.dim():
            raise ValueError(f"vec_out must have a row for each frame, got {tuple(vec_out.shape)}")
        check_reals(coords, tuple(pairs.shape[:1]), b_elec_ij=b_elec_ij)
        sums = PairSums(coords, box, pairs, shifts, offsets)
        found = sums.induced(induced, b_elec_ij, pairs_excl, ewald_alpha, rcut_sr, rcut_lr, True)[1]
        flat = torch.cat([found[..., 0], found[..., 1:].flatten(-2)], -1)
        vec_out[..., : flat.shape[-1]] += flat
    if recorded := [inputs[i] for i in positions(tracked(inputs))]:
        _PoisonedForces.apply(vec_out, name, *recorded)


for _function in (
    cmm_field_dependent_morse_bond,
    cmm_bond_charge_flux,
    cmm_angles,
    cmm_non_elec_nonbonded_interaction_from_pairs,
    cmm_elec_from_pairs,
    cmm_polarization_energy_from_induced_multipoles,
    compute_cmm_polarization_real_space,
):
    _written = ["vec_out"] if _function is compute_cmm_polarization_real_space else []
    _schema = torch.library.infer_schema(_function, mutates_args=_written)
    register_composite(_function.__name__, _schema, _function)
