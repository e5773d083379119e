from collections import Counter

import mdtraj
import numpy as np
import pytest
import sample_files as samples
from openmm import app, unit
from run_files import read_trajectory, results

import torchff

RAW = f"run raw.pdb --forcefield {' '.join(samples.AMBER14)} --quiet --seed 5"
CLEANED = f"{RAW} --remove SO4 --add-hydrogens"


@pytest.fixture(scope="module")
def raw_text(tmp_path_factory):
    """As from a crystal: KEKGLF with no hydrogens, a water's oxygen and a sulfate's S."""
    pdb = app.PDBFile(str(samples.PACKAGED / "test.pdb"))
    kept = list(pdb.topology.residues())[29:35]
    modeller = app.Modeller(pdb.topology, pdb.positions)
    is_unwanted = lambda atom: atom.residue not in kept or atom.element.symbol == "H"  # noqa: E731
    modeller.delete(list(filter(is_unwanted, pdb.topology.atoms())))
    topology, chain = modeller.topology, modeller.topology.addChain()
    topology.addAtom("O", app.element.oxygen, topology.addResidue("HOH", chain))
    topology.addAtom("S", app.element.sulfur, topology.addResidue("SO4", chain))
    topology.setPeriodicBoxVectors(None)
    coords = np.array(modeller.positions.value_in_unit(unit.nanometer))
    coords = np.concatenate([coords, coords.mean(0) + 0.7 * np.eye(2, 3)])
    path = tmp_path_factory.mktemp("raw") / "raw.pdb"
    return samples.write_structure(path, topology, coords).read_text()


@pytest.fixture(autouse=True)
def raw(folder, raw_text):
    (folder / "raw.pdb").write_text(raw_text)


def charge(folder):
    return torchff.load_model(f"{folder}/model.safetensors").terms["nonbonded"].charges.sum().item()


def test_from_a_raw_file_to_a_run_that_no_longer_needs_it(succeed, folder):
    line = (
        f"{CLEANED} --solvate --padding 4A --box-shape dodecahedron --salt 300mM --positive-ion K+"
        " --cutoff 0.8 --minimize-iterations 40 --restrain backbone --report-interval 2steps"
        " --trajectory-interval 2steps"
    )
    succeed(f"{line} --time 10steps --output whole")
    read = read_trajectory("whole")
    counts = Counter(residue.name for residue in read.topology.residues)
    assert counts["CL"] - 1 == counts["K"] == round(0.3 * (counts["HOH"] + 2 * counts["K"]) / 55.4)
    assert counts["K"] > 0 == counts["SO4"]
    assert charge("whole") == pytest.approx(0, abs=1e-3)
    assert read.unitcell_angles[0] == pytest.approx([60, 60, 90], abs=0.01)
    solute = read.xyz[0, read.topology.select("protein")]
    assert len(solute) == 108
    assert solute.mean(0) == pytest.approx(read.unitcell_vectors[0].sum(0) / 2, abs=0.3)

    succeed(f"{line} --time 5steps --output parts")
    (folder / "raw.pdb").unlink()
    succeed("run --resume parts --time 10steps --quiet")
    assert results("parts") == results("whole")


def test_ph_decides_the_charge(succeed):
    for ph, expected in ((7, 1), (4, 2)):
        succeed(f"{CLEANED} --ph {ph} --time 0ps --no-minimize --overwrite")
        assert charge("torchff-run") == pytest.approx(expected, abs=1e-3)


def test_filling_the_files_own_box(succeed, folder):
    xml = folder / "ethanol.xml"
    xml.write_text(xml.read_text().replace('"0.8"', '"0.833333"'))  # water's 1-4 scale
    succeed(
        "run ethanol.pdb --forcefield ethanol.xml tip3p.xml --solvate --box-shape input --time 0ps"
        " --no-minimize --quiet"
    )
    start = mdtraj.load("torchff-run/topology.pdb")
    assert start.unitcell_vectors[0] == pytest.approx(samples.TRICLINIC, abs=1e-3)
    assert mdtraj.density(start)[0] == pytest.approx(950, abs=80)


def test_errors_name_the_residue_and_the_remedy(fail):
    assert "no template for LYS 1 of chain A" in (message := fail(RAW))
    assert "--add-hydrogens adds" in message
    assert "no template for SO4 2 of chain B" in (message := fail(f"{RAW} --add-hydrogens"))
    assert "--remove drops" in message
    dry = "run ethanol.pdb --forcefield ethanol.xml --solvate --padding 0.3nm"
    assert "the added HOH has no template in ethanol.xml" in fail(dry)


def test_hydrogens_for_amoeba(succeed, folder):
    oxygen = next(line for line in (folder / "raw.pdb").read_text().split("\n") if "HOH" in line)
    (folder / "oxygen.pdb").write_text(f"{oxygen}\nEND\n")
    succeed("run oxygen.pdb --forcefield iamoeba.xml --add-hydrogens --no-minimize --time 0ps -q")
    coords = read_trajectory("torchff-run").xyz[0]
    assert np.linalg.norm(coords[1:] - coords[0], axis=1) == pytest.approx([0.1, 0.1], abs=0.02)
