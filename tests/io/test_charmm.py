import sys

import numpy as np
import pytest
import sample_files as samples
import sample_topologies as topologies
import torch
from openmm import app
from sample_files import TRICLINIC, assert_like_openmm, edit

import torchff


def load(files, coordinates=None, **options):
    forcefield = options.pop("forcefield", [files.rtf, files.prm])
    paths = files.psf, coordinates or files.crd
    return torchff.load(*paths, forcefield=forcefield, dtype=torch.float64, **options)


def energy(loaded):
    return loaded.model(loaded.coords, loaded.box).item()


def openmm_system(files, *others, box=None, **arguments):
    psf = app.CharmmPsfFile(str(files.psf), unitCellDimensions=box)
    parameters = app.CharmmParameterSet(*map(str, (files.rtf, files.prm, *others)))
    return psf.createSystem(parameters, flexibleConstraints=False, **arguments)


@pytest.mark.parametrize("numbered_types", [False, True])
def test_without_a_box(charmm, numbered_types):
    topologies.write_psf(charmm.psf, numbered_types)
    limit = sys.getrecursionlimit()
    loaded = load(charmm)
    assert loaded.box is None
    np.testing.assert_allclose(loaded.coords, samples.ethanol_coords(), atol=1e-12)
    assert_like_openmm(loaded, openmm_system(charmm))
    assert list(loaded.model.terms)[:3] == ["bond", "urey_bradley", "angle"]
    assert sys.getrecursionlimit() == limit


def test_nbfix_and_constraints_in_a_given_box(charmm):
    # The stream file comes before its types, and among the paths.
    loaded = torchff.load(
        *(charmm.str, charmm.crd, charmm.prm, charmm.psf),
        forcefield=charmm.rtf,
        box=2.1,
        nonbonded="cutoff-periodic",
        switch_distance=0.8,
        constraints="h-bonds",
        dtype=torch.float64,
    )
    system = openmm_system(
        charmm,
        charmm.str,
        box=[2.1] * 3,
        nonbondedMethod=app.CutoffPeriodic,
        switchDistance=0.8,
        constraints=app.HBonds,
    )
    assert_like_openmm(loaded, system)
    assert len(loaded.model.constraint_pairs) == system.getNumConstraints() == 18


def test_other_coordinates_bring_their_box(charmm, pdb, tmp_path):
    dcd = samples.write_trajectory(tmp_path / "a.dcd", [samples.ethanol_coords()], [TRICLINIC])
    for path in (pdb, dcd):
        _, coords, box, _ = load(charmm, path)
        np.testing.assert_allclose(coords, samples.ethanol_coords(), atol=1e-6)
        np.testing.assert_allclose(box, TRICLINIC, atol=1e-3)


def test_a_restart_keeps_its_symmetric_cell(charmm):
    shape = np.array([[2.5, -0.3, 0.2], [-0.3, 2.4, 0.1], [0.2, 0.1, 2.6]])
    loaded = load(charmm, topologies.write_restart(charmm.res, shape))
    np.testing.assert_allclose(loaded.coords, samples.ethanol_coords(), atol=1e-12)
    np.testing.assert_allclose(loaded.box, shape)
    assert energy(loaded) == pytest.approx(energy(load(charmm, box=shape)))


def test_numbers_that_run_into_each_other(charmm):
    far = samples.ethanol_coords() - 11
    np.testing.assert_allclose(load(charmm, topologies.write_crd(charmm.crd, far)).coords, far)


def test_shared_suffixes_go_by_content(charmm, prmtop, inpcrd, tmp_path):
    want = energy(load(charmm))
    named = [charmm.rtf.rename(tmp_path / "all.top"), charmm.prm.rename(tmp_path / "top.inp")]
    assert energy(load(charmm, forcefield=named)) == want
    edit(inpcrd, "ethanol", "* a title like CHARMM's")
    amber = torchff.load(prmtop.rename(tmp_path / "a.top"), inpcrd.rename(tmp_path / "a.crd"))
    assert amber.box is not None


def test_files_joined_into_one(charmm):
    want = energy(load(charmm))
    topologies.write(charmm.prm, topologies.RTF + topologies.PRM)
    assert energy(load(charmm, forcefield=charmm.prm)) == want
    edit(charmm.prm, "END\n", "")
    with pytest.raises(ValueError, match="the topology above it has no END"):
        load(charmm, forcefield=charmm.prm)


def test_blank_lines_and_names_that_openmm_misreads(charmm):
    want = energy(load(charmm))
    edit(charmm.psf, " C1 ", " D1 ", -1)
    edit(charmm.psf, "\n\n", "\n", -1)
    edit(charmm.prm, "BONDS", "*----\nBOND")
    edit(charmm.prm, "! a comment", "a comment")
    edit(charmm.crd, " ", "\N{NO-BREAK SPACE}", -1)
    loaded = load(charmm)
    assert (energy(loaded), next(loaded.topology.atoms()).name) == (want, "D1")


