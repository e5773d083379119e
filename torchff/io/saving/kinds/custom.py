"""The kinds of term that hold expressions."""

from .base import Kind

KINDS: dict[str, Kind] = {}
