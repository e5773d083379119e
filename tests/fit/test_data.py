"""Reading extended XYZ files, which ASE writes, into torchff's units and order of atoms."""

import gzip
import re

import numpy as np
import pytest

pytest.importorskip("openmm")
pytest.importorskip("ase")
import ase.io
from ase import units
from ase.calculators.singlepoint import SinglePointCalculator
from fit import molecules

from torchff import fit
from torchff.fit.data import matching
from torchff.fit.data.graphs import Graph, pair_atoms

KJ = units.kJ / units.mol
UNITS = {"energy_unit": "eV", "length_unit": "angstrom"}
WATER = """3
Properties=species:S:1:pos:R:3:forces:R:3 energy=-1.5 pbc="F F F"
H  0.96000000  0.00000000  0.00000000  0.10000000  0.20000000  0.30000000
O  0.00000000  0.00000000  0.00000000  0.40000000  0.50000000  0.60000000
H -0.24000000  0.93000000  0.00000000  0.70000000  0.80000000  0.90000000
"""


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    folder = tmp_path_factory.mktemp("molecules")
    parameters = fit.Parameters([molecules.write_forcefield(folder)], [fit.Trained("bond.k")])
    found = {
        name: parameters.add(molecules.write_pdb(folder, name))
        for name in ("water", "ethanol", "butane")
    }
    cell = molecules.write_pdb(folder, "water", "methanol", "water", name="cell", box=1.2)
    found["cell"] = parameters.add(cell, cutoff=0.5)
    found["twin"] = parameters.add(molecules.write_pdb(folder, "water", name="twin"))
    return found


