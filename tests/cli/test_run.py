import re
import sys

import matplotlib.image
import mdtraj
import numpy as np
import pytest
import sample_files as samples
import torch
from run_files import ETHANOL, read_checkpoint, read_log, read_trajectory

import torchff
from torchff.cli import main
from torchff.io.jobs import progress

WATER = "run --repeats 1 --seed 3 --minimize-iterations 5"
OUT = "torchff-run"


@pytest.mark.parametrize("suffix", ["xtc", "dcd"])
def test_mdtraj_reads_what_the_engine_computed(succeed, suffix):
    intervals = "--trajectory-interval 100fs --report-interval 50steps"
    succeed(
        f"{ETHANOL} --time 0.4ps --temperature 350K --friction 2/ps --pressure 2bar {intervals}"
        f" --format {suffix} --minimize-tolerance 5"
    )
    model, coords, box, _ = torchff.load(
        "ethanol.pdb", forcefield="ethanol.xml", constraints="h-bonds", rigid_water=True
    )
    integrator = torchff.LangevinMiddle(350.0, 2.0, 0.002)
    barostat = torchff.MonteCarloBarostat(2.0)
    simulation = torchff.Simulation(model, coords, box, integrator, seed=7, barostat=barostat)
    simulation.minimize(5.0, 20)
    simulation.draw_velocities(350.0)

    read, log = read_trajectory(OUT, suffix), read_log(OUT)
    assert (len(read), read.n_residues, read.topology.n_bonds) == (5, 3, 24)
    assert log["step"].tolist() == [0, 50, 100, 150, 200]
    assert log["time"].tolist() == [0, 0.1, 0.2, 0.3, 0.4]
    if suffix == "xtc":  # MDTraj ignores the times of a DCD file
        assert read.time == pytest.approx(log["time"])
    for index in range(5):
        simulation.step(50 * (index > 0))
        tolerance = 6e-4 if suffix == "xtc" else 1e-6
        wrapped = simulation.wrapped_coords.cpu().numpy()
        assert read.xyz[index] == pytest.approx(wrapped, abs=tolerance)
        assert read.unitcell_vectors[index] == pytest.approx(simulation.box.cpu().numpy(), abs=1e-5)
        for name in ("potential_energy", "kinetic_energy", "temperature", "volume", "density"):
            logged = log[name.removesuffix("_energy")][index]
            assert logged == pytest.approx(float(getattr(simulation, name)), abs=1e-3)
    assert len(set(log["volume"])) > 1
    final = mdtraj.load(f"{OUT}/final.pdb")
    assert final.xyz[0] == pytest.approx(wrapped, abs=1e-4)
    assert final.unitcell_lengths[0] == pytest.approx(read.unitcell_lengths[-1], abs=1e-4)


def test_the_water_box_is_rigid_and_gets_a_plot(folder, capfd):
    assert main(f"{WATER} --time 0.1ps --plot".split()) == 0
    printed = capfd.readouterr().out
    assert "648 atoms (216 HOH)" in printed
    assert re.search(r"0.1 ps in 0:\d\d:\d\d, [\d.]+ ns/day", printed)
    read = read_trajectory(OUT)
    assert (len(read), len(read.topology.select("water"))) == (11, 648)
    sides = mdtraj.compute_distances(read, [[0, 1], [0, 2], [1, 2]], periodic=False)
    assert sides == pytest.approx(np.tile([0.0957, 0.0957, 0.1514], (11, 1)), abs=2e-3)
    assert read_log(OUT)["density"] == pytest.approx(0.998, abs=2e-3)
    assert matplotlib.image.imread(f"{OUT}/plot.png").std() > 0.05


