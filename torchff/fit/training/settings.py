"""The choices that steer a fit."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral, Real

OPTIMIZERS = ("lbfgs", "adam")
DEFAULT_STEPS = {"lbfgs": 200, "adam": 1000}
DEFAULT_LEARNING_RATE = 0.02
DEFAULT_TOLERANCE = 1e-7

_ONLY_FOR = {
    **dict.fromkeys(["learning_rate", "half_life", "batch_size"], "adam"),
    "tolerance": "lbfgs",
}
_LEAST_INTEGER = {"steps": 0, "batch_size": 1, "seed": 0, "chunk_size": 1}
_MAY_BE_ZERO = ("validation", "tolerance", "checkpoint_seconds")


@dataclass(frozen=True)
class Settings:
    """As `fit` documents them. None stands for the optimizer's default."""

    optimizer: str
    steps: int | None
    learning_rate: float | None
    half_life: float | None
    batch_size: int | None
    tolerance: float | None
    validation: float
    keep_best: bool
    seed: int
    chunk_size: int
    checkpoint_seconds: float

    def __post_init__(self) -> None:
        if self.optimizer not in OPTIMIZERS:
            choices = " or ".join(OPTIMIZERS)
            raise ValueError(f"optimizer must be {choices}, got {self.optimizer!r}")
        for name, value in vars(self).items():
            is_default = value is None and name in ("steps", *_ONLY_FOR)
            if is_default or name in ("optimizer", "keep_best"):
                continue
            if not applies(name, self.optimizer):
                raise ValueError(f"{name} applies only to {_ONLY_FOR[name]}, got {self.optimizer}")
            _check_number(name, value)

    @property
    def last_step(self) -> int:
        return DEFAULT_STEPS[self.optimizer] if self.steps is None else int(self.steps)

    def fixed(self) -> dict[str, str | float | None]:
        """Those that a resumed fit must keep."""
        return {
            "optimizer": self.optimizer,
            "batch_size": self.batch_size and int(self.batch_size),
            "validation": float(self.validation),
            "seed": int(self.seed),
        }


def applies(name: str, optimizer: str) -> bool:
    return _ONLY_FOR.get(name, optimizer) == optimizer


def _check_number(name: str, value: object) -> None:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if name in _LEAST_INTEGER:
        if not (isinstance(value, Integral) and number >= _LEAST_INTEGER[name]):
            least = _LEAST_INTEGER[name]
            raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}")
    elif name == "validation" and not 0 <= number < 1:
        raise ValueError(f"validation must be a share of at least 0 and below 1, got {value!r}")
    elif not (0 < number < math.inf or (number == 0 and name in _MAY_BE_ZERO)):
        zero = " or zero" * (name in _MAY_BE_ZERO)
        raise ValueError(f"{name} must be a positive number{zero}, got {value!r}")
