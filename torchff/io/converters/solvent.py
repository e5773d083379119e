"""OpenMM's implicit solvent."""

from .base import Converter

CONVERTERS: dict[str, Converter] = {}
