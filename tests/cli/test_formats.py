"""The commands on CHARMM, GROMACS and serialised input, implicit solvent and virtual sites."""

import json
import re

import numpy as np
import openmm as mm
import pytest
import sample_files as samples
import sample_topologies as topologies
import torch
from openmm import app
from sample_files import TRICLINIC

import torchff
from torchff.cli import main

CHARMM = "e.psf e.crd --forcefield e.rtf e.prm"
SHORT = "--time 4steps --no-minimize --seed 1"


@pytest.fixture(autouse=True)
def system(folder):
    topologies.write_psf(folder / "e.psf")
    topologies.write_crd(folder / "e.crd")
    topologies.write(folder / "e.rtf", topologies.RTF)
    topologies.write(folder / "e.prm", topologies.PRM)
    topologies.write_top(folder / "e.top")
    topologies.write_gro(folder / "e.gro")
    (folder / "library").mkdir()
    (folder / "sample.ff").rename(folder / "library" / "sample.ff")
    samples.write_water(folder / "water.pdb")
    topology = samples.ethanol_topology(TRICLINIC)
    system = app.ForceField("ethanol.xml").createSystem(topology, app.CutoffPeriodic)
    for expression in ("3*(r-0.5)^2", "sin(r)"):
        system.addForce(force := mm.CustomBondForce(expression))
        force.addBond(0, 9)
    (folder / "system.xml").write_text(mm.XmlSerializer.serialize(system))
    samples.write_state(folder / "state.xml", system)
    return system


def total(loaded):
    return pytest.approx(loaded.model(loaded.coords, loaded.box).item(), rel=1e-5)


def test_options_reach_the_loader(succeed):
    def report(line):
        return json.loads(succeed(f"energy {line} --json"))

    charmm = {"forcefield": ["e.rtf", "e.prm"]}
    boxed = report(f"{CHARMM} --box 25A 2.6,2.7 --nonbonded ewald")
    want = torchff.load("e.psf", "e.crd", **charmm, box=[2.5, 2.6, 2.7], nonbonded="ewald")
    assert (boxed["total"], boxed["method"]) == (total(want), "Ewald, cutoff 1 nm")
    salty = report(f"{CHARMM} --implicit-solvent GBn2 --salt 150mM --solvent-dielectric 20")
    solvent = {"implicit_solvent": "gbn2", "salt": 0.15, "solvent_dielectric": 20}
    assert salty["total"] == total(torchff.load("e.psf", "e.crd", **charmm, **solvent))
    assert salty["method"] == "generalized Born, no cutoff"
    long = report("e.top e.gro --include-dir library -DLONG --nonbonded ljpme")
    want = torchff.load("e.top", "e.gro", include_dirs="library", defines="LONG", nonbonded="ljpme")
    assert (long["total"], long["method"]) == (total(want), "LJPME, cutoff 1 nm")


@pytest.mark.parametrize(
    "files", ["e.psf e.rtf e.prm", "e.top --include-dir library", "system.xml"]
)
def test_a_topology_alone_with_a_trajectory(succeed, fail, folder, files):
    samples.write_trajectory(folder / "boxed.dcd", [samples.ethanol_coords()], [np.eye(3) * 2.5])
    samples.write_trajectory(folder / "bare.dcd", [samples.ethanol_coords()])
    boxed, bare = (
        float(succeed(f"energy {files} --trajectory {name}").split(",")[-1])
        for name in ("boxed.dcd", "bare.dcd --box 2.5")
    )
    assert boxed == pytest.approx(bare, rel=1e-5)


def test_explain(succeed):
    rows = json.loads(succeed("energy system.xml state.xml --explain --json"))["routes"]
    paths = {(row["force"], row["path"], row["class"], row["expression"]) for row in rows}
    assert paths >= {
        ("NonbondedForce", "native", "Nonbonded", None),
        ("CMMotionRemover", "no energy", None, None),
        ("CustomBondForce", "matched", "HarmonicBond", None),
        ("CustomBondForce", "generic", "CustomBond", "sin(r)"),
    }
    printed = succeed("energy system.xml state.xml --explain")
    assert re.search(r"^HarmonicAngleForce +native +angle +HarmonicAngle$", printed, re.M)
    assert re.search(r"is slower.*\n  sin\(r\)$", printed)
    assert re.search(r"^native +bond +HarmonicBond$", succeed("energy --repeats 1 --explain"), re.M)


def test_explain_keeps_the_formulas_of_a_solvent_apart(succeed, folder, system):
    system.addForce(force := mm.CustomGBForce())
    force.addComputedValue("B", "exp(-r)", force.ParticlePair)
    for expression in ("sin(B)", "-cos(B)"):
        force.addEnergyTerm(expression, force.SingleParticle)
    for _ in range(system.getNumParticles()):
        force.addParticle([])
    (folder / "system.xml").write_text(mm.XmlSerializer.serialize(system))
    assert "\n  sin(B)\n  -cos(B)\n" in succeed("energy system.xml state.xml --explain")


def test_a_saved_model(succeed):
    loaded = torchff.load("system.xml", "e.gro")
    torchff.save_model(loaded.model, "model.safetensors")
    report = json.loads(succeed("energy e.gro model.safetensors --explain --json"))
    assert report["total"] == total(loaded)
    assert [row["expression"] for row in report["routes"] if row["path"] == "generic"] == ["sin(r)"]


