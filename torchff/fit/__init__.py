"""Fits a force field's parameters to data."""

from .data.dataset import Dataset
from .data.reader import read_data
from .forcefield.molecule import Molecule, Prediction
from .forcefield.parameters import Parameters
from .forcefield.selection import Trained
from .liquid.ensemble import Ensemble
from .liquid.properties import Density, HeatOfVaporization
from .targets.base import Comparison, Target
from .targets.components import Dipoles, Forces, Stress
from .targets.energies import Energies
from .training.result import Result
from .training.trainer import fit

__all__ = [
    "Comparison",
    "Dataset",
    "Density",
    "Dipoles",
    "Energies",
    "Ensemble",
    "Forces",
    "HeatOfVaporization",
    "Molecule",
    "Parameters",
    "Prediction",
    "Result",
    "Stress",
    "Target",
    "Trained",
    "fit",
    "read_data",
]
