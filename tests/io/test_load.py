import re

import numpy as np
import pytest
import sample_files as samples
import torch
from openmm import app, unit
from sample_files import nonbonded_force, openmm_answer
from scipy.io import netcdf_file

import torchff


def load(*paths, **options):
    return torchff.load(*paths, dtype=torch.float64, **options)


def energies(loaded):
    terms = loaded.model.energy_terms(loaded.coords, loaded.box)
    return {name: energy.item() for name, energy in terms.items()}


def assert_matches(loaded, system, positions):
    """PME agrees only to its tolerance, since each side chooses a mesh."""
    want_energies, want_forces = openmm_answer(system, positions.value_in_unit(unit.nanometer))
    is_pme = isinstance(loaded.model.terms["nonbonded"].electrostatics, torchff.PME)
    assert energies(loaded) == pytest.approx(want_energies, rel=1e-7, abs=2e-3 if is_pme else 1e-6)
    forces = loaded.model.energy_and_forces(loaded.coords, loaded.box)[1].numpy()
    limit = 1e-5 if is_pme else 1e-7
    assert np.linalg.norm(forces - want_forces) < limit * np.linalg.norm(want_forces)


CASES = [
    ({"tolerance": 1e-6}, {"nonbondedMethod": app.PME, "ewaldErrorTolerance": 1e-6}),
    (
        {"nonbonded": "cutoff-periodic", "cutoff": 0.7, "switch_distance": 0.5},
        {"nonbondedMethod": app.CutoffPeriodic, "nonbondedCutoff": 0.7, "switchDistance": 0.5},
    ),
    (
        {"nonbonded": "cutoff-nonperiodic", "constraints": "h-bonds"},
        {"nonbondedMethod": app.CutoffNonPeriodic, "constraints": app.HBonds},
    ),
    ({"nonbonded": "no-cutoff", "constraints": "all-bonds"}, {"constraints": app.AllBonds}),
]


@pytest.mark.parametrize(("options", "arguments"), CASES)
def test_pdb(pdb, xml, options, arguments):
    reader = app.PDBFile(str(pdb))
    system = app.ForceField(str(xml)).createSystem(reader.topology, **arguments)
    loaded = load(pdb, forcefield=xml, **options)
    assert_matches(loaded, system, reader.positions)
    assert (loaded.box is not None) == system.usesPeriodicBoundaryConditions()
    assert len(loaded.model.constraint_pairs) == system.getNumConstraints()


@pytest.mark.parametrize(("options", "arguments"), CASES)
def test_amber(prmtop, inpcrd, options, arguments):
    reader = app.AmberInpcrdFile(str(inpcrd))
    topology = app.AmberPrmtopFile(str(prmtop), periodicBoxVectors=reader.boxVectors)
    loaded = load(inpcrd, prmtop, **options)
    assert_matches(loaded, topology.createSystem(**arguments), reader.positions)
    term = loaded.model.terms["nonbonded"]
    assert (len(term.scaled_pairs), len(term.exception_pairs)) == (12 * samples.MOLECULES, 0)


@pytest.mark.parametrize("options", [{}, {"rigid_water": True}])
def test_a_protein_with_flexible_or_rigid_water(villin, options):
    reader = app.PDBFile(str(villin))
    system = app.ForceField(*samples.AMBER14).createSystem(
        reader.topology, nonbondedMethod=app.CutoffPeriodic, rigidWater=bool(options)
    )
    loaded = load(villin, forcefield=samples.AMBER14, nonbonded="cutoff-periodic", **options)
    assert_matches(loaded, system, reader.positions)
    assert len(loaded.model.constraint_pairs) == (120 if options else 0)


