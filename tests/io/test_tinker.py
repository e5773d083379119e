"""Tinker's files, and AMOEBA's options."""

import gzip

import numpy as np
import openmm as mm
import pytest
import sample_files as samples
import torch
from openmm import app
from sample_tinker import CELL, HEADER, parameters, structure

import torchff
from torchff.io import loader, read_frames
from torchff.io.options import Options

PARAMETERS = parameters()
KEY = "parameters made-up\n"
PERIODIC = KEY + "ewald\na-axis 19\n"
WATER = [12, 13, 14]
# OpenMM takes seconds to set up each of these forces, so here are the energies that 8.6.1 gave.
# tests/matching compares their gradients with those of OpenMM's formulas.
PROJECTED = {
    "AmoebaInPlaneAngleForce": ("in_plane_angle", 7.943482832562602),
    "AmoebaOutOfPlaneBendForce": ("out_of_plane_bend", 4.458298825658178),
}


@pytest.fixture
def write(tmp_path):
    """Writes the files, and returns the paths that `load` needs."""

    def paths(xyz=None, prm=PARAMETERS, key=None):
        (tmp_path / "sample.xyz").write_text(xyz or structure())
        (tmp_path / "made-up.prm").write_text(prm)
        (tmp_path / "sample.key").unlink(missing_ok=True)
        if key is not None:
            (tmp_path / "sample.key").write_text(key)
        return [tmp_path / "sample.xyz", *[tmp_path / "made-up.prm"] * (key is None)]

    return paths


def load(paths, **options):
    return torchff.load(*paths, dtype=torch.float64, **options)


def system_of(paths, forcefield=(), **given):
    options = Options(**given)
    return loader._create_system(loader.open_source(paths, forcefield, options), options)


def force_of(system, kind):
    force = next(f for f in system.getForces() if isinstance(f, kind))
    force.owner = system  # not a clone, which would forget that the dispersion correction is off
    return force


def term_energies(system, coords):
    """By torchff, since OpenMM takes ten seconds to set up the valence terms' formulas."""
    terms = torchff.from_openmm(system, dtype=torch.float64).energy_terms(torch.tensor(coords))
    return {name: energy.item() for name, energy in terms.items()}


def energies(paths, **options):
    coords = loader.open_source(paths, (), Options()).frame.coords
    return term_energies(system_of(paths, **options), coords)


def openmm_reader(paths):
    """Its own topology loses the atoms of a residue that it knows only in part."""
    reader = app.TinkerFiles(str(paths[0]), str(paths[1]))
    reader.topology = loader.open_source(paths, (), Options()).topology
    reader.topology.setPeriodicBoxVectors(reader.boxVectors)
    return reader


def without(keyword, text=PARAMETERS):
    """Its first line of that kind."""
    return text.replace(f"\n{keyword} ", f"\n#{keyword} ", 1)


def test_every_force_is_that_of_openmms_reader(write):
    paths = write()
    theirs = openmm_reader(paths)
    expected = term_energies(theirs.createSystem(), theirs.getPositions(True)._value)
    assert len(expected) == 13
    assert all(expected.values())
    assert energies(paths) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("cell", [None, CELL])
