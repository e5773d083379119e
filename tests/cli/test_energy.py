import csv
import errno
import json
import os
import re

import numpy as np
import pytest
import sample_files as samples
import torch
from openmm import app, unit
from sample_files import TRICLINIC, openmm_answer

import torchff
from torchff.cli import main

ETHANOL = "energy ethanol.pdb --forcefield ethanol.xml"
EXACT = (
    f"{ETHANOL} --nonbonded cutoff-periodic --cutoff 0.8 --switch-distance 0.6 --precision double"
)


def answer(coords=None, box=None):
    """OpenMM's, for EXACT."""
    pdb = app.PDBFile("ethanol.pdb")
    topology = pdb.topology if box is None else samples.ethanol_topology(box)
    system = app.ForceField("ethanol.xml").createSystem(
        topology, nonbondedMethod=app.CutoffPeriodic, nonbondedCutoff=0.8, switchDistance=0.6
    )
    coords = pdb.positions.value_in_unit(unit.nanometer) if coords is None else coords
    return openmm_answer(system, coords)


def test_the_table(succeed):
    printed = succeed(EXACT)
    energies, _ = answer()
    rows = {name: float(value) for name, value in re.findall(r"^(\w+) +(\S+)$", printed, re.M)}
    assert rows == pytest.approx({**energies, "total": sum(energies.values())}, abs=1e-3)
    assert printed.startswith("27 atoms, box 2.500 x 2.452 x 2.759 nm, reaction field, cutoff 0.8")
    assert "energy (kJ/mol)" in printed


def test_json(succeed):
    report = json.loads(succeed(f"{EXACT} --json"))
    energies, forces = answer()
    assert report["terms"] == pytest.approx(energies, rel=1e-8)
    assert report["total"] == pytest.approx(sum(energies.values()), rel=1e-8)
    assert report["max_force"] == pytest.approx(np.linalg.norm(forces, axis=1).max())
    assert (report["atoms"], report["units"]["energy"]) == (27, "kJ/mol")


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("forces.NPY", np.load),
        ("forces.csv", lambda path: np.loadtxt(path, delimiter=",", skiprows=1)),
        ("forces.txt", np.loadtxt),
    ],
)
def test_forces(succeed, name, read):
    succeed(f"{EXACT} --forces {name}")
    np.testing.assert_allclose(read(name), answer()[1], atol=1e-6)


def test_amber_files_and_options(succeed):
    line = "energy ethanol.prmtop ethanol.rst7 --tolerance 1e-2 --constraints h-bonds --threads 1"
    report = json.loads(succeed(f"{line} --json"))
    model, coords, box, _ = torchff.load(
        "ethanol.prmtop", "ethanol.rst7", tolerance=1e-2, constraints="h-bonds"
    )
    assert report["total"] == pytest.approx(model(coords, box).item(), rel=1e-6)
    assert (report["precision"], torch.get_num_threads()) == ("single", 1)


def test_the_built_in_water_box(succeed):
    report = json.loads(succeed("energy --json"))
    model, coords, box, _ = torchff.water_box()
    assert report["total"] == pytest.approx(model(coords, box).item(), rel=1e-6)
    assert succeed("energy --repeats 1").startswith("648 atoms")


@pytest.mark.parametrize("name", ["run.dcd", "run.xtc"])
def test_a_trajectory_with_wrapped_atoms_and_a_changing_box(succeed, folder, name):
    frames = [(samples.ethanol_coords() * scale).round(3) for scale in (1.0, 1.04, 0.98)]
    boxes = [(TRICLINIC * scale).round(3) for scale in (1.0, 0.8, 1.1)]
    wrapped = [x - np.floor(x @ np.linalg.inv(b)) @ b for x, b in zip(frames, boxes, strict=True)]
    samples.write_trajectory(folder / name, wrapped, boxes)
    printed = succeed(f"{EXACT} --trajectory {name}")
    header, *rows = csv.reader(printed.splitlines())
    terms = ["bond", "angle", "torsion", "nonbonded"]
    assert header == ["frame", *(f"{term} (kJ/mol)" for term in [*terms, "total"])]
    for index, (row, coords, box) in enumerate(zip(rows, frames, boxes, strict=True)):
        energies, _ = answer(coords, box)
        want = [index, *(energies[term] for term in terms), sum(energies.values())]
        assert list(map(float, row)) == pytest.approx(want, abs=5e-3)
    assert succeed(f"{EXACT} --trajectory {name} --output out.csv") == ""
    assert (folder / "out.csv").read_text() == printed


