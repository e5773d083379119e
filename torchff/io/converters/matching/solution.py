"""What the algebra finds out about a formula, before any values are looked at."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ....expressions.algebra_polynomials import Polynomial


class Condition(NamedTuple):
    """The formula is the built-in form only where `value` lies within these bounds."""

    value: Polynomial
    low: float = 0.0
    high: float = math.inf


class Solution(NamedTuple):
    """Each item of the force becomes a row of `form` for each entry of `rows`."""

    name: str  # of the term
    form: str  # one of terms.mapped_forms.FORMS
    rows: Sequence[Mapping[str, Polynomial]]  # the form's parameters
    constants: Sequence[float] = ()
    conditions: Sequence[Condition] = ()
