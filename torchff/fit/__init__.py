"""Fits a force field's parameters to data."""

from .data import Dataset
from .data_reader import read_data
from .result import Result
from .target import Comparison, Target
from .targets import Dipoles, Forces, Stress
from .targets_energy import Energies
from .trainer import fit

__all__ = [
    "Comparison",
    "Dataset",
    "Dipoles",
    "Energies",
    "Forces",
    "Result",
    "Stress",
    "Target",
    "fit",
    "read_data",
]
