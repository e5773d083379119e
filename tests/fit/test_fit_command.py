"""`torchff fit`, on data that OpenMM computes."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import openmm
import pytest
from fit import molecules
from openmm import app

from torchff.cli import main

DESCRIPTION = """
forcefield = "start.xml"

[molecules.ethanol]
file = "ethanol.pdb"

[molecules.methanol]
file = "methanol.pdb"

[[trained]]
parameter = "bond.k"
types = "*class=CT class=OH"
bounds = [1e5, inf]

[[trained]]
parameter = "angle.theta0"
types = ["*class=OH class=HO"]

[data.shaken]
file = ["ethanol.xyz", "methanol.xyz"]
energy_unit = "kJ/mol"
length_unit = "nm"

[[targets]]
type = "energies"
data = "shaken"
kind = "relative"

[[targets]]
type = "forces"
data = "shaken"

[fit]
plot = false
tolerance = 1e-9
"""
PERTURBED = {'k="268000"': 'k="300000"', 'angle="1.89"': 'angle="1.8"'}


def write_data(folder, name, forcefield):
    pdb = app.PDBFile(str(molecules.write_pdb(folder, name)))
    platform = openmm.Platform.getPlatformByName("Reference")
    system = forcefield.createSystem(pdb.topology)
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
    start, lines = molecules.coordinates(name), []
    for coords in start + np.random.default_rng(0).normal(0, 0.004, (7, *start.shape)):
        context.setPositions(coords)
        state = context.getState(getEnergy=True, getForces=True)
        energy = state.getPotentialEnergy()._value
        lines += [f"{len(coords)}", f"Properties=species:S:1:pos:R:3:forces:R:3 energy={energy}"]
        rows = np.hstack([coords, state.getForces(asNumpy=True)._value])
        for atom, row in zip(pdb.topology.atoms(), rows, strict=True):
            lines.append(" ".join([atom.element.symbol, *map(str, row)]))
    (folder / f"{name}.xyz").write_text("\n".join(lines) + "\n")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    truth = app.ForceField(str(molecules.write_forcefield(folder)))
    molecules.write_forcefield(folder, "start.xml", PERTURBED)
    for name in ("ethanol", "methanol"):
        write_data(folder, name, truth)
    return folder


@pytest.fixture
def command(inputs, tmp_path, monkeypatch, capfd):
    """Runs it from another folder than that of its files, with replacements in the description."""
    monkeypatch.chdir(tmp_path)

    def run(flags="", changes=None, status=0):
        text = DESCRIPTION
        for old, new in (changes or {}).items():
            assert old in text
            text = text.replace(old, new, 1)
        (inputs / "fit.toml").write_text(text)
        found = main(["fit", str(inputs / "fit.toml"), *flags.split()])
        printed, complaints = capfd.readouterr()
        assert found == status, complaints
        if status:
            assert complaints.startswith("torchff: error: ") and complaints.count("\n") == 1
        return complaints if status else printed

    return run


def record(folder):
    return json.loads(Path(folder, "report.json").read_text())


def test_a_fit_in_two_parts_recovers_the_values(command, inputs):
    assert command("--steps 2 -q") == ""
    assert "--resume continues that fit, --overwrite" in command(status=1)
    stiffer = {'"start.xml"': '"small.xml"'}
    assert "starts at 300000 there, and at 268000 here" in command("--resume", stiffer, status=1)
    molecules.write_forcefield(inputs, "other.xml", PERTURBED | {'k="295"': 'k="296"'})
    assert "the force field" in command("--resume", {"start.xml": "other.xml"}, status=1)
    printed = command("--resume")
    assert "converged" in printed and "forces of shaken" in printed
    values = [row["value"] for row in record("torchff-fit")["parameters"]]
    np.testing.assert_allclose(values, [268000, 1.89], rtol=1e-6)

    fitted = Path("torchff-fit/forcefield.xml").resolve()
    assert "is an input" in command("--overwrite", {'"start.xml"': f"'{fitted}'"}, status=1)
    assert fitted.exists()


LIQUID = """
[molecules.liquid]
file = "water.pdb"
nonbonded = "cutoff-periodic"
cutoff = 0.45
rigid_water = true

[[trained]]
parameter = "nonbonded.sigma"
types = "Atom type=OW"

[ensembles.warm]
molecule = "liquid"
temperature = 300
pressure = 1
sample = { frames = 12, interval = 25, equilibration = 100, timestep = 0.002 }

[[targets]]
type = "density"
liquid = "warm"
value = 0.9

[[targets]]
type = "heat_of_vaporization"
liquid = "warm"
value = 40

