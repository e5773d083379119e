"""Long-range physics for machine-learned potentials."""

from .embedding import cut_bonds, replace_region
from .neighbors import Neighbors, neighbor_list

__all__ = [
    "Neighbors",
    "cut_bonds",
    "neighbor_list",
    "replace_region",
]
