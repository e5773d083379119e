"""However a run ends early, continuing it gives every bit of the run that did not."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import filelock
import pytest
import torch
from full_disk import size_limit
from run_files import ETHANOL, read_log, read_trajectory, results, saved_step

import torchff
from torchff.cli import main
from torchff.cli.run.folder import RunFolder

RUN = (
    f"{ETHANOL} --ensemble npt --report-interval 3steps --trajectory-interval 2steps"
    f" --checkpoint-interval 20steps --threads {torch.get_num_threads()}"
)
WHOLE = f"{RUN} --time 100steps"

# Sends itself SIGKILL when half of the chosen write has reached the file.
KILLED = """
import os, pathlib, signal, sys
from torchff.cli import main

suffix, writes_left, open_file = sys.argv[1], int(sys.argv[2]), pathlib.Path.open

class Fatal:
    def __init__(self, stream): self.stream = stream
    def __getattr__(self, name): return getattr(self.stream, name)
    def __enter__(self): return self
    def __exit__(self, *_): self.stream.close()
    def write(self, content):
        global writes_left
        writes_left -= len(content) > 100  # a frame, a model or a checkpoint
        if writes_left:
            return self.stream.write(content)
        self.stream.write(content[: len(content) // 2])
        self.stream.flush()
        os.kill(os.getpid(), signal.SIGKILL)

def open_fatally(path, *arguments, **options):
    stream = open_file(path, *arguments, **options)
    return Fatal(stream) if path.name.endswith(suffix) else stream

pathlib.Path.open = open_fatally
main(sys.argv[3:])
"""


@pytest.fixture(scope="module")
def uninterrupted():
    """The results of whole runs, by their options."""
    return {}


@pytest.fixture
def finishes_alike(succeed, uninterrupted):
    def check(options=""):
        succeed("run --resume cut --time 100steps --quiet")
        if options not in uninterrupted:
            succeed(f"{WHOLE} {options} --output whole")
            uninterrupted[options] = results("whole")
        assert results("cut") == uninterrupted[options]

    return check


def interrupt_in(monkeypatch, method, action, when):
    """Calls `action` within a method of the simulation, once `when(simulation)` holds."""
    original = getattr(torchff.Simulation, method)

    def patched(simulation, *arguments):
        if when(simulation):
            monkeypatch.setattr(torchff.Simulation, method, original)
            action(simulation)
        return original(simulation, *arguments)

    monkeypatch.setattr(torchff.Simulation, method, patched)


@pytest.mark.parametrize(
    "options",
    ["--format dcd --precision double", "--restrain heavy --inner-steps 2 --fast-terms angle"],
)
def test_extending_a_finished_run(succeed, finishes_alike, options):
    succeed(f"{RUN} {options} --time 37steps --output cut")
    succeed(f"{RUN} {options} --time 64steps --output cut --resume")
    finishes_alike(options)


def test_an_extension_may_write_less_often(succeed, fail):
    longer = "--time 20steps --report-interval 10steps --trajectory-interval 10steps"
    for suffix in ("xtc", "dcd"):
        succeed(f"{RUN} --time 4steps --format {suffix} --output {suffix}")
    succeed(f"run --resume xtc/checkpoint.safetensors {longer}")
    assert read_log("xtc")["step"].tolist() == [0, 3, 10, 20]
    assert read_trajectory("xtc").time / 0.002 == pytest.approx([0, 2, 4, 10, 20])
    assert "--trajectory-interval from 2 steps to 10" in fail(f"run --resume dcd {longer}")


def test_a_moved_run_needs_no_inputs_and_can_be_plotted_later(succeed, folder):
    succeed(f"{WHOLE} --output first")
    before = results("first")
    for path in folder.glob("ethanol.*"):
        path.unlink()
    (folder / "first").rename("moved")
    assert "a longer --time extends it" in succeed("run --resume moved --plot")
    assert results("moved") == before
    assert (folder / "moved" / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("number", "method"),
    [(signal.SIGINT, "step"), (signal.SIGTERM, "step"), (signal.SIGINT, "minimize")],
)
def test_a_signal_checkpoints_and_stops(finishes_alike, monkeypatch, capfd, number, method):
    def send_twice(_):
        signal.raise_signal(number)
        signal.raise_signal(number)

    step, handler = 44 if method == "step" else 0, signal.getsignal(number)
    interrupt_in(monkeypatch, method, send_twice, lambda sim: sim.step_count >= step)
    assert main(f"{WHOLE} --output cut".split()) == 128 + number
    assert "To continue: torchff run --resume cut" in capfd.readouterr().err
    assert saved_step("cut") == (45 if step else 0)
    assert signal.getsignal(number) == handler
    assert not Path("cut/final.pdb").exists()
    finishes_alike()


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize(("suffix", "write"), [("trajectory.xtc", 26), (".part", 6)])
def test_kill_9_in_mid_write(finishes_alike, suffix, write):
    """In the frame of step 50, and in the checkpoint of step 60."""
    line = f"{WHOLE} --output cut".split()
    ended = subprocess.run([sys.executable, "-c", KILLED, suffix, str(write), *line], check=False)
    assert ended.returncode == -signal.SIGKILL
    assert saved_step("cut") == 40 < read_log("cut")["step"][-1]
    finishes_alike()


@pytest.mark.parametrize("suffix", ["xtc", "dcd"])
def test_a_disk_that_fills_in_a_frame(succeed, capfd, suffix):
    line = f"{RUN} --time 200steps --format {suffix}"
    succeed(f"{line} --output whole")
    with size_limit(os.path.getsize(f"whole/trajectory.{suffix}") - 1000):
        assert main(f"{line} --output cut".split()) == 1
    message = capfd.readouterr().err
    assert f"trajectory.{suffix}: File too large. The checkpoint at step 180 is intact" in message
    assert 91 < len(read_trajectory("cut", suffix)) < 101
    succeed("run --resume cut --quiet")
    assert results("cut") == results("whole")


def test_a_disk_that_fills_in_a_checkpoint(succeed, fail, finishes_alike):
    succeed(f"{RUN} --time 10steps --output cut")
    with size_limit(os.path.getsize("cut/checkpoint.safetensors") - 100):
        assert "checkpoint.safetensors: File too large" in fail(
            "run --resume cut --time 1ps --quiet"
        )
    finishes_alike()


def test_a_disk_that_is_full_from_the_start_does_not_block_the_next_try(fail, succeed):
    with size_limit(2000):
        assert "model.safetensors: File too large" in fail(WHOLE)
    succeed(WHOLE)


def test_a_blow_up_names_the_step_and_the_atom(finishes_alike, monkeypatch, capfd):
    def kick(simulation):
        velocities = simulation.velocities
        velocities[13] = 1e6
        simulation.set_velocities(velocities)

    interrupt_in(monkeypatch, "step", kick, lambda simulation: simulation.step_count == 50)
    assert main(f"{WHOLE} --output cut".split()) == 1
    message = capfd.readouterr().err
    assert message.count("\n") == 1
    assert "blew up in step 51" in message
    assert "in EOH 2 of chain A" in message
    assert "last good checkpoint, at step 40" in message
    assert len(read_trajectory("cut")) == 26
    finishes_alike()


def test_a_state_with_no_finite_forces_is_not_saved(folder, monkeypatch, capfd):
    step = torchff.Simulation.step

    def step_and_collide(simulation, steps):
        step(simulation, steps)
        if simulation.step_count == 40:
            coords = simulation.coords
            coords[9:18] = coords[:9]
            simulation.set_coords(coords)

    monkeypatch.setattr(torchff.Simulation, "step", step_and_collide)
    assert main(f"{WHOLE} --output cut".split()) == 1
    assert "blew up in step 41" in capfd.readouterr().err
    assert (saved_step("cut"), len(read_trajectory("cut"))) == (20, 20)


def test_checkpoints_by_the_clock(folder, monkeypatch):
    def crash(_):
        raise MemoryError

    interrupt_in(monkeypatch, "step", crash, lambda simulation: simulation.step_count == 50)
    assert main(f"{WHOLE} --checkpoint-interval 1e-9s --output cut".split()) == 1
    assert saved_step("cut") == 50


def test_what_cannot_be_resumed_is_left_alone(succeed, fail, folder):
    succeed(f"{RUN} --time 10steps --output cut")
    succeed(f"{RUN} --time 10steps --output other --seed 8 --cutoff 0.9")
    resume = "run --resume cut --quiet --time 1ps"
    assert "--temperature from 300.0 to 310.0" in fail(f"{resume} --temperature 310K")
    assert "--cutoff to 0.9: the run began without it" in fail(f"{resume} --cutoff 0.9")
    assert "the run has ethanol.pdb" in fail("run other.pdb --resume --output cut")
    assert "has reached 20 fs, got 10 fs" in fail(f"{resume} --time 5steps")
    with filelock.FileLock(folder / "cut" / ".lock"):
        assert "another run is writing" in fail(resume)
        assert "another run is writing" in fail(f"{RUN} --output cut --overwrite")

    faults = [
        ("log.csv", lambda _: Path("other/log.csv").read_bytes() * 2, "from another run"),
        ("trajectory.xtc", lambda whole: whole[:-1], "bytes that were saved"),
        ("model.safetensors", lambda _: Path("other/model.safetensors").read_bytes(), "not the"),
        ("checkpoint.safetensors", lambda whole: whole[:-1], "truncated"),
    ]
    for name, damage, message in faults:
        whole = (path := folder / "cut" / name).read_bytes()
        path.write_bytes(damage(whole))
        assert message in fail(resume)
        path.write_bytes(whole)
    (folder / "cut" / "trajectory.xtc").unlink()
    assert "is missing: put the file back" in fail(resume)
    succeed("run --start-from cut --time 2steps --quiet")


def test_other_threads_get_a_warning(succeed, capfd):
    succeed(f"{RUN} --time 2steps --threads 1")
    assert main(["run", "--resume", "--time", "4steps", "--threads", "2", "--quiet"]) == 0
    assert "not bit for bit, with threads 1 to 2" in capfd.readouterr().err


def test_a_run_of_format_version_1_continues(folder, capfd):
    """These files must never be written again: they stand for those that users have."""
    stored = Path(__file__).parents[1] / "data" / "run_v1"
    run = RunFolder(Path(shutil.copytree(stored, folder / "old")))
    log, threads = run.log.read_bytes(), torch.get_num_threads()
    assert main(["run", "--resume", "old", "--time", "40steps", "--threads", str(threads)]) == 0
    assert "resuming   at step 30" in capfd.readouterr().out
    assert run.log.read_bytes().startswith(log)
    assert read_log("old")["potential"][-1] == pytest.approx(3.2288, abs=0.01)
    assert len(read_trajectory("old")) == 5
