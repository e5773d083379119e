"""Every operator in plain PyTorch: to read, to test against, and for higher derivatives.

Each function takes the arguments of the operator of the same name in `torchff.ops`.
"""

from .amoeba import induced_pair_energy
from .angle import (
    amoeba_angle_energy,
    angles,
    cosine_angle_energy,
    harmonic_angle_energy,
)
from .bond import amoeba_bond_energy, harmonic_bond_energy, morse_bond_energy
from .born import born_integral_sum, born_pair_energy
from .cmap import cmap_energy
from .cmm import lengths
from .coulomb import coulomb_energy, ewald_exclusion_energy
from .dispersion import dispersion_exclusion_energy, tang_toennies_energy
from .ewald import ewald_energy, multipole_ewald_energy
from .frames import rotate_moments, rotated_moment_sum, rotation_matrices
from .multipoles import multipole_pair_energy
from .nblist import neighbor_list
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
    "amoeba_angle_energy",
    "amoeba_bond_energy",
    "angle_torsion_energy",
    "angles",
    "born_integral_sum",
    "born_pair_energy",
    "buffered_14_7_energy",
    "cmap_energy",
    "cosine_angle_energy",
    "coulomb_energy",
    "dispersion_exclusion_energy",
    "dispersion_pme_energy",
    "ewald_energy",
    "ewald_exclusion_energy",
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
    "multipole_pair_energy",
    "multipole_pme_energy",
    "neighbor_list",
    "nonbonded_energy",
    "nonbonded_exception_energy",
    "nonbonded_pair_energy",
    "out_of_plane_bend_energy",
    "periodic_torsion_energy",
    "pi_torsion_energy",
    "pme_energy",
    "rb_torsion_energy",
    "rotate_moments",
    "rotated_moment_sum",
    "rotation_matrices",
    "screened_charge_energy",
    "slater_energy",
    "stretch_bend_energy",
    "stretch_torsion_energy",
    "tang_toennies_energy",
    "torsion_torsion_energy",
    "torsions",
]