def test_virtual_sites(succeed, folder):
    line = "energy water.pdb --forcefield tip4pew.xml --precision double"
    report = json.loads(succeed(f"{line} --json --forces forces.npy"))
    model, coords, box, _ = torchff.load("water.pdb", forcefield="tip4pew.xml", dtype=torch.float64)
    energy, forces = model.energy_and_forces(coords, box)
    written = np.load("forces.npy")
    np.testing.assert_allclose(written, forces.detach(), atol=1e-9)
    assert (report["atoms"], report["virtual_sites"], written[3::4].any()) == (16, 4, False)
    assert report["rms_force"] == pytest.approx(np.sqrt((written**2).sum() / 12))

    real = np.delete(coords.numpy(), np.s_[3::4], 0)
    topology = app.PDBFile("water.pdb").topology
    samples.write_trajectory(folder / "three.dcd", [real], [box.numpy()], topology)
    last = succeed(f"{line} --trajectory three.dcd").split(",")[-1]
    assert float(last) == pytest.approx(energy.item(), abs=1e-3)


@pytest.mark.parametrize(
    "files",
    [
        f"{CHARMM} --box 2.5 0.2 0 0.2 2.5 0.1 0 0.1 2.5",
        "e.top e.gro --include-dir library --define LONG",
        "system.xml state.xml",
        "ethanol.pdb --forcefield ethanol.xml --implicit-solvent obc2 --salt 0.1M",
    ],
)
def test_a_run_resumes(succeed, folder, files):
    start = json.loads(succeed(f"energy {files} --json"))
    free = "" if "system" in files else "--constraints none"
    printed = succeed(f"run {files} {SHORT} {free} --report-interval 2steps")
    assert "steps of 0.5 fs" in printed
    succeed(f"run {files} --resume --time 6steps")
    log = np.loadtxt(folder / "torchff-run" / "log.csv", delimiter=",", skiprows=1)
    assert log[:, 0].tolist() == [0, 2, 4, 6]
    assert log[0, 2] == pytest.approx(start["total"], abs=0.02)


def test_solvating_with_four_site_water(succeed, folder):
    pdb = folder / "water.pdb"
    pdb.write_text(re.sub(r"(?m)^.* H[12]  HOH.*\n|^CONECT.*\n", "", pdb.read_text()))
    preparation = "--add-hydrogens --solvate --box 1.3 --box-shape input --cutoff 0.6"
    succeed(f"run water.pdb --forcefield amber14/opc.xml {preparation} --time 0ps --no-minimize")
    residues = list(app.PDBFile("torchff-run/final.pdb").topology.residues())
    assert len(residues) > 40
    assert {len(residue) for residue in residues} == {4}
    assert "virtual sites" in succeed("energy torchff-run/final.pdb --forcefield amber14/opc.xml")


def test_a_systems_barostat_is_not_dropped_in_silence(system, folder, capfd):
    system.addForce(mm.MonteCarloBarostat(1, 300))
    (folder / "system.xml").write_text(mm.XmlSerializer.serialize(system))
    assert main(f"run system.xml state.xml {SHORT} --quiet".split()) == 0
    assert "MonteCarloBarostat is not used" in capfd.readouterr().err


@pytest.mark.parametrize("restrain", ["", "--restrain heavy"])
def test_a_new_stage_keeps_the_restraints_of_a_system(succeed, folder, system, restrain):
    """The molecule that they hold lies outside the box."""
    coords = samples.ethanol_coords() - 3 * TRICLINIC[0]
    spring = mm.CustomExternalForce("500*((x - {})^2 + (y - {})^2 + (z - {})^2)".format(*coords[0]))
    spring.addParticle(0)
    system.addForce(spring)
    (folder / "system.xml").write_text(mm.XmlSerializer.serialize(system))
    samples.write_structure(folder / "far.pdb", samples.ethanol_topology(TRICLINIC), coords)
    succeed(f"run system.xml far.pdb {SHORT} {restrain} --output first")
    succeed(f"run --start-from first {SHORT} --output second")
    assert "restraints" in torchff.load_model("second/model.safetensors").terms
    assert len(torchff.load_model("first/model.safetensors").terms) == len(
        torchff.load_model("second/model.safetensors").terms
    ) + bool(restrain)
    first, second = (
        np.loadtxt(f"{name}/log.csv", delimiter=",", skiprows=1) for name in ("first", "second")
    )
    assert second[0, 2] == pytest.approx(first[-1, 2], abs=0.1)


def test_what_a_saved_model_refuses(succeed, fail):
    succeed(f"run {CHARMM} {SHORT} --output vacuum")
    files = "vacuum/model.safetensors vacuum/final.pdb"
    assert "--box does not apply" in fail(f"energy {files} --box 3")
    assert "--start-from" in fail(f"run {files}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("energy e.top e.gro", "name its folder in include_dirs (--include-dir) or GMXLIB"),
        (
            "energy e.top e.gro --include-dir library --output library/sample.ff/forcefield.itp",
            "an input",
        ),
        (f"energy {CHARMM} --output e.prm", "this is an input"),
        (f"energy {CHARMM} --box 2 3", "box must be one edge"),
        ("energy system.xml state.xml --cutoff 1", "a serialised System has fixed it"),
        ("energy system.xml --trajectory a.dcd --explain", "takes no --explain"),
        ("energy --box 3", "--box needs a structure file"),
        ("run system.xml state.xml --constraints none", "a serialised System has fixed it"),
        ("run system.xml state.xml --no-rigid-water", "a serialised System has fixed it"),
        (f"run {CHARMM} --solvate", "--solvate needs a PDB or mmCIF file"),
        ("run water.pdb --forcefield tip3p.xml --solvate --box 3", "needs --box-shape input"),
        ("run water.pdb --forcefield tip3p.xml implicit/hct.xml --solvate", "does not go with"),
    ],
)
def test_bad_input_gives_one_line(fail, line, message):
    assert message in fail(line)
