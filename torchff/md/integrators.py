"""How a simulation moves: its integrator and its barostat. Units are ps, K and bar."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..terms import arrays
from ..terms.arrays import checked_count, checked_positive

BOLTZMANN = 0.00831446261815324  # kJ/(mol·K)
MOST_INNER_STEPS = 200  # each takes one of the 256 streams of random numbers


@dataclass(frozen=True, kw_only=True)
class _Steps:
    """With `inner_steps`, the `fast_terms` of a model act that often in each time step, and the
    others once (r-RESPA: Tuckerman, Berne and Martyna, 1992). By default the bonded terms are fast.
    """

    inner_steps: int = 1
    fast_terms: Sequence[str] | None = None

    def _check_steps(self, timestep: float) -> None:
        object.__setattr__(self, "timestep", checked_positive("timestep", timestep))
        count, names = checked_count("inner_steps", self.inner_steps, 1), self.fast_terms
        if count > MOST_INNER_STEPS:
            raise ValueError(f"inner_steps must be at most {MOST_INNER_STEPS}, got {count}")
        object.__setattr__(self, "inner_steps", count)
        if names is None:
            return
        given = (names,) if isinstance(names, str) or not isinstance(names, Iterable) else (*names,)
        if not given or not all(isinstance(each, str) for each in given):
            raise ValueError(f"fast_terms must be names of the model's terms, got {names!r}")
        object.__setattr__(self, "fast_terms", given)


@dataclass(frozen=True)
class VelocityVerlet(_Steps):
    """Constant energy. Velocities are those at the time of the coordinates."""

    timestep: float

    def __post_init__(self) -> None:
        self._check_steps(self.timestep)


@dataclass(frozen=True)
class LangevinMiddle(_Steps):
    """Constant temperature, with friction and noise in the middle of each drift (Zhang and others,
    2019). Velocities lag half a step. `temperature` may hold one value for each replica."""

    temperature: float | Sequence[float]
    friction: float
    timestep: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "temperature", checked_temperature(self.temperature))
        object.__setattr__(self, "friction", checked_positive("friction", self.friction, True))
        self._check_steps(self.timestep)

    @property
    def decay(self) -> float:
        """The share of a velocity that friction leaves after an inner step."""
        return math.exp(-self.friction * self.timestep / self.inner_steps)


Integrator = VelocityVerlet | LangevinMiddle


@dataclass(frozen=True)
class MonteCarloBarostat:
    """Tries a change of volume every `interval` steps, at the integrator's temperature.

    If `semi_isotropic`, x and y scale together and z apart, as for a membrane in the x-y plane.
    """

    pressure: float
    interval: int = 25
    semi_isotropic: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "pressure", arrays.number("pressure", self.pressure))
        object.__setattr__(self, "interval", checked_count("interval", self.interval, 1))


def checked_temperature(given: float | Sequence[float]) -> float | tuple[float, ...]:
    shape = [None] if arrays.axes("temperature", given) else []
    values = arrays.reals_on_cpu("temperature", given, *shape, dtype=torch.float64)
    arrays.check_sign("temperature", values, allow_zero=True)
    return tuple(values.tolist()) if shape else float(values)


def thermal_energies(temperature: float | Sequence[float], replicas: int) -> np.ndarray:
    """kT for each replica."""
    values = np.array(checked_temperature(temperature))
    if values.shape not in ((), (replicas,)):
        raise ValueError(
            f"temperature must be one number, or one for each of {replicas} replicas,"
            f" got {len(values)}"
        )
    return np.full(replicas, BOLTZMANN) * values
