"""Writes a run's log, trajectory and checkpoints as they fall due."""

from __future__ import annotations

import time
from contextlib import ExitStack, closing
from pathlib import Path

from ...io.jobs.appending import GrowingFile
from ...io.trajectory.writer import TrajectoryWriter
from ...md import Simulation
from .folder import RunFolder
from .state import Run

TIME, TEMPERATURE, DENSITY = "time (ps)", "temperature (K)", "density (g/cm^3)"
POTENTIAL, KINETIC, TOTAL = (
    f"{kind} energy (kJ/mol)" for kind in ("potential", "kinetic", "total")
)


class Recorder:
    """Opening one cuts the log and the trajectory back to the run's checkpoint."""

    def __init__(self, run: Run, folder: RunFolder, stack: ExitStack) -> None:
        self.run, self.folder, settings = run, folder, run.settings

        def opened(name: str, path: Path) -> GrowingFile:
            try:
                return stack.enter_context(closing(GrowingFile(path, run.marks[name])))
            except ValueError as error:
                raise ValueError(
                    f"{error}: put the file back, or begin a new run from the checkpoint with"
                    f" --start-from {folder.path}"
                ) from None

        paths = {"log": folder.log, "trajectory": folder.trajectory(settings.format)}
        self.files = {name: opened(name, path) for name, path in paths.items()}
        for file in self.files.values():  # only now that both are known to be this run's
            file.rewind()
        self.trajectory = TrajectoryWriter(
            self.files["trajectory"],
            run.topology,
            settings.timestep,
            settings.trajectory_interval,
        )
        interval = settings.checkpoint_interval
        self.checkpoint_steps = int(interval.value) if interval.unit == "steps" else None
        self.saved_step, self.saved_at = run.simulation.step_count, time.monotonic()

    def steps_until_due(self) -> int:
        settings, step = self.run.settings, self.run.simulation.step_count
        intervals = (settings.report_interval, settings.trajectory_interval, self.checkpoint_steps)
        return min(each - step % each for each in intervals if each)

    def record(self) -> None:
        """Call this once at each step where something may be due."""
        settings, step = self.run.settings, self.run.simulation.step_count
        if step % settings.report_interval == 0:
            row = _log_row(self.run.simulation)
            lines = [",".join(row)] * (step == 0) + [",".join(row.values())]
            self.files["log"].append("".join(f"{line}\n" for line in lines).encode())
        if step % settings.trajectory_interval == 0:
            self.trajectory.write(step, self.run.frame())
        if self.checkpoint_steps:
            is_due = step % self.checkpoint_steps == 0
        else:
            is_due = time.monotonic() - self.saved_at >= settings.checkpoint_interval.value
        if is_due or step == 0:
            self.save()

    def save(self) -> None:
        """The files reach the disk before the checkpoint that counts on them."""
        self.run.marks = {name: file.mark() for name, file in self.files.items()}
        self.run.save_checkpoint(self.folder)
        self.saved_step, self.saved_at = self.run.simulation.step_count, time.monotonic()


def _log_row(simulation: Simulation) -> dict[str, str]:
    potential, kinetic = float(simulation.potential_energy), float(simulation.kinetic_energy)
    row = {
        "step": str(simulation.step_count),
        TIME: f"{simulation.time:.12g}",
        POTENTIAL: f"{potential:.4f}",
        KINETIC: f"{kinetic:.4f}",
        TOTAL: f"{potential + kinetic:.4f}",
        TEMPERATURE: f"{float(simulation.temperature):.3f}",
    }
    if simulation.box is not None:
        row["volume (nm^3)"] = f"{float(simulation.volume):.5f}"
        row[DENSITY] = f"{float(simulation.density):.6f}"
    return row
