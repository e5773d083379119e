"""Fits a force field's parameters to data."""

from .result import Result
from .trainer import fit

__all__ = [
    "Result",
    "fit",
]