def test_a_lone_pair(charmm):
    edit(charmm.rtf, "AUTO", "MASS 5 LP 0.0 X\nAUTO")
    edit(charmm.prm, "HC 0.0", "LP 0.0 0.0 0.0\nHC 0.0")
    edit(charmm.psf, "27 !NATOM", "28 !NATOM")
    edit(charmm.psf, "\n\n      24 !NBOND", "\n28 ETOH 3 EOH LP1 LP -0.1 0.0 -1\n\n      24 !NBOND")
    edit(charmm.crd, "   27\n", "   28\n")
    with charmm.crd.open("a") as stream:
        stream.write("   28    3 EOH  LP1    0.00000   0.00000   0.00000 ETOH 3      0.00000\n")
    with pytest.raises(ValueError, match=r"atom 27 .* has no mass"):
        load(charmm)
    section = "1 4 !NUMLP NUMLPH\n3 1 F 0.35 110.0 91.0\n28 26 23 27\n\n"
    edit(charmm.psf, "       3 !NCRTERM", f"{section}       3 !NCRTERM")
    loaded = load(charmm)
    assert_like_openmm(loaded, openmm_system(charmm))
    assert list(loaded.topology.atoms())[27].element is None


def test_type_names(charmm, tmp_path):
    model = load(charmm).model
    names = {name for term in model.terms.values() for t in term.types.values() for name in t.names}
    assert not any("#" in name for name in names)
    assert names >= {
        *("Bond CT OH", "Urey-Bradley CT CT HC", "Urey-Bradley HC CT HC", "Angle CT OH HO"),
        *("Proper CT CT OH HO periodicity=2", "Improper CT CT HC OH", "Atom HO", "Residue EOH O"),
    }
    bond = model.terms["bond"]
    rows = bond.types["k"].index == bond.types["k"].names.index("Bond CT OH")
    assert bond.b0[rows].tolist() == pytest.approx([0.142] * 3)
    torchff.save_model(model, tmp_path / "model.safetensors")


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        ("prm", "9.0 0 30.0", "9.0 2 30.0", "prm: line 20: .* improper with a multiplicity"),
        ("prm", "0.14 3", "0.14 0", "prm: line 16: .* dihedral of multiplicity 0"),
        ("prm", "-0.035", "0.035", "positive well depth"),
        ("prm", "cdiel", "geom", "combination rule GEOM"),
        ("prm", "BONDS\n", "", "line 3 is in no section"),
        ("prm", "5.4 1.802", "5.4", "line 9: an entry of ANGLES must have 2 or 4 numbers"),
        ("prm", "-0.056", "-0,056", "an entry of NONBONDED must have"),
        ("prm", "HC 0.0 -0.035 1.34\n", "", "type HC has no NONBONDED entry"),
        ("prm", "CT OH 428.0 1.42\n", "", "psf with .*Missing bond type"),
        ("rtf", "MASS 4 HO 1.008 H\n", "", "no MASS record defines the atom type HO"),
        ("str", "set app append", "stream other.str", "line 3 reads another file"),
        ("str", "set app append", "if @a eq 1 goto skip", "conditions and jumps"),
        ("str", "NBFIX\nOH CT -0.2 3.5", "DIHE\nHO OH CT CT 1 1 0", "again with fewer terms"),
        ("psf", "PSF CMAP", "PSF DRUDE", "does not support Drude"),
        ("psf", "27 !NATOM", "26 !NATOM", "contradicts its header: the section !NATOM"),
        ("psf", "bonds\n       1", "bonds\n       0", "!NBOND must hold atoms 1 to 27, got 0"),
        ("psf", " O    OH", " OM   OH", r"would drop the bond from atom 4 .* \(OM in"),
        ("psf", "0 !NNB\n\n" + "       0" * 27, "1 !NNB\n12\n" + " 1" * 27, "excludes atom 11"),
        ("crd", "   1.17000", "9999.00000".rjust(11), "C1 has no position"),
        ("crd", " C2  ", " H2  ", r"crd: atom 4 \(H2 in EOH 1\) is C2 in .*psf"),
    ],
)
def test_refusals(charmm, kind, old, new, message):
    edit(getattr(charmm, kind), old, new)
    with pytest.raises(ValueError, match=message):
        load(charmm, forcefield=[charmm.rtf, charmm.prm, charmm.str])


def test_an_unsupported_entry_that_is_not_used(charmm):
    want = energy(load(charmm))
    edit(charmm.prm, "IMPROPER", "IMPROPER\nHO HO HO HO 1.0 2 0.0")
    assert energy(load(charmm)) == want


def test_a_numbered_type_with_two_meanings(charmm, tmp_path):
    topologies.write_psf(charmm.psf, numbered_types=True)
    other = topologies.write(tmp_path / "other.rtf", "MASS 2 HT 1.008 H\nEND\n")
    with pytest.raises(ValueError, match="atom type 2 may be HC or HT"):
        load(charmm, forcefield=[charmm.rtf, other, charmm.prm])


def test_files_that_do_not_belong_together(charmm, xml, inpcrd, tmp_path):
    water = samples.write_water(tmp_path / "water.pdb")
    for options, message in [
        ({"forcefield": ()}, "psf needs CHARMM's parameter files"),
        ({"forcefield": xml}, "ethanol.xml: a psf takes CHARMM's own"),
        ({"coordinates": inpcrd}, "expected a psf with one CHARMM crd"),
        ({"coordinates": water}, r"water\.pdb: expected the 27 atoms of .*psf, got 12"),
        ({"nonbonded": "pme"}, "needs a periodic box"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(charmm, **options)
