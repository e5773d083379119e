"""`torchff run` on AMOEBA water."""

import pytest
from md.amoeba_water import write_amoeba_water
from run_files import read_checkpoint, read_log, results

import torchff
from torchff.cli import main

RUN = "run water.xyz --seed 1 --minimize-iterations 3"


@pytest.fixture(autouse=True)
def water(folder):
    write_amoeba_water(folder, 12)


def test_it_takes_inner_steps_and_resumes_bit_for_bit(succeed):
    line = f"{RUN} --ensemble npt --report-interval 9steps --trajectory-interval 9steps"
    assert "4 steps of 0.5 fs for" in succeed(f"{line} --time 27steps --output whole")
    assert read_log("whole")["time"].tolist() == [0, 0.018, 0.036, 0.054]
    succeed(f"{line} --time 22steps --output cut")
    succeed("run --resume cut --time 27steps")
    assert "solutions.multipoles" in results("cut")
    assert results("cut") == results("whole")


@pytest.mark.parametrize(
    ("options", "timestep", "inner_steps"),
    [
        ("--timestep 1.2fs", 0.0012, 3),
        ("--timestep 0.5fs", 0.0005, 1),
        ("--inner-steps 1", 0.0005, 1),
        ("--inner-steps 8", 0.002, 8),
        ("--rigid-water", 0.002, 1),
    ],
)
def test_no_default_moves_a_free_hydrogen_for_longer_than_half_a_femtosecond(
    succeed, options, timestep, inner_steps
):
    succeed(f"run water.xyz --time 0ps --no-minimize {options}")
    settings = read_checkpoint("torchff-run").run["settings"]
    assert (settings["timestep"], settings["inner_steps"]) == (pytest.approx(timestep), inner_steps)


def test_a_solver_that_fails_leaves_a_checkpoint(monkeypatch, capfd):
    step = torchff.Simulation.step

    def starved(simulation, steps):
        simulation.model.terms["multipoles"].max_iterations = 1
        step(simulation, steps)

    monkeypatch.setattr(torchff.Simulation, "step", starved)
    assert main(f"{RUN} --quiet".split()) == 1
    message = capfd.readouterr().err
    assert "stopped after step 0: the induced dipoles did not converge" in message
    assert "The last good checkpoint, at step 0, is kept" in message
