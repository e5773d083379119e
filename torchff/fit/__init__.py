"""Fits a force field's parameters to data."""

from .data import Dataset
from .data_reader import read_data
from .liquid import Density, HeatOfVaporization
from .liquid_ensemble import Ensemble
from .molecule import Molecule, Prediction
from .parameters import Parameters
from .result import Result
from .selection import Trained
from .target import Comparison, Target
from .targets import Dipoles, Forces, Stress
from .targets_energy import Energies
from .trainer import fit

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