@pytest.mark.parametrize("periodic", [True, False])
def test_a_prmtop(succeed, folder, periodic):
    samples.write_prmtop(folder / "ethanol.prmtop", periodic)
    samples.write_inpcrd(folder / "ethanol.rst7", periodic)
    succeed("run ethanol.prmtop ethanol.rst7 --time 20steps --no-minimize --plot --quiet")
    read = read_trajectory(OUT)
    assert [atom.name for atom in read.topology.atoms] == [row[0] for row in samples.ETHANOL] * 3
    assert (read.unitcell_vectors is not None, "density" in read_log(OUT)) == (periodic, periodic)
    assert read.time == pytest.approx(np.arange(21) * 0.002)


def test_nve_conserves_energy_with_a_short_step_by_default(succeed):
    succeed(f"{ETHANOL} --ensemble nve --constraints none --precision double --time 200steps")
    log = read_log(OUT)
    assert log["time"][-1] == 0.1
    assert log["total"].std() < 0.05 * log["kinetic"].std()


def test_inner_steps_lengthen_the_default_step_and_carry_over(succeed):
    line = f"{ETHANOL} --ensemble nve --constraints none --time 50steps --inner-steps 3"
    printed = succeed(line.replace(" --quiet", ""))
    assert "3 steps of 0.5 fs for bond, angle, torsion\n" in printed
    log = read_log(OUT)
    assert log["time"][-1] == 0.075
    assert log["total"].std() < 0.05 * log["kinetic"].std()
    printed = succeed(f"run --start-from {OUT} --output next --time 0ps --fast-terms angle,bond")
    assert "3 steps of 0.5 fs for bond, angle\n" in printed


def test_a_semi_isotropic_barostat_keeps_x_and_y_in_step(succeed):
    succeed(f"{ETHANOL} --semi-isotropic --time 500steps")
    boxes = read_trajectory(OUT).unitcell_vectors
    x, y, z = np.diag(boxes[-1]) / np.diag(boxes[0])
    assert x == pytest.approx(y, abs=1e-6)
    assert abs(x - z) > 1e-4


def test_restraints_and_heavy_hydrogens_and_then_a_free_run(succeed):
    succeed(
        f"{ETHANOL} --restrain heavy --restraint-k 100kcal/mol/A2 --hydrogen-mass 3amu"
        " --timestep 4fs --temperature 320K --time 1100steps --output held"
    )
    model = torchff.load_model("held/model.safetensors")
    heavy = model.terms["restraints"].atoms.tolist()
    assert heavy == [start + atom for start in (0, 9, 18) for atom in (0, 4, 7)]
    assert (model.masses[1].item(), model.masses.sum().item()) == pytest.approx((3, 3 * 46.068))
    # The molecules lie on faces of the box, so the trajectory wraps them now and then.
    box, start = samples.TRICLINIC, samples.ethanol_coords()[heavy]
    moves = (read_trajectory("held").xyz[:, heavy] - start) @ np.linalg.inv(box)
    assert np.abs((moves - moves.round()) @ box).max() < 0.05

    succeed("run --start-from held --output free --time 10steps --quiet")
    assert "restraints" not in torchff.load_model("free/model.safetensors").terms
    assert read_log("free")["time"][-1] == 0.04
    assert read_checkpoint("free").run["settings"]["temperature"] == 320
    succeed("run --start-from held -o still --time 0ps -q")
    before, after = (read_checkpoint(name).state["velocities"] for name in ("held", "still"))
    assert (after - before).norm() < 0.1 * before.norm()  # parts along the constraints are dropped
    assert read_trajectory("free").xyz[0] == pytest.approx(
        mdtraj.load("held/final.pdb").xyz[0], abs=1e-3
    )


def test_a_run_of_no_length_only_minimises(succeed):
    succeed(f"{ETHANOL} --time 0ps --output minimised")
    succeed("run ethanol.pdb --forcefield ethanol.xml --time 0ps --no-minimize --quiet")
    (lower,), (higher,) = read_log("minimised")["potential"], read_log(OUT)["potential"]
    assert lower < higher - 1
    assert mdtraj.load("minimised/final.pdb").n_atoms == samples.ATOMS