def test_the_model_is_openmms(write, cell):
    paths = write(structure(cell))
    options = {"polarization_tolerance": 1e-9} | ({"tolerance": 1e-5} if cell else {})
    model, coords, box, _ = load(paths, **options)
    theirs = openmm_reader(paths)
    periodic = (
        {"nonbondedMethod": app.PME, "nonbondedCutoff": 0.7, "vdwCutoff": 0.9} if cell else {}
    )
    system = theirs.createSystem(
        mutualInducedTargetEpsilon=1e-8, ewaldErrorTolerance=1e-5, **periodic
    )
    if cell:
        assert box.numpy() == pytest.approx(np.array(theirs.boxVectors._value), abs=1e-12)
        # In a box, only the forces that depend on it.
        for index in reversed(range(system.getNumForces())):
            if not system.getForce(index).usesPeriodicBoundaryConditions():
                system.removeForce(index)
        model = torchff.Model({name: model.terms[name] for name in ("vdw", "multipoles")})
    else:
        for index in reversed(range(system.getNumForces())):
            if system.getForce(index).getName() in PROJECTED:
                system.removeForce(index)
        for name, recorded in PROJECTED.values():
            assert model.terms.pop(name)(coords).item() == pytest.approx(recorded, rel=1e-10)
    context = mm.Context(system, mm.VerletIntegrator(1), mm.Platform.getPlatform("Reference"))
    context.setPositions(coords.numpy())
    state = context.getState(energy=True, forces=True)
    energy, forces = model.energy_and_forces(coords, box)
    expected, expected_forces = state.getPotentialEnergy(), state.getForces(asNumpy=True)
    assert energy.item() == pytest.approx(expected._value, abs=0.02 if cell else 1e-6)
    assert forces.detach().numpy() == pytest.approx(
        expected_forces._value, abs=0.5 if cell else 1e-4
    )


def test_atoms_may_be_wrapped_one_by_one(write):
    model, coords, box, _ = load(write(structure(CELL)), polarization="direct")
    assert {"in_plane_angle", "out_of_plane_bend", "pi_torsion"} <= set(model.terms)
    steps = torch.randint(-2, 3, coords.shape, generator=torch.Generator().manual_seed(1))
    wrapped = model(coords + steps.double() @ box, box)
    assert wrapped.item() == pytest.approx(model(coords, box).item(), abs=1e-7)


def test_a_mirror_image_and_another_order_of_atoms_have_the_same_energies(write):
    expected = energies(write())
    assert energies(write(structure(scale=-1))) == pytest.approx(expected, rel=1e-9)
    mixed = structure(order=[13, 15, 11, 10, 9, 12, 8, 7, 6, 5, 14, 4, 3, 2, 1])
    assert energies(write(mixed)) == pytest.approx(expected, rel=1e-9)


def test_names_and_residues(write):
    topology = loader.open_source(write(), (), Options()).topology
    assert [each.name for each in topology.residues()] == ["UNK", "HOH", "AR"]
    assert [each.name for each in topology.atoms()][-4:] == ["O", "H1", "H2", "Ar"]
    assert [each.element.symbol for each in topology.atoms()][5:8] == ["C", "H", "F"]


def test_water_and_an_ion_need_no_other_kind_of_term(write):
    found = energies(write(structure(order=WATER)))
    assert {name for name, energy in found.items() if energy} == {
        *("bond", "angle", "urey_bradley")
    }
    assert not any(energies(write(structure(order=[15]))).values())


def test_constraints_replace_bonds(write):
    system = system_of(write(), constraints="h-bonds", rigid_water=True)
    rows = map(system.getConstraintParameters, range(system.getNumConstraints()))
    lengths = {(a, b): length._value for a, b, length in rows}
    assert lengths.keys() == {(0, 2), (3, 4), (5, 6), (8, 10), (11, 12), (11, 13), (12, 13)}
    assert lengths[12, 13] == pytest.approx(2 * lengths[11, 12] * np.sin(np.radians(53)))
    assert force_of(system, mm.CustomBondForce).getNumBonds() == 6
    assert not any(energies(write(structure(order=WATER)), rigid_water=True).values())
    assert system_of(write(), constraints="all-bonds").getNumConstraints() == 12


def test_later_files_replace_entries_and_keep_settings(write, tmp_path):
    expected = energies(write())
    extra = "PITORS 34 31 13.6 !! twice as stiff, as in O'Neil's fit\n"
    expected["pi_torsion"] *= 2
    (tmp_path / "extra.prm").write_text(extra)
    assert energies([*write(), tmp_path / "extra.prm"]) == pytest.approx(expected)
    assert energies(write(key=KEY + "verbose\n" + extra)) == pytest.approx(expected)
    charged = "multipole 23 1.0\n0.0 0.0 0.0\n0.0\n0.0 0.0\n0.0 0.0 0.0\n"
    force = force_of(system_of(write(key=KEY + charged)), mm.AmoebaMultipoleForce)
    assert force.getMultipoleParameters(14)[0]._value == 1