@pytest.mark.parametrize(("name", "method"), [("ewald", app.Ewald), ("ljpme", app.LJPME)])
def test_other_lattice_sums_in_a_given_box(pdb, xml, name, method):
    loaded = load(pdb, forcefield=xml, nonbonded=name, tolerance=1e-6, box=[2.1, 2.2, 2.3])
    system = app.ForceField(str(xml)).createSystem(
        samples.ethanol_topology(np.diag([2.1, 2.2, 2.3])), method, ewaldErrorTolerance=1e-6
    )
    samples.assert_like_openmm(loaded, system, 2e-5)
    term = loaded.model.terms["nonbonded"]
    assert (type(term.electrostatics).__name__, bool(term.dispersion_pme)) == (
        ("Ewald", False) if name == "ewald" else ("PME", True)
    )


def test_mmcif(villin, tmp_path):
    want = load(villin, forcefield=samples.AMBER14)
    path = samples.write_structure(tmp_path / "villin.cif", want.topology, want.coords.numpy())
    assert energies(load(path, forcefield=samples.AMBER14)) == pytest.approx(energies(want))


def test_a_netcdf_restart(prmtop, inpcrd, tmp_path):
    with netcdf_file(tmp_path / "binary.rst7", "w", version=2) as restart:
        restart.createDimension("atom", samples.ATOMS)
        restart.createDimension("spatial", 3)
        coordinates = restart.createVariable("coordinates", "d", ("atom", "spatial"))
        coordinates[:] = 10 * samples.ethanol_coords()
        restart.createVariable("cell_lengths", "d", ("spatial",))[:] = [25, 26, 27]
        restart.createVariable("cell_angles", "d", ("spatial",))[:] = [80, 95, 100]
    loaded = load(prmtop, tmp_path / "binary.rst7")
    assert energies(loaded) == pytest.approx(energies(load(prmtop, inpcrd)))


def test_defaults_with_a_box(pdb, xml):
    model, coords, box, topology = torchff.load(str(pdb), forcefield=[str(xml)])
    term = model.terms["nonbonded"]
    assert term.electrostatics == torchff.PME.from_tolerance(box, 1.0, samples.ATOMS, 5e-4)
    assert (term.cutoff, term.switch_distance, term.dispersion_correction) == (1.0, None, True)
    assert model(coords, box).dtype == torch.float32
    assert topology.getNumResidues() == samples.MOLECULES


@pytest.mark.parametrize("name", ["nmr.pdb", "nmr.cif"])
@pytest.mark.parametrize("box", [None, 0.1 * np.eye(3)])
def test_no_box_or_a_placeholder_means_no_cutoff(tmp_path, xml, name, box):
    loaded = load(samples.write_ethanol(tmp_path / name, box), forcefield=xml)
    assert loaded.box is None
    assert loaded.model.terms["nonbonded"].cutoff == np.inf


def test_an_mmcif_cell_that_is_unknown(cif, xml):
    cif.write_text(re.sub(r"(_cell\.\w+) .*", r"\1 ?", cif.read_text()))
    assert load(cif, forcefield=xml).box is None


def test_amber_without_a_box(tmp_path):
    prmtop = samples.write_prmtop(tmp_path / "gas.parm7", periodic=False)
    inpcrd = samples.write_inpcrd(tmp_path / "gas.rst7", periodic=False)
    system = app.AmberPrmtopFile(str(prmtop)).createSystem()
    assert_matches(load(prmtop, inpcrd), system, samples.ethanol_coords() * unit.nanometer)


def test_the_first_model_counts_with_its_own_box(tmp_path, pdb, xml):
    other = samples.write_ethanol(tmp_path / "b.pdb", 3 * np.eye(3), 2 * samples.ethanol_coords())
    models = [path.read_text().partition("CONECT")[0] + "ENDMDL\n" for path in (pdb, other)]
    both = tmp_path / "both.pdb"
    both.write_text("".join([*models, *pdb.read_text().partition("CONECT")[1:]]))
    assert energies(load(both, forcefield=xml)) == energies(load(pdb, forcefield=xml))


