"""Models from OpenMM systems and from files. OpenMM and MDTraj are imported on first use."""

from .convert import from_openmm
from .loader import load
from .source import Frame
from .system import MolecularSystem
from .trajectory import read_frames
from .water import water_box

__all__ = ["Frame", "MolecularSystem", "from_openmm", "load", "read_frames", "water_box"]