def test_torsions_with_wildcards_and_other_periodicities(write):
    others = "".join(line for line in PARAMETERS.splitlines(True) if line[:8] != "torsion ")
    wild = "torsion 0 31 34 0\ntorsion 0 34 36 0 2.0 0.0 6\ntorsion 0 36 39 0\n"
    system = system_of(write(prm=others + wild + "torsion 38 36 34 0 4.0 0.0 5\n"))
    force = force_of(system, mm.PeriodicTorsionForce)
    rows = map(force.getTorsionParameters, range(force.getNumTorsions()))
    found = sorted((last, fold, k._value) for *_, last, fold, _, k in rows)
    assert found == sorted([(6, 6, 4.184), (7, 5, 8.368), (8, 6, 4.184)] * 2)


def test_a_file_from_before_anglep(write):
    expected = energies(write())
    assert energies(write(prm=PARAMETERS.replace("anglep", "angle "))) == pytest.approx(expected)


def test_a_ligands_angles_do_not_depend_on_the_force_field_that_it_adds_to(write):
    ligand = PARAMETERS.removeprefix(HEADER).replace("anglep", "angle ")
    for prm in (HEADER, HEADER + "anglep 1 2 3 50.0 120.0"):
        system = system_of(write(prm=prm, key=KEY + ligand))
        assert force_of(system, mm.CustomAngleForce).getNumAngles() == 16


def test_radii_may_be_sigmas_and_go_by_type(write):
    def sizes(extra):
        force = force_of(
            system_of(write(structure(order=[15]), key=KEY + extra)), mm.AmoebaVdwForce
        )
        return force.getParticleTypeParameters(0)[0]._value

    assert sizes("radiustype sigma") == pytest.approx(2 ** (1 / 6) * sizes(""))
    assert sizes("vdwindex type\nradiussize radius\nvdw 23 1.5 0.1") == pytest.approx(0.15)


def test_a_key_file_sets_the_box_and_the_methods(write):
    key = PERIODIC + "C-AXIS 21\nbeta 80\nvdw-cutoff 8.5\npolar-eps 1.0D-3\nthermostat bussi\n"
    system = system_of(write(key=key))
    multipoles, vdw = (force_of(system, k) for k in (mm.AmoebaMultipoleForce, mm.AmoebaVdwForce))
    box = np.array([each._value for each in system.getDefaultPeriodicBoxVectors()])
    assert np.linalg.norm(box, axis=1) == pytest.approx([1.9, 1.9, 2.1])
    assert box[2, 0] == pytest.approx(2.1 * np.cos(np.radians(80)))
    # Tinker prints 0.5446 per Å for this cutoff.
    alpha, *mesh = multipoles.getPMEParameters()
    assert (alpha, mesh) == (pytest.approx(5.446, abs=5e-4), [24, 24, 30])
    assert multipoles.getMutualInducedTargetEpsilon() == 1e-3
    assert vdw.getCutoffDistance()._value == pytest.approx(0.85)
    assert not vdw.getUseDispersionCorrection()

    key += "cutoff 8\npolarization direct\nvdw-correction\newald-alpha 0.4\npme-grid 21"
    system = system_of(write(structure(CELL), key=key), vdw_cutoff=0.6)
    multipoles, vdw = (force_of(system, k) for k in (mm.AmoebaMultipoleForce, mm.AmoebaVdwForce))
    assert system.getDefaultPeriodicBoxVectors()[1][1]._value == pytest.approx(2.0)
    alpha, *mesh = multipoles.getPMEParameters()
    assert (alpha, mesh) == (pytest.approx(4.0), [24, 24, 24])
    assert multipoles.getPolarizationType() == multipoles.Direct
    assert multipoles.getCutoffDistance()._value == pytest.approx(0.8)
    assert vdw.getCutoffDistance()._value == pytest.approx(0.6)
    assert vdw.getUseDispersionCorrection()


