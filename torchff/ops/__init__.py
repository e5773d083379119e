"""Typed functions over `torch.ops.torchff`, with the operators' autograd and fake rules.

Operators have no units. Reals are all float32 or all float64, and indices are int64.
"""

from . import polarization, sites  # noqa: F401, since importing registers their operators
from ._batches import batch_offsets
from ._conjugate_gradients import ConvergenceError
from .amoeba import induced_pair_energy
from .angle import (
    amoeba_angle_energy,
    angles,
    cosine_angle_energy,
    harmonic_angle_energy,
)
from .backend import backends, simd_level, simd_levels
from .bond import amoeba_bond_energy, harmonic_bond_energy, morse_bond_energy
from .born import born_integral_sum, born_pair_energy
from .cmap import cmap_energy
from .cmm import lengths
from .cmm_composites import (
    cmm_angles,
    cmm_bond_charge_flux,
    cmm_elec_from_pairs,
    cmm_field_dependent_morse_bond,
    cmm_non_elec_nonbonded_interaction_from_pairs,
    cmm_polarization_energy_from_induced_multipoles,
    compute_cmm_polarization_real_space,
)
from .coulomb import coulomb_energy, ewald_exclusion_energy
from .device import check_device
from .dispersion import dispersion_exclusion_energy, tang_toennies_energy
from .ewald import ewald_energy, multipole_ewald_energy
from .frames import frame_gradient, rotate_moments, rotated_moment_sum, rotation_matrices
from .long_range import Fields, multipole_ewald_fields, multipole_pme_fields
from .multipoles import multipole_pair_energy
from .nblist import cluster_list, expand_cluster_list, neighbor_list, pairs_within
from .nonbonded import nonbonded_energy, nonbonded_exception_energy, nonbonded_pair_energy
from .pme import dispersion_pme_energy, multipole_pme_energy, pme_energy
from .screened import gaussian_multipole_energy, screened_charge_energy
from .slater import slater_energy
from .torsion import harmonic_torsion_energy, periodic_torsion_energy, rb_torsion_energy, torsions
from .valence import (
    angle_torsion_energy,
    in_plane_angle_energy,
    out_of_plane_bend_energy,
    pi_torsion_energy,
    stretch_bend_energy,
    stretch_torsion_energy,
    torsion_torsion_energy,
)
from .vdw import (
    buffered_14_7_energy,
    lennard_jones_12_6_4_energy,
    lennard_jones_12_6_4_tail_energy,
    lennard_jones_energy,
    lennard_jones_tail_energy,
)

__all__ = [
    "ConvergenceError",
    "Fields",
    "amoeba_angle_energy",
    "amoeba_bond_energy",
    "angle_torsion_energy",
    "angles",
    "backends",
    "batch_offsets",
    "born_integral_sum",
    "born_pair_energy",
    "buffered_14_7_energy",
    "check_device",
    "cluster_list",
    "cmap_energy",
    "cmm_angles",
    "cmm_bond_charge_flux",
    "cmm_elec_from_pairs",
    "cmm_field_dependent_morse_bond",
    "cmm_non_elec_nonbonded_interaction_from_pairs",
    "cmm_polarization_energy_from_induced_multipoles",
    "compute_cmm_polarization_real_space",
    "cosine_angle_energy",
    "coulomb_energy",
    "dispersion_exclusion_energy",
    "dispersion_pme_energy",
    "ewald_energy",
    "ewald_exclusion_energy",
    "expand_cluster_list",
    "frame_gradient",
    "gaussian_multipole_energy",
    "harmonic_angle_energy",
    "harmonic_bond_energy",
    "harmonic_torsion_energy",
    "in_plane_angle_energy",
    "induced_pair_energy",
    "lengths",
    "lennard_jones_12_6_4_energy",
    "lennard_jones_12_6_4_tail_energy",
    "lennard_jones_energy",
    "lennard_jones_tail_energy",
    "morse_bond_energy",
    "multipole_ewald_energy",
    "multipole_ewald_fields",
    "multipole_pair_energy",
    "multipole_pme_energy",
    "multipole_pme_fields",
    "neighbor_list",
    "nonbonded_energy",
    "nonbonded_exception_energy",
    "nonbonded_pair_energy",
    "out_of_plane_bend_energy",
    "pairs_within",
    "periodic_torsion_energy",
    "pi_torsion_energy",
    "pme_energy",
    "rb_torsion_energy",
    "rotate_moments",
    "rotated_moment_sum",
    "rotation_matrices",
    "screened_charge_energy",
    "simd_level",
    "simd_levels",
    "slater_energy",
    "stretch_bend_energy",
    "stretch_torsion_energy",
    "tang_toennies_energy",
    "torsion_torsion_energy",
    "torsions",
]
