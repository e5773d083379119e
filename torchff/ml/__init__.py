"""Long-range physics for machine-learned potentials."""

from .electrostatics import Electrostatics, Fields, Geometry, Method
from .embedding import cut_bonds, replace_region
from .equilibration.layer import ChargeEquilibration, Equilibrium
from .neighbors import Neighbors, neighbor_list

__all__ = [
    "ChargeEquilibration",
    "Electrostatics",
    "Equilibrium",
    "Fields",
    "Geometry",
    "Method",
    "Neighbors",
    "cut_bonds",
    "neighbor_list",
    "replace_region",
]
