"""Force-field terms as nn.Modules that hold their indices and parameters."""

from .base import ParameterTypes, Term
from .bonded import (
    AmoebaAngle,
    AmoebaBond,
    CosineAngle,
    HarmonicAngle,
    HarmonicBond,
    HarmonicTorsion,
    MorseBond,
    PeriodicTorsion,
)
from .electrostatics import COULOMB_CONSTANT, PME, ReactionField
from .module_term import ModuleTerm
from .nonbonded import Nonbonded
from .nonbonded_options import Exceptions, ScaledPairs
from .restraints import PositionRestraints
from .systems import Interactions
from .typed_pairs import Buffered147, Slater, TangToennies

__all__ = [
    "COULOMB_CONSTANT",
    "PME",
    "AmoebaAngle",
    "AmoebaBond",
    "Buffered147",
    "CosineAngle",
    "Exceptions",
    "HarmonicAngle",
    "HarmonicBond",
    "HarmonicTorsion",
    "Interactions",
    "ModuleTerm",
    "MorseBond",
    "Nonbonded",
    "ParameterTypes",
    "PeriodicTorsion",
    "PositionRestraints",
    "ReactionField",
    "ScaledPairs",
    "Slater",
    "TangToennies",
    "Term",
]
