"""Terms that evaluate an expression, as OpenMM's custom forces do."""

from ...expressions.tabulated import TabulatedFunction
from .base import CustomTerm
from .centroid import CustomCentroidBond
from .compiling import compile_expressions
from .hbond import CustomHbond
from .listed import CustomAngle, CustomBond, CustomCompoundBond, CustomExternal, CustomTorsion
from .many_particle import CustomManyParticle
from .nonbonded import CustomNonbonded
from .solvent import CustomGB

__all__ = [
    "CustomAngle",
    "CustomBond",
    "CustomCentroidBond",
    "CustomCompoundBond",
    "CustomExternal",
    "CustomGB",
    "CustomHbond",
    "CustomManyParticle",
    "CustomNonbonded",
    "CustomTerm",
    "CustomTorsion",
    "TabulatedFunction",
    "compile_expressions",
]
