import numpy as np
import pytest
import sample_files as samples
from openmm import app, unit


@pytest.fixture(scope="session")
def villin(tmp_path_factory):
    """A PDB file of the protein, its ions and 40 waters, in the box of the whole system."""
    pdb = app.PDBFile(str(samples.PACKAGED / "test.pdb"))
    modeller = app.Modeller(pdb.topology, pdb.positions)
    modeller.delete([each for each in pdb.topology.residues() if each.name == "HOH"][40:])
    coords = np.array(modeller.positions.value_in_unit(unit.nanometer))
    path = tmp_path_factory.mktemp("villin") / "villin.pdb"
    return samples.write_structure(path, modeller.topology, coords)


@pytest.fixture
def xml(tmp_path):
    return samples.write_ethanol_xml(tmp_path / "ethanol.xml")


@pytest.fixture
def pdb(tmp_path):
    return samples.write_ethanol(tmp_path / "ethanol.pdb", samples.TRICLINIC)


@pytest.fixture
def cif(tmp_path):
    return samples.write_ethanol(tmp_path / "ethanol.cif", samples.TRICLINIC)


@pytest.fixture
def prmtop(tmp_path):
    return samples.write_prmtop(tmp_path / "ethanol.prmtop")


@pytest.fixture
def inpcrd(tmp_path):
    return samples.write_inpcrd(tmp_path / "ethanol.inpcrd")
