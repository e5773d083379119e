"""The kinds of implicit solvent."""

from .base import Kind

KINDS: dict[str, Kind] = {}