def test_a_trajectory_needs_boxes_only_if_the_system_is_periodic(succeed, fail, folder):
    samples.write_trajectory(folder / "gas.dcd", [samples.ethanol_coords()])
    assert "gas.dcd, frame 0: expected a box" in fail(f"{ETHANOL} --trajectory gas.dcd")
    assert len(succeed(f"{ETHANOL} --trajectory gas.dcd --nonbonded no-cutoff").splitlines()) == 2


def overlapping():
    coords = samples.ethanol_coords()
    coords[16] = coords[0]
    return coords


@pytest.mark.parametrize("options", ["", "--nonbonded no-cutoff --precision double"])
def test_overlapping_atoms_are_named(fail, folder, options):
    samples.write_ethanol(folder / "ethanol.pdb", TRICLINIC, overlapping())
    complaint = fail(f"{ETHANOL} {options} --forces forces.npy")
    assert "ethanol.pdb: the nonbonded energy is not finite" in complaint
    assert "atom 0 (C1 in EOH 1 of chain A) and atom 16 (O in EOH 2 of chain A)" in complaint


def test_a_failure_in_mid_trajectory_keeps_the_old_output(fail, folder):
    frames = [samples.ethanol_coords(), overlapping()]
    samples.write_trajectory(folder / "run.dcd", frames, [TRICLINIC] * 2)
    (folder / "out.csv").write_text("earlier results")
    assert "run.dcd, frame 1: " in fail(f"{ETHANOL} --trajectory run.dcd --output out.csv")


def test_a_full_disk_keeps_the_old_output(fail, folder, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (folder / "forces.txt").write_text("earlier results")
    monkeypatch.setattr(os, "fsync", full)
    assert "forces.txt: No space left" in fail(f"{ETHANOL} --forces forces.txt")


def test_inputs_are_never_overwritten(fail, folder):
    samples.write_trajectory(folder / "run.dcd", [samples.ethanol_coords()], [TRICLINIC])
    (folder / "outer.xml").write_text('<ForceField><Include file="ethanol.xml"/></ForceField>')
    (folder / "link.txt").symlink_to("ethanol.pdb")
    for line in [
        f"{ETHANOL} --forces ./ethanol.pdb",
        f"{ETHANOL} --output link.txt",
        f"{ETHANOL} --trajectory run.dcd --output run.dcd",
        "energy ethanol.pdb --forcefield outer.xml --forces ethanol.xml",
    ]:
        assert "this is an input" in fail(line)


def test_an_output_keeps_its_link_and_permissions(succeed, folder):
    (folder / "private.txt").touch(mode=0o600)
    (folder / "link.txt").symlink_to("private.txt")
    succeed(f"{ETHANOL} --output link.txt")
    assert (folder / "private.txt").read_text() == succeed(ETHANOL)
    assert (folder / "private.txt").stat().st_mode & 0o777 == 0o600


def test_a_warning_is_one_line(folder, capfd):
    xml = folder / "ethanol.xml"
    xml.write_text(re.sub('<Bond type1="OH".*', "", xml.read_text()))
    assert main(ETHANOL.split()) == 0
    assert re.fullmatch("torchff: warning: .* no parameters .*\n", capfd.readouterr().err)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: command"),
        ("relax", "invalid choice: 'relax'"),
        ("energy missing.pdb --forcefield ethanol.xml", "missing.pdb: no such file"),
        ("energy ethanol.pdb --forcefield missing.xml", "missing.xml: no such file"),
        ("energy ethanol.pdb --forcefield tip3p.xml", "no template for EOH 1"),
        ("energy ethanol.pdb", "needs a forcefield"),
        ("energy --forcefield ethanol.xml ethanol.pdb", "name it before --forcefield"),
        ("energy --cutoff 1.2", "--cutoff needs a structure file"),
        (f"{ETHANOL} --repeats 2", "only to the built-in water box"),
        (f"{ETHANOL} --cutoff -1", "cutoff must be a positive number, got -1"),
        (f"{ETHANOL} --cutoff 1ps", "--cutoff: must be a number, such as 1.2nm"),
        (f"{ETHANOL} --threads 0", "--threads: must be a positive integer"),
        (f"{ETHANOL} --threads 1000000", "--threads: must be at most"),
        (f"{ETHANOL} --forces nowhere/forces.npy", "there is no folder nowhere"),
        (f"{ETHANOL} --forces .", "got a folder"),
        (f"{ETHANOL} --forces same.txt --output ./same.txt", "cannot share one file"),
        (f"{ETHANOL} --trajectory run.dcd --json", "takes no --json or --forces"),
        (f"{ETHANOL} --trajectory run.dcd --output out.csv", "run.dcd: no such file"),
    ],
)
def test_bad_input_gives_one_line(fail, line, message):
    assert message in fail(line)
