"""Models from OpenMM systems, from files and to files. Extras are imported on first use."""

from .cmm import cmm_water
from .concatenation import Concatenation, concatenate
from .convert import Route, explain, from_openmm
from .frames import Frame
from .loader import load
from .saving import load_model, save_model
from .system import MolecularSystem
from .trajectory.reader import read_frames
from .water import water_box

__all__ = [
    "Concatenation",
    "Frame",
    "MolecularSystem",
    "Route",
    "cmm_water",
    "concatenate",
    "explain",
    "from_openmm",
    "load",
    "load_model",
    "read_frames",
    "save_model",
    "water_box",
]
