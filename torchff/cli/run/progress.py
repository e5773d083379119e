"""Shows how a run is getting on."""

from __future__ import annotations

import time

from ...io.jobs.progress import StatusLine, clock_text
from .settings import Settings

_SECONDS_PER_DAY = 86400


class Progress(StatusLine):
    """Of the dynamics, from `first_step` to the end."""

    def __init__(self, quiet: bool, settings: Settings, first_step: int) -> None:
        super().__init__(quiet, settings.time, first_step)
        self.settings, self.first_step = settings, first_step

    def reached(self, step: int) -> None:
        settings = self.settings
        left = clock_text((settings.time - step) / self._steps_per_second(step))
        simulated = f"{step * settings.timestep:.1f} of {settings.time * settings.timestep:.1f} ps"
        self.show(step, f"{simulated}, {self.speed_text(step)}, {left} left")

    def speed_text(self, step: int) -> str:
        speed = self._steps_per_second(step) * self.settings.timestep / 1000 * _SECONDS_PER_DAY
        return f"{speed:.0f} ns/day" if speed >= 100 else f"{speed:.3g} ns/day"

    def elapsed(self) -> float:
        return max(time.monotonic() - self.began, 1e-6)

    def _steps_per_second(self, step: int) -> float:
        return (step - self.first_step) / self.elapsed()
