"""Implicit solvent, and water with more than three sites."""

import numpy as np
import pytest
import sample_files as samples
import torch
from openmm import app
from sample_files import assert_like_openmm

import torchff

MODELS = {"hct": app.HCT, "obc1": app.OBC1, "obc2": app.OBC2, "gbn": app.GBn, "gbn2": app.GBn2}
SALTY = {"salt": 0.15, "solute_dielectric": 2.0, "solvent_dielectric": 60.0}
OPENMM_SALTY = {"implicitSolventSaltConc": 0.15, "soluteDielectric": 2.0, "solventDielectric": 60.0}


def load(*paths, **options):
    return torchff.load(*paths, dtype=torch.float64, **options)


@pytest.mark.parametrize("name", MODELS)
def test_xml_by_option_or_by_file_ignores_a_crystal_cell(pdb, xml, name):
    forcefield = [str(xml), f"implicit/{name}.xml"]
    system = app.ForceField(*forcefield).createSystem(samples.ethanol_topology())
    for loaded in (
        load(pdb, forcefield=xml, implicit_solvent=name),
        load(pdb, forcefield=forcefield),
    ):
        assert loaded.box is None
        assert_like_openmm(loaded, system)


def test_xml_with_salt(pdb, xml):
    forcefield = [str(xml), "implicit/obc1.xml"]
    # The inverse Debye length in 1/nm, times AMBER's 0.73.
    kappa = 0.73 * np.sqrt(2 * 150 * 96485.332**2 / (8.8541878e-12 * 60 * 8.3144626 * 298.15)) / 1e9
    system = app.ForceField(*forcefield).createSystem(
        samples.ethanol_topology(),
        implicitSolventKappa=kappa,
        soluteDielectric=2.0,
        solventDielectric=60.0,
    )
    assert_like_openmm(load(pdb, forcefield=forcefield, **SALTY), system, 1e-5)
    with pytest.raises(ValueError, match="only one implicit solvent"):
        load(pdb, forcefield=forcefield, implicit_solvent="hct")
    with pytest.raises(ValueError, match="salt does not apply to the implicit solvent of"):
        load(pdb, forcefield=["amber99sb.xml", "amber99_obc.xml"], salt=0.1)


@pytest.mark.parametrize(("name", "is_salty"), [("obc2", False), ("obc2", True), ("gbn2", True)])
@pytest.mark.filterwarnings("ignore:Non-optimal")
def test_prmtop(prmtop, inpcrd, name, is_salty):
    with pytest.raises(ValueError, match="needs the prmtop's sections RADII and SCREEN"):
        load(prmtop, inpcrd, implicit_solvent=name)
    with prmtop.open("a") as stream:
        stream.write("%FLAG SCREEN\n%FORMAT(5E16.8)\n" + f"{0.8:16.8E}\n" * samples.ATOMS)
    loaded = load(prmtop, inpcrd, implicit_solvent=name, **SALTY if is_salty else {})
    arguments = OPENMM_SALTY if is_salty else {}
    system = app.AmberPrmtopFile(str(prmtop)).createSystem(
        implicitSolvent=MODELS[name], **arguments
    )
    assert_like_openmm(loaded, system)


def test_psf_with_a_cutoff(charmm):
    options = {"implicit_solvent": "obc1", "nonbonded": "cutoff-nonperiodic", "cutoff": 0.8}
    loaded = load(charmm.psf, charmm.crd, charmm.rtf, charmm.prm, **options, **SALTY)
    system = app.CharmmPsfFile(str(charmm.psf)).createSystem(
        app.CharmmParameterSet(str(charmm.rtf), str(charmm.prm)),
        app.CutoffNonPeriodic,
        0.8,
        implicitSolvent=app.OBC1,
        sasaMethod="ACE",
        **OPENMM_SALTY,
    )
    assert_like_openmm(loaded, system)


@pytest.mark.parametrize(("name", "sites"), [("amber14/opc.xml", 1), ("tip5p.xml", 2)])
@pytest.mark.filterwarnings("error")
def test_missing_sites_are_added(tmp_path, name, sites):
    path = samples.write_water(tmp_path / "water.pdb")
    loaded = load(path, forcefield=name, nonbonded="cutoff-periodic")
    pdb, forcefield = app.PDBFile(str(path)), app.ForceField(name)
    modeller = app.Modeller(pdb.topology, pdb.positions)
    modeller.addExtraParticles(forcefield)
    assert len(loaded.coords) == loaded.topology.getNumAtoms() == 4 * (3 + sites)
    np.testing.assert_allclose(loaded.coords, modeller.positions._value, atol=1e-12)
    system = forcefield.createSystem(modeller.topology, app.CutoffPeriodic, rigidWater=False)
    assert_like_openmm(loaded, system)

    # A file that has them keeps them, and is refused by a model with other sites.
    samples.write_structure(path, loaded.topology, loaded.coords.numpy())
    assert len(load(path, forcefield=name).coords) == len(loaded.coords)
    for other in ("tip3p.xml", "tip4pew.xml" if sites == 2 else "tip5p.xml"):
        with pytest.raises(ValueError, match=r"no template for HOH 1.* another model"):
            load(path, forcefield=other)


def test_a_trajectory_may_lack_the_sites(tmp_path):
    pdb = app.PDBFile(str(samples.write_water(tmp_path / "water.pdb", 2)))
    coords = np.arange(18.0).reshape(6, 3) / 10
    path = samples.write_trajectory(tmp_path / "a.dcd", [coords], topology=pdb.topology)
    (frame,) = torchff.io.read_frames(path, 10, sites=[3, 4, 8, 9])
    np.testing.assert_allclose(frame.coords[[0, 1, 2, 5, 6, 7]], coords, atol=1e-6)
    with pytest.raises(ValueError, match="10 atoms, or 8 without virtual sites, got 6"):
        next(torchff.io.read_frames(path, 10, sites=[3, 4]))
