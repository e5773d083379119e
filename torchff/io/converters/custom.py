"""OpenMM's custom forces, as terms that evaluate their expressions."""

from .base import Converter

CONVERTERS: dict[str, Converter] = {}
