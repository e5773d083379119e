"""How a run moves its system and what it writes: the options, with their defaults filled in."""

from __future__ import annotations

import argparse
import math
import secrets
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from ..flags import flag, given
from ..quantities import Duration, time_text

_DEFAULT_TIME = Duration(10.0, "ps")
_UNCONSTRAINED_TIMESTEP = 0.0005
# For each default interval, its longest in ps and the fewest records that it gives.
_INTERVALS = {"report_interval": (1.0, 100), "trajectory_interval": (10.0, 10)}
_IN_STEPS = ("time", *_INTERVALS)
_CHANGEABLE = ("time", "report_interval", "checkpoint_interval", "plot", "device", "threads")
_INHERITED = (
    *("timestep", "inner_steps", "fast_terms", "compile_expressions"),
    *("ensemble", "temperature", "friction", "pressure", "semi_isotropic"),
)


@dataclass(frozen=True)
class Settings:
    """The names are those of the options, and part of the checkpoint format."""

    time: int  # in steps, like the next two
    report_interval: int
    trajectory_interval: int
    seed: int
    checkpoint_interval: Duration = Duration(300.0, "s")  # noqa: RUF009
    timestep: float = 0.002
    inner_steps: int = 1
    fast_terms: list[str] | None = None
    ensemble: str = "nvt"
    temperature: float = 300.0
    friction: float = 1.0
    pressure: float = 1.0
    semi_isotropic: bool = False
    restrain: str | None = None
    restraint_k: float = 1000.0
    minimize: bool = True
    minimize_tolerance: float = 10.0
    minimize_iterations: int = 1000
    format: str = "xtc"
    plot: bool = False
    device: str = "cpu"
    threads: int | None = None
    compile_expressions: bool = False

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Settings:
        return cls(**{**record, "checkpoint_interval": Duration(*record["checkpoint_interval"])})

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def time_text(self, steps: int) -> str:
        return time_text(steps * self.timestep)


def new_settings(
    arguments: argparse.Namespace,
    earlier: Settings | None = None,
    is_flexible: bool = False,
    is_polarizable: bool = False,
) -> Settings:
    """`earlier` is those of the run that this one starts from."""
    chosen = _given(arguments)
    values: dict[str, Any] = {"seed": secrets.randbits(31), "time": _DEFAULT_TIME}
    if earlier:
        values |= {name: getattr(earlier, name) for name in _INHERITED} | {"minimize": False}
    elif is_flexible or arguments.constraints == "none":
        values |= _unconstrained_steps(chosen, is_polarizable)
    if "pressure" in chosen or "semi_isotropic" in chosen:
        values["ensemble"] = "npt"
    values |= chosen
    timestep = values.get("timestep", Settings.timestep)
    values = _in_steps(values, timestep)
    for name, (longest, fewest) in _INTERVALS.items():
        values.setdefault(name, _round_interval(values["time"] / fewest, longest, timestep))
    settings = Settings(**values)
    _refuse_unused(settings, chosen, draws_velocities=settings.minimize or not earlier)
    return settings


def resumed_settings(arguments: argparse.Namespace, stored: Settings) -> Settings:
    """An option that would change the dynamics or the files must have the value that it had."""
    chosen = _in_steps(_given(arguments), stored.timestep)
    # A DCD file has one interval, in its header. Each frame of an XTC file has its own time.
    changeable = [*_CHANGEABLE, *["trajectory_interval"] * (stored.format == "xtc")]
    for name, value in chosen.items():
        if name not in changeable and value != getattr(stored, name):
            unit = {"timestep": " ps", "trajectory_interval": " steps"}.get(name, "")
            raise ValueError(
                f"--resume cannot change {flag(name)} from {getattr(stored, name)}{unit} to"
                f" {value}{unit}: leave it out, or begin a new run with --start-from"
            )
    return replace(stored, **chosen)


def _unconstrained_steps(chosen: Mapping[str, Any], is_polarizable: bool) -> dict[str, Any]:
    """Free bonds to hydrogen need short steps. A solver is too slow to take part in each."""
    if is_polarizable and "inner_steps" not in chosen:
        needed = chosen.get("timestep", Settings.timestep) / _UNCONSTRAINED_TIMESTEP
        return {"inner_steps": max(1, math.ceil(round(needed, 6)))}
    longest = chosen.get("inner_steps", 1) * _UNCONSTRAINED_TIMESTEP
    return {"timestep": min(longest, Settings.timestep)}


def _given(arguments: argparse.Namespace) -> dict[str, Any]:
    chosen = given(arguments, (field.name for field in fields(Settings)))
    return chosen | ({"device": str(chosen["device"])} if "device" in chosen else {})


def _in_steps(values: Mapping[str, Any], timestep: float) -> dict[str, Any]:
    converted = dict(values)
    for name, value in values.items():
        if isinstance(value, Duration) and value.unit != "s":
            steps = value.steps(timestep)
            if value.value and not steps:
                raise ValueError(
                    f"{flag(name)} must be at least the time step, {time_text(timestep)},"
                    f" got {value}"
                )
            converted[name] = steps if name in _IN_STEPS else Duration(steps, "steps")
    return converted


def _round_interval(most_steps: float, longest: float, timestep: float) -> int:
    """A power of ten of ps, in steps. A run of no length may be extended, and gets the longest."""
    picoseconds = min(longest, most_steps * timestep) or longest
    return max(1, round(10 ** math.floor(math.log10(picoseconds) + 1e-3) / timestep))


def _refuse_unused(settings: Settings, chosen: Mapping[str, Any], draws_velocities: bool) -> None:
    in_ensemble = f"does not apply to --ensemble {settings.ensemble}"
    conditions = {
        "temperature": (
            settings.ensemble != "nve" or draws_velocities,
            f"{in_ensemble} with --start-from, which keeps the velocities unless it minimises",
        ),
        "friction": (settings.ensemble != "nve", in_ensemble),
        "pressure": (settings.ensemble == "npt", in_ensemble),
        "semi_isotropic": (settings.ensemble == "npt", in_ensemble),
        "fast_terms": (settings.inner_steps > 1, "needs --inner-steps above 1"),
        "restraint_k": (settings.restrain is not None, "needs --restrain"),
        "minimize_tolerance": (settings.minimize, "needs --minimize"),
        "minimize_iterations": (settings.minimize, "needs --minimize"),
    }
    for name, (applies, complaint) in conditions.items():
        if name in chosen and not applies:
            raise ValueError(f"{flag(name)} {complaint}")
