"""Models from OpenMM systems and from files. OpenMM and MDTraj are imported on first use."""

from .convert import from_openmm
from .system import MolecularSystem
from .water import water_box

__all__ = ["MolecularSystem", "from_openmm", "water_box"]