def test_the_seed_is_random_unless_given(succeed):
    for name in "ab":
        succeed(
            f"run ethanol.pdb --forcefield ethanol.xml --time 0ps --no-minimize --output {name}"
        )
    first, second = (read_checkpoint(name).state["velocities"] for name in "ab")
    assert not torch.equal(first, second)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_speed_and_time_left(folder, capfd, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(progress, "_FIRST_PAUSE", 0)
    monkeypatch.setattr(progress, "_REDRAW", 0)
    assert main(f"{ETHANOL} --time 10steps".replace(" --quiet", "").split()) == 0
    shown = capfd.readouterr().err
    assert re.search(r" 50%.* [\d.]+ ns/day, \d:\d\d:\d\d left", shown)
    assert ("\r" in shown) == is_terminal


def test_output_is_replaced_only_on_request(succeed, fail, folder):
    succeed(f"{ETHANOL} --time 4steps --plot")
    assert "--resume continues that run, --overwrite" in fail(f"{ETHANOL} --time 2steps")
    again = f"run {OUT}/final.pdb --forcefield ethanol.xml --overwrite"
    assert "this is an input" in fail(again)
    assert "this is an input" in fail(f"run --start-from {OUT} --overwrite")
    cooler = f"run --start-from {OUT} --output next --ensemble nve --temperature 200"
    assert "--temperature does not apply" in fail(cooler)
    assert "no such file" in fail("run absent.pdb --forcefield ethanol.xml --overwrite")

    (folder / OUT / "notes.txt").write_text("mine")
    succeed(f"{ETHANOL} --time 2steps --overwrite --format dcd")
    names = {path.name for path in (folder / OUT).iterdir()}
    assert {"notes.txt", "trajectory.dcd"} <= names
    assert not {"plot.png", "trajectory.xtc"} & names
    assert read_log(OUT)["step"].tolist() == [0, 1, 2]

    (folder / "log.csv").write_text("mine")
    assert "log.csv already exists: --overwrite" in fail(f"{ETHANOL} --output .")


@pytest.mark.parametrize("module", ["matplotlib.figure", "tqdm", "safetensors.numpy", "openmm.app"])
def test_a_missing_extra_is_reported_first(fail, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert "pip install 'torchff[run]'" in fail("run absent.pdb --plot")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run --time 1", "--time: must be a number with a unit"),
        ("run --time 0.1fs", "--time must be at least the time step, 2 fs"),
        ("run --time 1e300ns", "more steps than can be counted"),
        ("run --seed -1", "from 0 to 2**63 - 1"),
        ("run --ensemble nve --friction 1", "--friction does not apply to --ensemble nve"),
        ("run --ensemble nvt --pressure 1bar", "--pressure does not apply"),
        ("run --restraint-k 10", "--restraint-k needs --restrain"),
        ("run --fast-terms bond", "--fast-terms needs --inner-steps above 1"),
        (f"{ETHANOL} --inner-steps 2 --fast-terms bonds", "among the model's (bond, angle"),
        ("run --salt 0.1M", "--salt needs --solvate"),
        ("run --resume --overwrite", "give one of them"),
        ("run --resume", "no run to continue in torchff-run"),
        ("run --output ethanol.pdb/run", "expected a folder"),
        ("run --forcefield ethanol.xml ethanol.pdb", "name it before --forcefield"),
        ("run ethanol.prmtop ethanol.rst7 --solvate", "--solvate needs a PDB or mmCIF file"),
        (f"{ETHANOL} --nonbonded no-cutoff --ensemble npt", "npt needs a periodic box"),
        (f"{ETHANOL} --restrain backbone", "matches no atoms"),
        (f"{ETHANOL} --hydrogen-mass 9", "--hydrogen-mass: hydrogen_mass must leave"),
        ("run --repeats 1 --hydrogen-mass 3", "no hydrogens outside rigid water"),
        (f"{ETHANOL} --remove SO4", "no residue SO4 to remove, only EOH"),
    ],
)
def test_bad_input(fail, folder, line, message):
    assert message in fail(line)
    assert not (folder / OUT).exists()