def test_alternate_locations_count_once(pdb, xml):
    want = energies(load(pdb, forcefield=xml))
    line = next(line for line in pdb.read_text().splitlines(True) if " HO " in line)
    first = line[:16] + "A" + line[17:]
    second = line[:16] + "B" + line[17:30] + "   9.000" + line[38:]
    pdb.write_text(pdb.read_text().replace(line, first + second))
    assert energies(load(pdb, forcefield=xml)) == want


@pytest.mark.parametrize("nonbonded", ["pme", "cutoff-periodic"])
def test_atoms_wrapped_one_by_one(pdb, xml, prmtop, inpcrd, nonbonded):
    for paths, forcefield in (([pdb], xml), ([prmtop, inpcrd], ())):
        loaded = load(*paths, forcefield=forcefield, nonbonded=nonbonded)
        cells = (loaded.coords @ loaded.box.inverse()).floor()
        assert len(cells[: len(samples.ETHANOL)].unique(dim=0)) > 1
        wrapped = loaded._replace(coords=loaded.coords - cells @ loaded.box)
        assert energies(wrapped) == pytest.approx(energies(loaded), rel=1e-9)


def test_one_four_pairs_are_known_where_charges_are_zero(pdb, tmp_path):
    """Charges set later must act on 1-4 pairs, though OpenMM's system shows no sign of them."""
    neutral = samples.write_ethanol_xml(tmp_path / "neutral.xml", charge_scale=0.0)
    charged = samples.write_ethanol_xml(tmp_path / "charged.xml")
    loaded = load(pdb, forcefield=neutral, nonbonded="no-cutoff")
    system = app.ForceField(str(charged)).createSystem(loaded.topology)
    force = nonbonded_force(system)
    with torch.no_grad():
        for atom in range(samples.ATOMS):
            charge = force.getParticleParameters(atom)[0].value_in_unit(unit.elementary_charge)
            loaded.model.terms["nonbonded"].charges[atom] = charge
    assert_matches(loaded, system, loaded.coords.numpy() * unit.nanometer)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nonbonded": "p3m"}, "nonbonded must be one of pme, .* got 'p3m'"),
        ({"implicit_solvent": "obc"}, "implicit_solvent must be one of hct, .* got 'obc'"),
        ({"salt": 0.1}, "salt needs implicit_solvent"),
        ({"implicit_solvent": "hct", "salt": -1}, "salt must be a positive number"),
        ({"implicit_solvent": "hct", "box": 3, "nonbonded": "pme"}, "does not go with .* pme"),
        ({"box": 3, "nonbonded": "no-cutoff"}, "box does not apply"),
        ({"box": 3, "nonbonded": "ljpme", "switch_distance": 0.8}, "switch_distance does not"),
        ({"box": [3, 3, 3, 90, 90, 90]}, "box must be one edge, three edges or three vectors"),
        ({"box": [3, 3, -3]}, "box must be"),
        ({"box": np.ones((3, 3))}, "box must be"),
        ({"box": -3 * np.eye(3)}, "must be right-handed"),
        ({"defines": "POSRES"}, "defines applies only to a GROMACS topology"),
        ({"constraints": "HBonds"}, "constraints must be one of h-bonds, all-bonds"),
        ({"cutoff": 0}, "cutoff must be a positive number, got 0"),
        ({"cutoff": float("nan")}, "cutoff must be a positive number, got nan"),
        ({"cutoff": "1"}, "cutoff must be a positive number, got '1'"),
        ({"cutoff": 0.8, "switch_distance": 0.9}, "switch_distance .* below 0.8, got 0.9"),
        ({"tolerance": 1}, "tolerance .* below 0.5"),
        ({"nonbonded": "pme"}, "gas.pdb: .* pme needs a periodic box"),
        ({"cutoff": 0.9}, "cutoff does not apply to .* no-cutoff, the default"),
        ({"nonbonded": "cutoff-nonperiodic", "tolerance": 1e-4}, "tolerance does not apply"),
    ],
)
def test_bad_options(tmp_path, xml, options, message):
    with pytest.raises(ValueError, match=message):
        load(samples.write_ethanol(tmp_path / "gas.pdb"), forcefield=xml, **options)