def test_the_limits_of_the_mesh(write):
    key = PERIODIC + "pme-grid "
    system = system_of(write(structure(CELL), key=key + "0.5 3 17"))
    assert force_of(system, mm.AmoebaMultipoleForce).getPMEParameters()[1:] == [16, 16, 18]
    with pytest.raises(ValueError, match="at most 4096 points along an axis, got 1e"):
        system_of(write(structure(CELL), key=key + "1e15"))


def test_a_key_file_may_keep_a_citation_and_the_keywords_of_a_fit(write):
    key = KEY + "RESP-WEIGHT 1\nDoe, J.; Roe, R.; A study\nof some small molecules.\n"
    assert system_of(write(key=key)).getNumParticles() == 15
    for line in ("solvate GK as in there", "vdwterm none for this test", "ligand 1 2 3"):
        with pytest.raises(ValueError, match="does not support the keyword"):
            load(write(key=key + line))


@pytest.mark.parametrize("where", ["prm", "key"])
def test_a_remark_may_follow_a_choice(write, where):
    text = {"prm": PARAMETERS, "key": KEY}[where] + "polarization direct for speed\n"
    force = force_of(system_of(write(**{where: text})), mm.AmoebaMultipoleForce)
    assert force.getPolarizationType() == force.Direct
    system = system_of(write(prm=PARAMETERS + "Polarization is by Thole"))
    assert force_of(system, mm.AmoebaMultipoleForce).getPolarizationType() == force.Mutual


def test_an_archive(write, tmp_path):
    path = tmp_path / "run.arc_2.gz"
    larger = (20.0, *CELL[1:])
    text = structure(CELL) + structure(larger, scale=2)
    path.write_bytes(gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig")))
    first, second = read_frames(path, 15)
    assert second.coords == pytest.approx(2 * first.coords)
    assert (first.box[0, 0], second.box[0, 0]) == pytest.approx((1.9, 2.0))
    source = loader.open_source([path, write()[1]], (), Options())
    assert source.frame.coords == pytest.approx(first.coords)
    with pytest.raises(ValueError, match="the system's 14 atoms, got 15 in frame 0"):
        next(read_frames(path, 14))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"xyz": "2\nplain\nH 0 0 0\nH 0 0 0.7\n"}, "line 2 .* an ordinary XYZ file lacks"),
        ({"xyz": structure().rsplit("\n", 2)[0]}, "announces 15 atoms, but 14 follow"),
        ({"xyz": structure().replace("15", "14", 1)}, "line 16 holds an atom beyond the 14"),
        ({"xyz": structure(order=WATER)[:-7]}, "line 4 does not list that bond"),
        ({"xyz": structure(order=WATER)[:-1] + " 9"}, "line 4: there is no other atom 9"),
        ({"xyz": structure().replace("0.050000", "NaN")}, "line 2 must hold an atom's number"),
        ({"xyz": structure((9, 9, 9, 10, 10, 90))}, "the box must have a volume"),
        ({"xyz": "1\n1 Ar 0 0 0 24"}, r"no atom entry defines the type 24 of atom 0 \(Ar\)"),
        *(
            ({"prm": without(name)}, f"there is no {name.removesuffix('p')} entry for the")
            for name in ("bond", "angle", "anglep", "opbend", "torsion", "vdw", "multipole")
        ),
        ({"prm": without("polarize")}, "there is no polarize entry for the type 1"),
        ({"prm": without("mpole-14-scale")}, r"must be 0.4 for torchff, got 1.0 \(by Tinker's"),
        ({"prm": without("opbendtype")}, "opbendtype must be ALLINGER"),
        ({"prm": PARAMETERS.partition("\nmultipole")[0]}, "reads AMOEBA, but got no multipoles"),
        ({"prm": PARAMETERS + "multipole 23 0.0\n0.0 0.0 0.0"}, "ends within this multipole"),
        ({"prm": PARAMETERS + "polpair 21 23 0.2"}, "not support polpair, .*made-up.prm: line"),
        ({"prm": PARAMETERS + "polarize 21 0.9 0.39 0.7 22"}, "unlike AMOEBA"),
        ({"prm": PARAMETERS + "bond 31 32 500,5 1,2"}, "numbers such as -1.5, unlike 500,5"),
        ({"prm": PARAMETERS + "vdwterm none"}, "does not support the keyword vdwterm"),
        ({"prm": PARAMETERS + "nonbondterm none"}, "does not support the keyword nonbondterm"),
        ({"prm": PARAMETERS + "solvateterm only"}, "does not support the keyword solvateterm"),
        ({"prm": PARAMETERS + "polarize 21 -0.9 0.39"}, "line .* that are not negative"),
        ({"key": KEY + "SOLVATE GK"}, "key: line 2: torchff does not support the keyword SOLVATE"),
        ({"key": KEY + "dielectric 2"}, "dielectric must be 1.0 for torchff, got 2.0"),
        ({"key": KEY + "polarize -3 1.0 0.39"}, "polarize for single atoms"),
        ({"key": KEY + "polarization opt4"}, "polarization must be MUTUAL or DIRECT, got OPT4"),
        ({"key": KEY + "a-axis 19"}, "lacks the keyword ewald"),
        ({"key": KEY + "ewald"}, "pme needs a periodic box"),
        ({"key": KEY + "cutoff 9"}, "cutoff needs a box and ewald"),
        ({"key": PERIODIC + "vdw-taper 0.8"}, "vdw-taper must be 0.9"),
        ({"key": "parameters none"}, "needs parameters with atom types"),
    ],
)
def test_refusals(write, files, message):
    with pytest.raises(ValueError, match=message):
        load(write(**files))


