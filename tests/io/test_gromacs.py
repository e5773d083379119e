import codecs
import gzip

import numpy as np
import pytest
import sample_files as samples
import sample_topologies as topologies
import torch
from openmm import app
from sample_files import TRICLINIC, assert_like_openmm, edit

import torchff

WATER = """[ defaults ]
1 2
[ atomtypes ]
OW 8 16.0 0.0 A 0.315 0.65
HW 1 1.008 0.0 A 0 0
MW 0 0.0 0.0 D 0 0
[ moleculetype ]
SOL 2
[ atoms ]
1 OW 1 SOL OW 1 0
2 HW 1 SOL HW1 1 0.52
3 HW 1 SOL HW2 1 0.52
4 MW 1 SOL MW 1 -1.04
#ifndef FLEXIBLE
[ settles ]
1 1 0.09572 0.15139
#else
[ bonds ]
1 2 1 0.09572 502416
1 3 1 0.09572 502416
[ angles ]
2 1 3 1 104.52 628
#endif
[ virtual_sites3 ]
4 1 2 3 1 0.128 0.128
[ exclusions ]
1 2 3 4
2 1 3 4
3 1 2 4
[ molecules ]
SOL 4
"""


@pytest.fixture
def itp(gromacs):
    return gromacs.top.parent / "sample.ff" / "forcefield.itp"


def load(files, **options):
    options.setdefault("nonbonded", "cutoff-periodic")
    return torchff.load(files.top, files.gro, dtype=torch.float64, **options)


def energy(loaded):
    return loaded.model(loaded.coords, loaded.box).item()


def openmm_system(files, defines=None, **arguments):
    box = app.GromacsGroFile(str(files.gro)).getPeriodicBoxVectors()
    top = app.GromacsTopFile(str(files.top), box, defines=defines)
    return top.createSystem(app.CutoffPeriodic, **arguments)


@pytest.mark.parametrize(("rule", "has_nbfix"), [(2, False), (3, False), (1, False), (2, True)])
def test_combination_rules(gromacs, itp, rule, has_nbfix):
    edit(itp, "1 2 yes", f"1 {rule} yes")
    if rule == 1:
        for old in ("0.35 0.276", "0.25 0.125", "0.312 0.711"):
            sigma, epsilon = map(float, old.split())
            edit(itp, old, f"{4 * epsilon * sigma**6} {4 * epsilon * sigma**12}")
    if has_nbfix:
        edit(itp, "[ bondtypes ]", "[ nonbond_params ]\nOH HC 1 0.3 0.5\n[ bondtypes ]")
    loaded = load(gromacs)
    np.testing.assert_allclose(loaded.box, TRICLINIC)
    # OpenMM integrates a custom force's long-range correction to about this.
    assert_like_openmm(loaded, openmm_system(gromacs), 1e-6)


def test_defines_and_constraints(gromacs):
    loaded = load(gromacs, defines="LONG")
    assert_like_openmm(loaded, openmm_system(gromacs, {"LONG": "1"}))
    assert energy(load(gromacs, defines={"LONG": None})) == energy(loaded) != energy(load(gromacs))
    held = load(gromacs, constraints="h-bonds")
    assert_like_openmm(held, openmm_system(gromacs, constraints=app.HBonds))
    with pytest.warns(UserWarning, match="nothing uses the define LOGN"):
        load(gromacs, defines=["LOGN=1"])
    with pytest.raises(ValueError, match=r"line \d+: .* not read \[ position_restraints \]"):
        load(gromacs, defines=["POSRES"])


def test_where_includes_are_found(gromacs, itp, tmp_path, monkeypatch):
    want = energy(load(gromacs))
    for name in ("GMXLIB", "GMXDATA"):
        monkeypatch.delenv(name, raising=False)
    (folder := tmp_path / "share" / "top").mkdir(parents=True)
    moved = itp.parent.rename(folder / "sample.ff") / itp.name
    with pytest.raises(FileNotFoundError, match=r"forcefield\.itp \(included by .*top, line 1\)"):
        load(gromacs)
    banner = "*** Å ***\n".encode()
    moved.write_bytes(
        gzip.compress(codecs.BOM_UTF8 + banner + moved.read_bytes().replace(b"\n", b"\r\n"))
    )
    assert energy(load(gromacs, include_dirs=folder)) == want
    for name, value in (("GMXLIB", folder), ("GMXDATA", folder.parent)):
        with monkeypatch.context() as patch:
            patch.setenv(name, str(value))
            assert energy(load(gromacs)) == want


@pytest.mark.parametrize(
    ("old", "new"),
    [
        # The first entry with the fewest wildcards wins, wherever it stands.
        ("CT CT OH HO 9 0.0", "X X OH X 9 0.0 9.0 2\nCT CT OH HO 9 0.0"),
        ("CT CT OH HO 9 20.0 1.05 1", "CT CT OH HO 9 20.0 1.05 1\nHO OH CT CT 9 20.0 1.05 1"),
        ("CT HC 1 0.109", "CT HC 1 0.2 1.0\nHC CT 1 0.109"),
        ("X CT OH X 9", "CT OH 1"),
        ("[ angletypes ]", "[ANGLETYPES]"),
        ("#ifdef LONG", "#define A\n#ifdef B\n#undef A\n#endif\n#ifndef A"),
        ("HC 1 1.008 0.0", "HC HC 1 1 0"),
    ],
)
def test_spellings_that_mean_the_same_to_gromacs(gromacs, itp, old, new):
    want = energy(load(gromacs))
    edit(itp, old, new)
    assert energy(load(gromacs)) == pytest.approx(want, rel=1e-12)


