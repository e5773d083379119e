from types import SimpleNamespace

import numpy as np
import openmm as mm
import pytest
import sample_files as samples
import sample_topologies as topologies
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


@pytest.fixture
def charmm(tmp_path):
    return SimpleNamespace(
        psf=topologies.write_psf(tmp_path / "ethanol.psf"),
        crd=topologies.write_crd(tmp_path / "ethanol.crd"),
        res=topologies.write_restart(tmp_path / "ethanol.rst", np.diag([2.5, 2.6, 2.7])),
        rtf=topologies.write(tmp_path / "types.rtf", topologies.RTF),
        prm=topologies.write(tmp_path / "ethanol.prm", topologies.PRM),
        str=topologies.write(tmp_path / "pair.str", topologies.STREAM),
    )


@pytest.fixture
def gromacs(tmp_path):
    top = topologies.write_top(tmp_path / "ethanol.top")
    return SimpleNamespace(top=top, gro=topologies.write_gro(tmp_path / "ethanol.gro"))


@pytest.fixture
def ethanol_system(xml):
    topology = samples.ethanol_topology(samples.TRICLINIC)
    return app.ForceField(str(xml)).createSystem(topology, nonbondedMethod=app.CutoffPeriodic)


@pytest.fixture
def serialized(tmp_path, ethanol_system):
    return SimpleNamespace(
        system=topologies.write(
            tmp_path / "system.xml", mm.XmlSerializer.serialize(ethanol_system)
        ),
        state=samples.write_state(tmp_path / "state.xml", ethanol_system),
    )