@pytest.fixture
def read(tmp_path, known):
    def read(content, molecule="water", **options):
        path = tmp_path / "data.xyz"
        if isinstance(content, list):
            ase.io.write(path, content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        chosen = [known[each] for each in molecule.split()]
        return fit.read_data(path, chosen, **{**UNITS, **options})._samples

    return read


def atoms_of(molecule, seed=0):
    coords = molecules.shaken(molecule.coords, 1, 0.002, seed)[0].numpy()
    atoms = ase.Atoms(molecule.atomic_numbers, coords * 10)
    if molecule.box is not None:
        atoms.cell, atoms.pbc = molecule.box.numpy() * 10, True
    return atoms


def assert_close(got, expected, atol=1e-7):
    np.testing.assert_allclose(got, expected, rtol=1e-6, atol=atol)


def test_labels_from_ases_calculator_are_converted(read, known):
    atoms, generator = atoms_of(known["cell"]), np.random.default_rng(0)
    forces, stress, dipole = (generator.normal(size=each) for each in [(12, 3), 6, 3])
    atoms.calc = SinglePointCalculator(
        atoms, energy=-2.5, free_energy=-2.6, forces=forces, stress=stress, dipole=dipole
    )
    (sample,) = read([atoms], "cell")
    assert_close(sample.coords, atoms.positions / 10)
    assert_close(sample.box, np.eye(3) * 1.2)
    assert_close(sample.labels["energy"], -2.5 / KJ)
    assert_close(sample.labels["forces"], forces / KJ * units.nm, 1e-4)
    assert_close(sample.labels["stress"], atoms.get_stress(voigt=False) / KJ * units.nm**3)
    assert_close(sample.labels["dipole"], dipole / units.nm)


@pytest.mark.parametrize(
    ("options", "label", "factor"),
    [
        ({"energy_unit": "Hartree"}, "energy", units.Hartree / KJ),
        ({"energy_unit": "Ry"}, "energy", units.Rydberg / KJ),
        ({"energy_unit": "kcal/mol"}, "forces", units.kcal / units.kJ * units.nm),
        ({"force_unit": "Eh/Bohr"}, "forces", units.Hartree / units.Bohr / KJ * units.nm),
        ({"force_unit": "meV / Å"}, "forces", 1e-3 / KJ * units.nm),
        ({"stress_unit": "GPa"}, "stress", units.GPa / KJ * units.nm**3),
        ({"stress_unit": "eV/Å³"}, "stress", units.nm**3 / KJ),
        ({"dipole_unit": "Debye"}, "dipole", units.Debye / units.nm),
        ({"dipole_unit": "e*bohr"}, "dipole", units.Bohr / units.nm),
    ],
)
def test_units(read, known, options, label, factor):
    atoms = atoms_of(known["cell"])
    atoms.info.update(REF_energy=1.0, REF_stress=np.ones(6), dipole_moment=np.ones(3))
    atoms.arrays["force"] = np.ones((12, 3))
    assert_close(read([atoms], "cell", **options)[0].labels[label], factor)


def test_a_virial_a_gradient_and_voigts_form(read, known, tmp_path):
    atoms = atoms_of(known["cell"])
    stress = np.array([[1.0, 6, 5], [6, 2, 4], [5, 4, 3]])
    atoms.info["virial"] = -stress * atoms.get_volume()
    atoms.arrays["gradient"] = np.ones((12, 3))
    labels = read([atoms], "cell", stress_unit="GPa")[0].labels
    assert_close(labels["stress"], stress / KJ * 1000)
    assert_close(labels["forces"], -10 / KJ)
    both = (tmp_path / "data.xyz").read_text().replace("virial=", 'stress="1 2 3 4 5 6" virial=')
    assert_close(read(both, "cell")[0].labels["stress"], stress / KJ * 1000)


def test_keys_are_never_guessed(read):
    text = WATER.replace("energy=-1.5", "energy=-1.5 REF_energy=-2")
    with pytest.raises(ValueError, match=r"frame 1 .*'energy' or 'REF_energy'.*energy_key"):
        read(WATER + text)
    assert_close(read(text, energy_key="REF_energy")[0].labels["energy"], -2 / KJ)
    assert "energy" not in read(WATER.replace("energy", "kinetic_energy"))[0].labels
    with pytest.raises(ValueError, match=r"energy_key is 'E'.*its keys are: energy, forces"):
        read(WATER, energy_key="E")
    plain = re.sub("Prop.*", "  -76.25", WATER)
    assert "energy" not in read(plain)[0].labels
    assert_close(read(plain, energy_key="comment")[0].labels["energy"], -76.25 / KJ)


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress((2 * WATER).encode()),
        (2 * WATER).replace("\n", "\r\n").encode("utf-8-sig"),
        (2 * WATER).encode("utf-16"),
        2 * WATER.encode("utf-8-sig"),
        f"\n{WATER}\n \n{WATER}\n\n",
        (2 * WATER).rstrip(),
        2 * WATER.replace("-1.5", "-0.15D+01").replace("Properties", "properties"),
        2 * WATER.replace("  ", "\t").replace("energy=", "Energy = "),
    ],
    ids=["gzip", "windows", "utf-16", "joined", "blank lines", "no end", "fortran", "tabs"],
)
def test_files_as_people_save_them(read, content):
    _, sample = read(content)
    assert_close(sample.labels["energy"], -1.5 / KJ)
    assert_close(sample.labels["forces"][0], np.array([4, 5, 6]) / KJ)
    assert_close(sample.labels["forces"].sum(), 45 / KJ)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (WATER[: WATER.rindex("H")], "ends after 2 of its 3 atoms"),
        (WATER[:-20], "expected 7 columns in line 10, got 6"),
        (WATER[:-8], "seems to end within the number '0.9'"),
        ("4" + WATER[1:] + WATER, "expected 7 columns in line 11, got 1"),
        ("three" + WATER[1:], "expected the number of atoms"),
        (WATER.replace("\nO ", "\nS "), r"expected H2O \(water\), got 3 atoms, H2S"),
        (WATER.replace("\nO ", "\nOW "), "symbol of an element"),
        (WATER.replace("0.96000000", "nan"), "coordinates must be finite.*atom 0"),
        (WATER.replace("0.96000000", "0,96"), "0,96"),
        (WATER.replace("0.96000000", "2.5"), "atom 0 is H bonded to nothing"),
        (WATER.replace("-1.5", "-1,5"), "energy must be one number"),
        (WATER.replace("-1.5", "failed"), "energy must be one number, got 'failed'"),
        (WATER.replace("F F F", "T T T"), "needs a cell with a volume"),
        (WATER.replace('pbc="F F F"', 'Lattice="4 0 0 0 4 0 0 0 4"'), "the frame is periodic"),
    ],
    ids=lambda each: "" if "\n" in each else each[:20],
)
def test_a_bad_frame_is_named(read, frame, cause):
    with pytest.raises(ValueError, match=rf"data.xyz, frame 1 \(line 6\): .*{cause}"):
        read(WATER + frame)


