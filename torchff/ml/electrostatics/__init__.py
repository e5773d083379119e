"""Electrostatics for predicted charges and multipoles, to a stated accuracy."""

from .choice import Method
from .geometry import Fields, Geometry
from .layer import Electrostatics

__all__ = ["Electrostatics", "Fields", "Geometry", "Method"]
