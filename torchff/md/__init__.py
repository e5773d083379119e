"""Molecular dynamics, in OpenMM's units: nm, ps, amu, kJ/mol, K and bar."""

from .checkpoint import load_checkpoint, save_checkpoint
from .errors import BlowUpError
from .integrators import BOLTZMANN, LangevinMiddle, MonteCarloBarostat, VelocityVerlet
from .minimize import Minimization
from .simulation import Simulation
from .unroll import Trajectory

__all__ = [
    "BOLTZMANN",
    "BlowUpError",
    "LangevinMiddle",
    "Minimization",
    "MonteCarloBarostat",
    "Simulation",
    "Trajectory",
    "VelocityVerlet",
    "load_checkpoint",
    "save_checkpoint",
]