@pytest.mark.parametrize("stated", ["nm", "bohr", "pm"])
def test_an_implausible_length_unit(read, stated):
    with pytest.raises(ValueError, match=r"frame 0 .*length_unit; they would fit 'angstrom'"):
        read(WATER, length_unit=stated)


def test_plain_xyz_and_blank_labels(read):
    atoms = "8 0 0 0\n1 0.96 0 0\n1 -0.24 0.93 0\n"
    samples = read("".join(f"3\n{each}\n{atoms}" for each in ["== a ==", "energy=", "energy=None"]))
    assert [each.labels for each in samples] == [{}] * 3


def test_an_odd_dipole_stops_only_its_own_target(read, known, tmp_path):
    read(WATER + WATER.replace("energy", "dipole=1.85 energy"))
    data = fit.read_data(tmp_path / "data.xyz", known["water"], **UNITS)
    assert len(fit.Forces(data)) == 2
    with pytest.raises(ValueError, match=r"frame 1 .*dipole must be three numbers, got 1.85"):
        fit.Dipoles(data)
    with pytest.raises(ValueError, match=r"frame 0 .*interaction_key if it is one of energy"):
        fit.Energies(data, "interaction")


def test_an_unknown_unit(read):
    with pytest.raises(ValueError, match=r"energy_unit must be kJ/mol, .*got 'kcal'"):
        read(WATER, energy_unit="kcal")


def test_shuffled_atoms_of_mixed_molecules_regain_their_order(read, known):
    names, generator, frames = ["ethanol", "butane"] * 4, np.random.default_rng(0), []
    for seed, name in enumerate(names):
        atoms = atoms_of(known[name], seed)
        atoms.arrays["forces"] = atoms.positions.copy()
        frames.append(atoms[generator.permutation(len(atoms))])
    for name, sample in zip(names, read(frames, "water butane ethanol"), strict=True):
        assert sample.molecule is known[name]
        assert_close(sample.labels["forces"] * KJ / 100, sample.coords)
        # Even the hydrogens of a methyl group return to their places, up to butane's two ends.
        ours, theirs = (
            np.linalg.norm(x[:, None] - x, axis=2)
            for x in (sample.coords, known[name].coords.numpy())
        )
        assert_close(ours, theirs, 0.015)


def test_wrapped_and_shuffled_atoms_are_made_whole(read, known):
    atoms = atoms_of(known["cell"])
    atoms.cell[1] += atoms.cell[0] / 2
    bonds = np.array(known["cell"].bonds)
    lengths = [atoms.get_distance(*each) / 10 for each in bonds]
    atoms.wrap()
    (sample,) = read([atoms[np.random.default_rng(1).permutation(12)]], "cell")
    got = np.linalg.norm(sample.coords[bonds[:, 0]] - sample.coords[bonds[:, 1]], axis=1)
    assert_close(np.sort(got), np.sort(lengths))


def test_an_isomer_is_refused(read):
    from ase.build import molecule

    with pytest.raises(ValueError, match=r"frame 0 .*C bonded to H3O.*ethanol"):
        read([molecule("CH3OCH3")], "ethanol")
    assert len(read([molecule("CH3CH2OH")], "ethanol")) == 1


def test_stretched_bonds_and_large_cells(read, known):
    atoms = atoms_of(known["water"])
    atoms.set_distance(0, 1, 1.45, fix=0)
    atoms.cell, atoms.pbc = [20, 20, 20], True
    assert read([atoms])[0].box is None
    atoms.set_distance(0, 1, 3.0, fix=0)
    assert_close(read([atoms], match_atoms=False)[0].coords, atoms.positions / 10)


def test_molecules_that_are_alike_must_be_named(read, known):
    with pytest.raises(ValueError, match="fits water and twin alike"):
        read(WATER, "water twin")
    text = WATER.replace("energy", "name=twin w=0.5 energy")
    (sample,) = read(text, "water twin", molecule_key="name", weight_key="w")
    assert (sample.molecule, sample.weight) == (known["twin"], 0.5)


