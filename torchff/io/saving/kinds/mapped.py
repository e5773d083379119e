"""The kinds of term whose parameters follow from others."""

from .base import Kind

KINDS: dict[str, Kind] = {}