[fit]"""


def test_a_liquid_is_sampled_and_its_effective_size_reported(command, inputs):
    molecules.write_pdb(inputs, *["water"] * 64, box=1.26, spacing=0.315)
    printed = command("--steps 1", {"[fit]": LIQUID, "plot = false": ""})
    *_, density, heat = record("torchff-fit")["errors"]
    assert (density["unit"], heat["unit"]) == ("g/cm³", "kJ/mol")
    sizes = [heat[when]["notes"]["effective sample size"] for when in ("before", "after")]
    assert sizes[0] == pytest.approx(12) and 1 <= sizes[1] < 12
    assert "effective sample size" in printed and f"{sizes[1]:.4g}" in printed
    assert Path("torchff-fit/report.png").read_bytes().startswith(b"\x89PNG")


def test_the_types_that_the_molecules_use_are_listed(command):
    printed = command("--list-types", {'"methanol.pdb"': '"methanol.pdb"\nconstraints = "h-bonds"'})
    rows = [line.split("|")[1:-1] for line in printed.splitlines()]
    rows = [[cell.strip() for cell in row] for row in rows]
    assert ["bond.k", "Bond class=CT class=OH", "kJ/mol/nm^2", "300000"] in rows
    assert ["nonbonded.charges", "Residue MOH O", "e", "-0.66"] in rows
    assert not any("OW" in row[1] for row in rows) and not Path("torchff-fit").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tolerance", "tolerence", "[fit]: unknown key 'tolerence': did you mean tolerance?"),
        ("plot = false", "steps = '9'", "[fit]: steps must be an integer, got '9'"),
        ("plot = false", "seed = true", "seed must be an integer, got True"),
        ("[1e5, inf]", "[1e5, 'inf']", "[[trained]] 1: bounds must be a list (each a number)"),
        ('length_unit = "nm"', "", "[data.shaken]: the key length_unit is missing"),
        ('"forces"', '"force"', "[[targets]] 2: type is 'force', which is unknown: did you mean"),
        ('data = "shaken"', 'data = "scan"', "data is 'scan', which is unknown"),
        ("[molecules.ethanol]", "[molecules]", "must hold named tables"),
        ("[fit]", "[fitting]", "unknown key 'fitting'"),
        ("[fit]", LIQUID.replace("pressure", "skip = 2\npressure"), "go with a trajectory"),
        ("[fit]", "[fit", "not valid TOML"),
        ('"ethanol.pdb"', '"lost.pdb"', "lost.pdb"),
        ('"start.xml"', '"lost.xml"', "lost.xml: no such file, beside"),
    ],
    ids=lambda text: text.strip()[:20],
)
def test_a_bad_description_is_refused_by_name(command, old, new, message):
    assert message in command(changes={old: new}, status=1)
    assert not Path("torchff-fit").exists()


def test_two_processes_equal_one(command, inputs, tmp_path):
    flags = {"lbfgs": "--steps 4", "adam": "--optimizer adam --batch-size 3 --steps 6"}
    for name, each in flags.items():
        command(f"{each} -o one-{name}")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    here = Path(__file__).parent
    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),  # the loopback
        "PYTHONPATH": os.pathsep.join([str(here.parent), *sys.path]),
    }
    lines = [f"{flags['lbfgs']} -o two-lbfgs", f"{flags['adam']} -o two-adam"]
    lines[1:] = [lines[1] + " --steps 2", lines[1] + " --resume"]
    worker = [here / "fit_worker.py", inputs / "fit.toml", *lines]
    done = subprocess.run(
        [sys.executable, *launch.split(), *worker],
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("L-BFGS took 4 steps") == 1

    for name in flags:
        one, two = record(f"one-{name}"), record(f"two-{name}")
        for key, losses in one["history"].items():
            expected = np.array(losses, float)
            np.testing.assert_allclose(np.array(two["history"][key], float), expected, rtol=1e-8)
        values = [[row["value"] for row in each["parameters"]] for each in (one, two)]
        np.testing.assert_allclose(*values, rtol=1e-10)

    first, second = (json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert first["pieces"] and sorted(first["pieces"] + second["pieces"]) == list(range(23))
    assert second["failure"] == "ZeroDivisionError: division by zero"
    assert first["failure"] == f"RuntimeError: process 1 failed: {second['failure']}"
    assert first["signal"] == second["signal"] == "KeyboardInterrupt: "
    assert "the data or options of the target line differ" in first["data"]
    assert first["resumed"] == second["resumed"] == pytest.approx(first["alone"], rel=1e-10)
    assert not (tmp_path / "toy1").exists()
    assert "Error" in (tmp_path / "abandoned.txt").read_text()