def test_graphs_that_colours_cannot_tell_apart():
    def graph(text, order):
        bonds = order[np.array([[int(a), int(b)] for a, b in text.split()])]
        return Graph(np.full(10, 6), bonds, np.random.default_rng(0).normal(size=(10, 3))), bonds

    decalin, bicyclopentyl = "01 12 23 34 45 50 06 67 78 89 95", "01 12 23 34 40 05 56 67 78 89 95"
    model, bonds = graph(decalin, np.arange(10))
    assert pair_atoms(model, graph(bicyclopentyl, np.arange(10))[0]) is None
    for seed in range(10):
        frame, theirs = graph(decalin, np.random.default_rng(seed).permutation(10))
        assert {*map(frozenset, pair_atoms(model, frame)[bonds])} == {*map(frozenset, theirs)}


def test_bad_arrays(known):
    water = known["water"]
    coords = molecules.shaken(water.coords, 2)
    with pytest.raises(ValueError, match=r"forces must have shape \(2, 3, 3\), got \(2, 3\)"):
        fit.Dataset(water, coords, forces=np.zeros((2, 3)))
    with pytest.raises(ValueError, match=r"water, frame 0: the bond .* must be in nm"):
        fit.Dataset(water, coords * 10)
    with pytest.raises(ValueError, match=r"frame 1: a frame's weight"):
        fit.Dataset(water, coords, weights=[1, -1])
    with pytest.raises(ValueError, match="is periodic, but the frame has no box"):
        fit.Dataset(known["cell"], known["cell"].coords[None])


def test_matrices_in_rows_and_the_comments_of_xtb(read, known):
    cell, stress = [[12, 0, 0], [1, 12, 0], [2, 3, 12]], [[1, 2, 3], [2, 4, 5], [3, 5, 6]]
    atoms = atoms_of(known["cell"])
    rows = "".join(f"{each.symbol} {each.x} {each.y} {each.z}\n" for each in atoms)
    comment = f"Lattice={cell} stress={stress} pbc=[T, T, T]"
    (sample,) = read(f"{len(atoms)}\n{comment}\n{rows}", "cell")
    np.testing.assert_allclose(sample.box * 10, cell)
    np.testing.assert_allclose(sample.labels["stress"] * KJ / 1000, stress, rtol=1e-6)

    lines = WATER.splitlines(keepends=True)
    lines[1] = " energy: -5.07 gnorm: 0.01 xtb: 6.6.1 (8d0f1dd)\n"
    (sample,) = read("".join(lines))
    assert sample.labels["energy"] * KJ == pytest.approx(-5.07)


@pytest.mark.parametrize("spacing", [0.3, 0.7])
def test_a_cluster_that_its_cell_has_split_is_gathered(tmp_path, spacing):
    parameters = fit.Parameters(molecules.write_forcefield(tmp_path))
    dimer = parameters.add(molecules.write_pdb(tmp_path, "water", "methanol", spacing=spacing))
    coords = dimer.coords.numpy()
    atoms = ase.Atoms(dimer.atomic_numbers, coords * 10 - 2, cell=[24] * 3, pbc=True)
    atoms.wrap()
    ase.io.write(tmp_path / "dimer.xyz", atoms)
    found = fit.read_data(tmp_path / "dimer.xyz", dimer, **UNITS)._samples[0].coords
    np.testing.assert_allclose(found - found[0], coords - coords[0], atol=1e-8)


@pytest.mark.parametrize("edge", [0.4, 1.0])
def test_contacts_are_the_nearest_images_within_reach(rng, edge):
    """In the small cell an atom has several images of another within reach."""
    coords, radii = rng.uniform(-2, 2, (80, 3)), rng.uniform(0.03, 0.11, 80)
    first, second = np.triu_indices(80, 1)
    vectors = (coords[first] - coords[second] + edge / 2) % edge - edge / 2
    stretch = np.linalg.norm(vectors, axis=1) / (radii[first] + radii[second])
    rows = stretch.argsort()[: (stretch < 1.6).sum()]
    found = matching._find_contacts(radii, coords, edge * np.eye(3))
    assert found.pairs.tolist() == np.stack([first, second], 1)[rows].tolist()
    assert_close(found.stretch, stretch[rows])
