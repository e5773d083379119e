"""Which numbers of a force field are trained, and within what limits."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from fnmatch import fnmatchcase
from numbers import Real
from typing import NamedTuple

from .document import Slot
from .kinds import PARAMETERS
from .templates import symmetry_classes

_TIES = ("symmetric", "all", "none")
_MOST_NAMES = 40
_PLACEHOLDER_SIGMA = 0.9  # nm. Files give 1 where ε is 0, and no atom is nearly so large.


@dataclass(frozen=True)
class Trained:
    """The values of `parameter` whose type matches a pattern of `types` and none of `exclude`.

    `bounds`, the width of the Gaussian `prior`, the natural `scale` and a `start` in place of the
    file's value are in the file's units. `prior=True` takes the scale as the width. `tie` gives one
    value to the charges of "symmetric" atoms, to "all" that match, or to "none".
    """

    parameter: str
    types: str | Sequence[str] = "*"
    _: KW_ONLY
    bounds: tuple[float | None, float | None] | None = None
    prior: float | bool | None = None
    scale: float | None = None
    start: float | None = None
    exclude: str | Sequence[str] = ()
    tie: str = "symmetric"

    def __post_init__(self) -> None:
        if self.parameter not in PARAMETERS:
            raise ValueError(
                f"the parameter must be one that can be trained, got {self.parameter!r}: choose"
                f" from {', '.join(PARAMETERS)}"
            )
        for name in ("types", "exclude"):
            given = getattr(self, name)
            if not isinstance(given, Sequence) or not all(isinstance(p, str) for p in given):
                raise ValueError(f"{name} must be a pattern or a list of them, got {given!r}")
            object.__setattr__(self, name, given if isinstance(given, str) else tuple(given))
        if self.tie not in _TIES:
            raise ValueError(f"tie must be one of {', '.join(_TIES)}, got {self.tie!r}")
        widths = {"scale": self.scale, "prior": None if type(self.prior) is bool else self.prior}
        for name, value in widths.items():
            if value is not None and not (_is_number(value) and 0 < value < math.inf):
                raise ValueError(f"{name} must be a positive number, got {value!r}")
        if self.start is not None:
            if not (_is_number(self.start) and math.isfinite(self.start)):
                raise ValueError(f"start must be a finite number, got {self.start!r}")
            if self.parameter.endswith((".charges", ".quadrupoles")):
                raise ValueError(f"start does not apply to {self.parameter}, whose sums are kept")
        if self.bounds is not None:
            self._check_bounds()

    def _check_bounds(self) -> None:
        given = tuple(self.bounds) if isinstance(self.bounds, Iterable) else ()
        if len(given) == 2 and all(each is None or _is_number(each) for each in given):
            object.__setattr__(self, "bounds", given)
            low, high = _interval(self.bounds)
            if low < high:
                return
        raise ValueError(
            "bounds must be a lower and a higher number, with None for no limit, got"
            f" {self.bounds!r}"
        )


class Variable(NamedTuple):
    """One trained value, which all of `slots` take."""

    slots: tuple[Slot, ...]
    selection: int  # the place of its `Trained`
    start: float
    low: float
    high: float
    scale: float
    prior: float  # infinite for none


def select(slots: list[Slot], trained: Sequence[Trained], title: str) -> list[Variable]:
    """Where selections overlap, the later one counts."""
    chosen: dict[Slot, int] = {}
    for place, each in enumerate(trained):
        own = [slot for slot in slots if slot.kind.parameter == each.parameter]
        if not own:
            raise ValueError(f"{title}: there are no entries that hold {each.parameter}")
        matched = _matching(own, each.types, each, title) - _matching(
            own, each.exclude, each, title
        )
        chosen |= dict.fromkeys(matched, place)

    ordered = [slot for slot in slots if slot in chosen]
    classes = symmetry_classes(slot for slot in ordered if trained[chosen[slot]].tie == "symmetric")
    groups: dict[tuple[int, Hashable], list[Slot]] = defaultdict(list)
    for slot in ordered:
        is_shared = trained[chosen[slot]].tie == "all"
        groups[chosen[slot], None if is_shared else classes.get(slot, slot)].append(slot)
    return [_variable(group, place, trained[place]) for (place, _), group in groups.items()]


def check_start(variable: Variable, trained: Trained) -> None:
    """Only for those that a molecule uses: bounds need not suit the rest of a force field."""
    first, (start, low, high) = variable.slots[0], variable[2:5]
    others = [slot for slot in variable.slots if slot.value != first.value]
    if others and trained.start is None:
        raise ValueError(
            f"tied values of {trained.parameter} must be equal, or else be given a start, got"
            f" {first.value:g} for {first.name} and {others[0].value:g} for {others[0].name}"
        )
    if not (low <= start <= high and low < high):
        raise ValueError(
            f"{trained.parameter} must start within its bounds, from {low:g} to {high:g}, got"
            f" {start:g} for {first.name}"
        )


def idle_variables(variables: list[Variable]) -> dict[Variable, str]:
    """Those that cannot be trained from where they start, and the reasons."""
    starts = {(slot.element, slot.attribute): v.start for v in variables for slot in v.slots}

    def beside(slot: Slot, old: str, new: str) -> float:
        attribute = str(slot.attribute).replace(old, new)
        return starts.get((slot.element, attribute), float(slot.element.get(attribute, "nan")))

    def is_unsized(slot: Slot) -> bool:
        return beside(slot, "sigma", "epsilon") == 0 and (
            beside(slot, "epsilon", "sigma") >= _PLACEHOLDER_SIGMA
        )

    def reason(slot: Slot) -> str | None:
        attribute = str(slot.attribute)
        if attribute.startswith(("sigma", "epsilon")) and is_unsized(slot):
            return "epsilon is 0 and sigma is a placeholder: train both, and give sigma a start"
        for own, factor in (("sigma", "epsilon"), ("phase", "k")):
            is_fixed = (slot.element, attribute.replace(own, factor)) not in starts
            if attribute.startswith(own) and is_fixed and beside(slot, own, factor) == 0:
                return f"it has no effect while {factor} is 0: train {factor} too"
        return None

    reasons = ((each, [reason(slot) for slot in each.slots]) for each in variables)
    return {each: str(found[0]) for each, found in reasons if all(found)}


def listing(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - _MOST_NAMES
    return "; ".join(distinct[:_MOST_NAMES]) + f"; and {rest} more" * (rest > 0) or "none"


def _matching(
    slots: list[Slot], patterns: str | Sequence[str], trained: Trained, title: str
) -> set[Slot]:
    """Names hold `*` too, so a pattern that spells a whole name stands for that one alone."""
    matched: set[Slot] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        found = [slot for slot in slots if pattern in (slot.name, slot.entry)]
        found = found or [slot for slot in slots if fnmatchcase(slot.name, pattern)]
        if not found:
            words = pattern.replace("*", " ").split()
            nearest = sorted(slots, key=lambda slot: -sum(word in slot.name for word in words))
            raise ValueError(
                f"{title}: no type of {trained.parameter} matches {pattern!r}. There are:"
                f" {listing(slot.name for slot in nearest)}"
            )
        matched.update(found)
    return matched


def _variable(slots: list[Slot], place: int, trained: Trained) -> Variable:
    kind, value = slots[0].kind, slots[0].value
    start = value if trained.start is None else float(trained.start)
    low, high = _interval(trained.bounds)
    # A file may round π upwards, or use a negative constant on purpose.
    low, high = max(low, min(kind.limits[0], value)), min(high, max(kind.limits[1], value))
    scale = float(trained.scale or kind.natural_scale(start))
    prior = scale if trained.prior is True else float(trained.prior or math.inf)
    return Variable(tuple(slots), place, start, low, high, scale, prior)


def _interval(bounds: tuple[float | None, float | None] | None) -> tuple[float, float]:
    low, high = bounds or (None, None)
    return -math.inf if low is None else float(low), math.inf if high is None else float(high)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
