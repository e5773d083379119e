"""Small stand-ins for the files that the manual's examples name. Their parameters are invented."""

import shutil

import ase
import ase.io
import numpy as np
import openmm
import sample_files
import sample_tinker
import sample_topologies
from ase.calculators.singlepoint import SinglePointCalculator
from fit import molecules
from manual.pages import ROOT
from openmm import app

import torchff


def write_all(folder):
    built = shutil.ignore_patterns("build", "*.so", "*.egg-info", "__pycache__", "*-fit")
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=built)
    for write in (_peptide, _amber, _charmm, _gromacs, _tinker, _serialised, _molecules, _liquid):
        write(folder)


def _peptide(folder):
    """dipeptide.pdb with its conformers.xyz, and the same in a box as protein.pdb."""
    path = shutil.copy(ROOT / "examples" / "fitting" / "dipeptide.pdb", folder)
    ase.io.write(folder / "conformers.xyz", _labelled_frames(path), format="extxyz")
    pdb = app.PDBFile(path)
    pdb.topology.setUnitCellDimensions([2.5] * 3)
    coords = pdb.getPositions(asNumpy=True).value_in_unit(openmm.unit.nanometer)
    sample_files.write_structure(folder / "protein.pdb", pdb.topology, coords)


def _amber(folder):
    sample_files.write_prmtop(folder / "system.prmtop")
    sample_files.write_inpcrd(folder / "system.rst7")
    frames = [sample_files.ethanol_coords() + shift for shift in (0.0, 0.1)]
    sample_files.write_trajectory(folder / "run.xtc", frames, [sample_files.TRICLINIC] * 2)


def _charmm(folder):
    sample_topologies.write_psf(folder / "system.psf")
    sample_topologies.write_crd(folder / "system.crd")
    (folder / "top_all36_prot.rtf").write_text(sample_topologies.RTF)
    (folder / "par_all36_prot.prm").write_text(sample_topologies.PRM)
    (folder / "toppar_water_ions.str").write_text(sample_topologies.STREAM)


def _gromacs(folder):
    top = sample_topologies.write_top(folder / "topol.top")
    top.write_text("#ifdef HEAVY_H\n#endif\n" + top.read_text())
    sample_topologies.write_gro(folder / "conf.gro")
    shutil.copytree(folder / "sample.ff", folder / "forcefields" / "sample.ff")


def _tinker(folder):
    (folder / "protein.xyz").write_text(sample_tinker.structure())
    (folder / "amoebabio18.prm").write_text(sample_tinker.parameters())
    (folder / "protein.key").write_text("parameters amoebabio18.prm\n")


def _serialised(folder):
    forcefield = app.ForceField(str(sample_files.write_ethanol_xml(folder / "ethanol.xml")))
    system = forcefield.createSystem(sample_files.ethanol_topology())
    (folder / "system.xml").write_text(openmm.XmlSerializer.serialize(system))
    sample_files.write_state(folder / "state.xml", system)
    sample_files.write_ethanol(folder / "topology.pdb")


def _molecules(folder):
    """small.xml, with ethanol.pdb, butane.pdb and scans.xyz of both."""
    molecules.write_forcefield(folder)
    paths = [molecules.write_pdb(folder, name) for name in ("ethanol", "butane")]
    frames = [frame for path in paths for frame in _labelled_frames(path)]
    ase.io.write(folder / "scans.xyz", frames, format="extxyz")


def _liquid(folder):
    """216 rigid waters as water.pdb, and a short run of them as water.dcd."""
    model, coords, box, _ = torchff.water_box(repeats=1, rigid=True, device="cpu")
    topology = app.PDBFile(str(sample_files.write_water(folder / "water.pdb", 216))).topology
    topology.setUnitCellDimensions(box.diagonal().tolist())
    sample_files.write_structure(folder / "water.pdb", topology, coords.double().numpy())
    integrator = torchff.LangevinMiddle(298.15, 1.0, 0.002)
    barostat = torchff.MonteCarloBarostat(1.0, interval=2)
    simulation = torchff.Simulation(model, coords, box, integrator, barostat=barostat, seed=1)
    frames, boxes = [], []
    for _ in range(20):
        simulation.step(4)
        frames.append(simulation.coords.double().numpy())
        boxes.append(simulation.box.double().numpy())
    sample_files.write_trajectory(folder / "water.dcd", frames, boxes, topology)


def _labelled_frames(path, count=10):
    """Shaken copies of a structure in Å, with the energies and forces of springs in eV."""
    start, rng, frames = ase.io.read(path), np.random.default_rng(0), []
    for _ in range(count):
        moves = rng.normal(0, 0.02, start.positions.shape)
        frame = ase.Atoms(start.numbers, start.positions + moves)
        frame.calc = SinglePointCalculator(frame, energy=10 * np.sum(moves**2), forces=-20 * moves)
        frames.append(frame)
    return frames
