"""Force-field terms as nn.Modules that hold their indices and parameters."""

from .amoeba_vdw import AmoebaVdw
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
from .cmap import CMAP
from .cmm import CMMWater
from .couplings import AngleTorsion, StretchBend, StretchTorsion
from .custom import (
    CustomAngle,
    CustomBond,
    CustomCentroidBond,
    CustomCompoundBond,
    CustomExternal,
    CustomGB,
    CustomHbond,
    CustomManyParticle,
    CustomNonbonded,
    CustomTerm,
    CustomTorsion,
    TabulatedFunction,
)
from .electrostatics import COULOMB_CONSTANT, PME, Ewald, ReactionField
from .global_parameters import GlobalParameters
from .inverse_powers import LennardJones1264
from .listed_pairs import ListedPairs
from .mapped import MappedTerm
from .module_term import ModuleTerm
from .nonbonded import Nonbonded
from .nonbonded_offsets import OffsetNonbonded, ParameterOffsets
from .nonbonded_options import Exceptions, ScaledPairs
from .planar import InPlaneAngle, OutOfPlaneBend, PiTorsion
from .polarizable import CovalentScales, PolarizableMultipoles
from .restraints import PositionRestraints
from .solvent import OBC1, OBC2, GeneralizedBorn, Neck, Rescaling
from .systems import Interactions
from .torsion_torsion import TorsionTorsion
from .torsions import RBTorsion
from .typed_pairs import Buffered147, Slater, TangToennies

__all__ = [
    "CMAP",
    "COULOMB_CONSTANT",
    "OBC1",
    "OBC2",
    "PME",
    "AmoebaAngle",
    "AmoebaBond",
    "AmoebaVdw",
    "AngleTorsion",
    "Buffered147",
    "CMMWater",
    "CosineAngle",
    "CovalentScales",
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
    "Ewald",
    "Exceptions",
    "GeneralizedBorn",
    "GlobalParameters",
    "HarmonicAngle",
    "HarmonicBond",
    "HarmonicTorsion",
    "InPlaneAngle",
    "Interactions",
    "LennardJones1264",
    "ListedPairs",
    "MappedTerm",
    "ModuleTerm",
    "MorseBond",
    "Neck",
    "Nonbonded",
    "OffsetNonbonded",
    "OutOfPlaneBend",
    "ParameterOffsets",
    "ParameterTypes",
    "PeriodicTorsion",
    "PiTorsion",
    "PolarizableMultipoles",
    "PositionRestraints",
    "RBTorsion",
    "ReactionField",
    "Rescaling",
    "ScaledPairs",
    "Slater",
    "StretchBend",
    "StretchTorsion",
    "TabulatedFunction",
    "TangToennies",
    "Term",
    "TorsionTorsion",
]