def test_a_map_for_one_residue(gromacs, itp):
    values = " ".join(f"{np.sin(i):.3f}" for i in range(16))
    edit(gromacs.top, "#ifdef POSRES", "[ cmap ]\n2 1 5 8 9 1\n#ifdef POSRES")
    edit(itp, "[ bondtypes ]", f"[ cmaptypes ]\nHC CT CT OH HO 1 4 4\\\n{values}\n[ bondtypes ]")
    system = openmm_system(gromacs)
    other = "HC-* CT-ALA CT-* OH-* HO-* 1 4 4" + " 9" * 16
    edit(itp, "HC CT CT OH HO 1", f"{other}\nHC-* CT-EOH CT-EOH OH-* HO-* 1")
    assert_like_openmm(load(gromacs), system)


def test_only_listed_pairs_interact(gromacs):
    system = openmm_system(gromacs)
    force = samples.nonbonded_force(system)
    for start in range(0, samples.ATOMS, 9):
        force.addException(start, start + 8, 0, 1, 0, True)
    edit(gromacs.top, "\n1 9 1\n", "\n")
    assert_like_openmm(load(gromacs), system)


@pytest.mark.parametrize("rigid", [False, True])
def test_four_site_water(tmp_path, rigid):
    water = torchff.load(samples.write_water(tmp_path / "w.pdb"), forcefield="tip4pew.xml")
    pdb = samples.write_structure(tmp_path / "w.pdb", water.topology, water.coords.numpy())
    top = topologies.write(tmp_path / "w.top", WATER)
    options = {"nonbonded": "no-cutoff", "rigid_water": rigid, "dtype": torch.float64}
    loaded = torchff.load(top, pdb, **options)
    edit(top, "1 2\n", "1 2 no\n")
    assert_like_openmm(loaded, app.GromacsTopFile(str(top)).createSystem(rigidWater=rigid))
    assert (len(loaded.model.constraint_pairs), loaded.topology.getNumBonds()) == (12 * rigid, 8)


def test_a_gro_file_with_more_digits_and_frames(gromacs):
    want = energy(load(gromacs))
    text = topologies.write_gro(gromacs.gro, digits=6).read_text()
    gromacs.gro.write_text((text + text.replace("0.1", "0.2")).replace("ethanol", "") + "\n\n")
    assert energy(load(gromacs)) == pytest.approx(want)


def test_type_names(gromacs, tmp_path):
    model = load(gromacs).model
    names = {name for term in model.terms.values() for t in term.types.values() for name in t.names}
    assert not any("#" in name for name in names)
    assert names >= {
        *("Bond CT OH", "Urey-Bradley HC CT HC", "Angle CT OH HO", "Proper HC CT CT OH power=3"),
        *("Proper CT CT OH HO periodicity=1", "Improper CT HC CT OH periodicity=2"),
        *("Improper CT CT HC OH", "Atom OH", "Residue EOH H11"),
    }
    torchff.save_model(model, tmp_path / "model.safetensors")


@pytest.mark.parametrize(
    ("is_included", "old", "new", "message"),
    [
        (False, "[ angles ]", "[ angels ]", r"top: line \d+: \[ angels \] is not a directive"),
        (False, "[ system ]", "[ intermolecular_interactions ]", "not read .*intermolecular"),
        (False, "improper_C", "improper_N", "'improper_N' is neither a number nor a defined macro"),
        (False, "30.0 50.0", "30.0", "needs 2 parameters, got 1"),
        (False, "\n1 2 1\n", "\n0 2 1\n", "Ethanol has the atoms 1 to 9"),
        (False, "\n1 2 1\n", "\n1 2 3 0.1 1 1\n", r"function 3 of \[ bonds \]"),
        (False, "\n1 9 1\n", "\n1 9 1\n9 1 1\n", "pair that is repeated"),
        (False, "Ethanol 3\n[ atoms", "Ethanol 2\n[ atoms", "or not excluded"),
        (False, "]\nEthanol 3\n", "]\nEthanol 3\nEthanol 3\n", "defined twice"),
        (False, "molecules ]\nEthanol 3", "molecules ]\nEthanol 9999999999", "expected the 8999"),
        (False, "molecules ]\nEthanol", "molecules ]\nMethanol", "no .* defines Methanol"),
        (False, "#ifdef POSRES", "#if 0", "GROMACS has no #if"),
        (False, "#endif\n", "", "this has no #endif"),
        (False, "[ system ]", '#include "ethanol.top"', "defined twice|without end"),
        (True, "[ defaults ]", '#include "forcefield.itp"', "include each other without end"),
        (True, "180.0 ", "improper_C improper_C", "macros repeat each other"),
        (True, "1 2 yes", "2 2 yes", "only 12-6 Lennard-Jones"),
        (True, "1 2 yes", "1 2 no", r"\[ pairtypes \] has none for"),
        (True, "0.35 0.276", "-0.35 0.276", "itp: line 5: .* negative"),
        (True, "CT OH 1 0.141 267776.0\n", "", r"\[ bondtypes \] has none for CT OH"),
    ],
)
def test_refusals(gromacs, itp, is_included, old, new, message):
    edit(itp if is_included else gromacs.top, old, new)
    with pytest.raises(ValueError, match=message):
        load(gromacs)


def test_near_atoms_that_are_not_excluded(gromacs):
    head, _, rest = gromacs.top.read_text().partition("[ pairs ]")
    gromacs.top.write_text(head.replace("Ethanol 3", "Ethanol 1") + rest[rest.index("[ angles") :])
    with pytest.raises(ValueError, match=r"atom 0 .* within three bonds but not excluded"):
        load(gromacs)
