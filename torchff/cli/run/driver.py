"""Takes a run from where it stands to its end."""

from __future__ import annotations

import shlex
import time
from contextlib import ExitStack, closing
from itertools import islice

from ...io.jobs.progress import StatusLine, clock_text
from ...io.jobs.stopping import Stopped, StopRequest
from ...io.labels import describe_atom
from ...io.topologies import write_pdb
from ...md import BlowUpError
from ...ops import ConvergenceError
from ..outputs import describe_os_error, report
from .folder import RunFolder
from .plot import write_plot
from .progress import Progress
from .recorder import Recorder
from .state import Run
from .summary import Printer

_CHUNK_SECONDS = 0.2  # about the longest that a signal or the progress bar waits
_SIGNAL_STATUS = 128  # plus the signal's number, as a shell reports it


def drive(
    run: Run, folder: RunFolder, stop: StopRequest, say: Printer, has_new_settings: bool = False
) -> int:
    """Returns the exit status. The folder must hold a checkpoint of the run at this step."""
    with ExitStack() as stack:
        recorder = Recorder(run, folder, stack)
        resume = f"torchff run --resume {shlex.quote(str(folder.path))}"
        try:
            if has_new_settings:
                recorder.save()  # so that even a run that is killed keeps its new length
            if not run.has_begun:
                if run.settings.minimize:
                    _minimize(run, stop, say)
                recorder.record()
            _advance(run, recorder, stop, say)
            write_pdb(folder.final, run.topology, run.frame())
            if run.settings.plot:
                write_plot(folder.log, folder.plot)
        except Stopped as stopped:
            where = f"at step {recorder.saved_step}" if run.has_begun else "while minimising"
            report("stopped", f"{stopped.signal.name} {where}. To continue: {resume}")
            return _SIGNAL_STATUS + stopped.signal
        except BlowUpError as error:
            raise RuntimeError(_blow_up_text(error, run, recorder)) from error
        except ConvergenceError as error:
            raise RuntimeError(f"{error}. {_way_on(recorder)}") from error
        except BrokenPipeError:
            raise
        except OSError as error:
            cause = describe_os_error(error)
            raise OSError(
                f"{cause}. The checkpoint at step {recorder.saved_step} is intact."
                f" To continue: {resume}"
            ) from error
    names = (each.name for each in folder.files() if each.exists())
    say(f"files      {folder.path}: {', '.join(names)}")
    return 0


def _minimize(run: Run, stop: StopRequest, say: Printer) -> None:
    simulation, settings = run.simulation, run.settings
    start = float(simulation.potential_energy)
    with closing(StatusLine(say.quiet)) as line:

        def watch(iteration: int, energy: float, force: float) -> None:
            stop.check()
            state = f"{energy:.1f} kJ/mol, RMS force {force:.1f} kJ/mol/nm"
            line.show(iteration, f"minimising: iteration {iteration}, {state}")

        result = simulation.minimize(
            settings.minimize_tolerance, settings.minimize_iterations, watch
        )
    short = "" if result.converged else f" (above the tolerance, {settings.minimize_tolerance:g})"
    say(
        f"minimised  from {start:.1f} to {float(result.energy):.1f} kJ/mol in {result.iterations}"
        f" iterations, RMS force {float(result.rms_force):.1f} kJ/mol/nm{short}"
    )
    simulation.draw_velocities(settings.temperature)


def _advance(run: Run, recorder: Recorder, stop: StopRequest, say: Printer) -> None:
    simulation, settings = run.simulation, run.settings
    first_step, chunk = simulation.step_count, 1
    with closing(Progress(say.quiet, settings, first_step)) as progress:
        while (left := settings.time - simulation.step_count) and not stop.signal:
            steps, began = min(chunk, left, recorder.steps_until_due()), time.monotonic()
            simulation.step(steps)
            pace = (time.monotonic() - began) / steps
            chunk = max(1, min(2 * chunk, int(_CHUNK_SECONDS / max(pace, 1e-9))))
            if not simulation.forces.isfinite().all():
                simulation.step(
                    1
                )  # which raises, before this state can reach the log or the trajectory
            recorder.record()
            if not stop.signal:  # Ctrl-C may have ended the reader of a pipe too
                progress.reached(simulation.step_count)
        if recorder.saved_step != simulation.step_count:
            recorder.save()
    if simulation.step_count < settings.time:
        stop.check()
    if steps := simulation.step_count - first_step:
        took = f"{clock_text(progress.elapsed())}, {progress.speed_text(simulation.step_count)}"
        say(f"ran        {settings.time_text(steps)} in {took}")


def _blow_up_text(error: BlowUpError, run: Run, recorder: Recorder) -> str:
    atom = next(islice(run.topology.atoms(), error.atom, None))
    return f"the run blew up in step {error.step}, at {describe_atom(atom)}. {_way_on(recorder)}"


def _way_on(recorder: Recorder) -> str:
    return (
        f"The last good checkpoint, at step {recorder.saved_step}, is kept: go on from it with"
        f" --start-from {shlex.quote(str(recorder.folder.path))}, another --output and a shorter"
        " --timestep"
    )
