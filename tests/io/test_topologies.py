import mdtraj
import numpy as np
import pytest
from openmm import app

from torchff.io import Frame, packing, topologies
from torchff.io.structures import read_pdb


def described(topology):
    atoms = [
        (
            a.name,
            a.element,
            a.residue.name,
            a.residue.id,
            a.residue.insertionCode,
            a.residue.chain.id,
        )
        for a in topology.atoms()
    ]
    return atoms, [(first.index, second.index) for first, second in topology.bonds()]


def test_packing_keeps_everything(villin):
    topology, _ = read_pdb(villin)
    residue = topology.addResidue("LONG", topology.addChain("AB"), "-3", "C")
    topology.addAtom("EP", None, residue)
    assert described(packing.unpack(*packing.pack(topology))) == described(topology)


@pytest.mark.parametrize(
    ("selection", "in_mdtraj"),
    [("heavy", "protein and not type H"), ("backbone", "backbone"), ("ca", "name CA")],
)
def test_selections_are_mdtrajs(villin, selection, in_mdtraj):
    expected = mdtraj.load(villin).topology.select(in_mdtraj).tolist()
    assert topologies.select_solute(read_pdb(villin)[0], selection) == expected


def test_the_backbone_of_a_nucleotide_and_a_calcium_ion():
    topology = app.Topology()
    nucleotide = topology.addResidue("DA", chain := topology.addChain())
    for name in ("P", "OP1", "O5'", "C5'", "C4'", "O4'", "C3'", "O3'"):
        topology.addAtom(name, app.element.get_by_symbol(name[0]), nucleotide)
    topology.addAtom("CA", app.element.calcium, topology.addResidue("CA", chain))
    assert topologies.select_solute(topology, "backbone") == [0, 2, 3, 4, 6, 7]
    assert topologies.select_solute(topology, "ca") == []


@pytest.mark.parametrize(("numbers", "written"), [("7 9", "7 9"), ("2 10000", "1 2")])
def test_residue_numbers_are_kept_unless_two_would_merge(tmp_path, numbers, written):
    topology = topologies.water_topology(2)
    for residue, number in zip(topology.residues(), numbers.split(), strict=True):
        residue.id = number
    topologies.write_pdb(tmp_path / "water.pdb", topology, Frame(np.eye(6, 3), None))
    assert [each.id for each in read_pdb(tmp_path / "water.pdb")[0].residues()] == written.split()
