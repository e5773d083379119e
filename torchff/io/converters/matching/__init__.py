"""Recognises the custom forces whose formulas are those of built-in terms."""

from __future__ import annotations

from typing import Any

from ..base import Conversion, Match


def match(force: Any, conversion: Conversion) -> Match | None:
    return None
