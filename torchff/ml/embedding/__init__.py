"""ML/MM: a neural potential in place of one region of a force field."""

from .builder import replace_region
from .region import cut_bonds

__all__ = ["cut_bonds", "replace_region"]