def test_what_the_system_does_not_use_is_not_refused(write):
    paths = write(structure(order=WATER), without("mpole-14-scale") + "polpair 21 23 0.2")
    assert energies(paths) == energies(write(structure(order=WATER)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nonbonded": "ewald"}, "nonbonded must be pme or no-cutoff for AMOEBA"),
        ({"implicit_solvent": "obc2"}, "implicit_solvent does not apply to AMOEBA"),
        ({"vdw_cutoff": 1.0}, "vdw_cutoff does not apply to the nonbonded method no-cutoff"),
        ({"polarization": "direct", "polarization_tolerance": 0.1}, "not apply to direct"),
        ({"polarization": "opt"}, "polarization must be one of mutual, direct, extrapolated"),
        ({"forcefield": "amoeba2018.xml"}, "takes only Tinker's .prm and .key files"),
    ],
)
def test_options_that_do_not_apply(write, options, message):
    with pytest.raises(ValueError, match=message):
        load(write(), **options)


def test_amoeba_from_xml(tmp_path, pdb, xml):
    water = [samples.write_water(tmp_path / "water.pdb")]
    system = system_of(water, ["iamoeba.xml"], box=2.0)
    multipoles, vdw = (force_of(system, k) for k in (mm.AmoebaMultipoleForce, mm.AmoebaVdwForce))
    assert multipoles.getPolarizationType() == multipoles.Direct
    assert (multipoles.getCutoffDistance()._value, vdw.getCutoffDistance()._value) == (0.7, 0.9)
    assert system.getNumConstraints() == 0
    system = system_of(water, ["iamoeba.xml"], polarization="mutual", polarization_tolerance=0.01)
    assert force_of(system, mm.AmoebaMultipoleForce).getMutualInducedTargetEpsilon() == 0.01

    with pytest.raises(ValueError, match="polarization applies only to AMOEBA"):
        torchff.load(pdb, forcefield=xml, polarization="direct")
    changed = (samples.PACKAGED / "iamoeba.xml").read_text().replace('14Scale="0.4"', '14Scale="1"')
    (tmp_path / "changed.xml").write_text(changed)
    with pytest.raises(ValueError, match=r"mpole14Scale: expected 0\.4"):
        torchff.load(*water, forcefield=tmp_path / "changed.xml")
