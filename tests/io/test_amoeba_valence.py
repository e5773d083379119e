"""AMOEBA's torsion-torsions, and the names and types of a model's valence terms."""

import numpy as np
import openmm as mm
import pytest
import torch
from numpy.testing import assert_allclose
from ops.openmm_forces import openmm_results
from sample_terms import sample_box

import torchff

BOX = sample_box()


@pytest.fixture
def coords(rng):
    """A chain whose atoms lie in different cells."""
    chain = rng.normal(0, 0.1, (24, 3)).cumsum(0)
    return torch.tensor(chain + rng.integers(-1, 2, (24, 3)) @ BOX.numpy())


def grid(values, reach=180):
    """OpenMM's Reference platform reads out of bounds if a side has fewer than 7 knots."""
    knots = np.meshgrid(*[np.linspace(-reach, reach, len(values))] * 2, indexing="ij")
    return np.dstack([*knots, values])


def random_values(rng, size, columns, wraps=True):
    values = rng.normal(size=(size, size, 4)) * [1, 0.02, 0.02, 4e-4]
    return np.pad(values[..., :columns], [(0, 1), (0, 1), (0, 0)], "wrap" if wraps else "edge")


def torsion_torsions(grids, periodic=True, used=None):
    force = mm.AmoebaTorsionTorsionForce()
    force.setUsesPeriodicBoundaryConditions(periodic)
    for index, each in enumerate(grids):
        force.setTorsionTorsionGrid(index, each)
    for i in range(18):
        force.addTorsionTorsion(*range(i, i + 5), i + 5 if i % 3 else -1, i % (used or len(grids)))
    return force


def model_of(force):
    system = mm.System()
    for _ in range(24):
        system.addParticle(12)
    system.addForce(mm.XmlSerializer.clone(force))
    return torchff.from_openmm(system, torch.float64)


def assert_agrees(model, force, coords):
    energy, forces = model.energy_and_forces(coords, BOX)
    expected = openmm_results([force], coords, BOX)
    assert energy.item() == pytest.approx(expected["energy"], rel=1e-10)
    assert_allclose(-forces, expected["coords"], atol=1e-10 * abs(expected["coords"]).max())
    frames = torch.stack([coords, -coords])
    assert_allclose(model.atom_energies(frames, BOX).sum(1).detach(), model(frames, BOX).detach())


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("wraps", [False, True])
@pytest.mark.parametrize("columns", [1, 4], ids=["spline", "given_slopes"])
def test_torsion_torsion(columns, wraps, periodic, coords, rng):
    grids = [grid(random_values(rng, 6, columns, wraps)) for _ in range(2)]
    force = torsion_torsions(grids, periodic)
    model = model_of(force)
    term = model.terms["torsion_torsion"]
    assert (term.limit, term.energies.shape[1]) == ((None, 6) if wraps else (np.pi, 7))
    assert_agrees(model, force, coords)


def test_grids_of_several_sizes(coords, rng):
    force = torsion_torsions([grid(random_values(rng, n, 4)) for n in (6, 8, 6, 9)], used=3)
    model = model_of(force)
    assert list(model.terms["torsion_torsion"].terms) == ["grids_0", "grids_1"]
    assert_agrees(model, force, coords)


def test_a_grid_over_part_of_the_circle_goes_on_beyond(coords):
    """OpenMM's Reference platform misreads such a grid. But a bicubic is the same on any."""

    def bicubic(reach):
        x, y = np.meshgrid(*[np.linspace(-reach, reach, 7) / 100] * 2, indexing="ij")
        slopes = [(3 * x**2 * y + 1) / 100, (x**3 + 2 * y) / 100, 3 * x**2 / 1e4]
        return torsion_torsions([grid(np.dstack([x**3 * y + x + y**2, *slopes]), reach)])

    model = model_of(bicubic(60))
    assert model.terms["torsion_torsion"].limit == pytest.approx(np.pi / 3)
    assert_agrees(model, bicubic(180), coords)


def test_a_force_with_no_grids():
    term = model_of(mm.AmoebaTorsionTorsionForce()).terms["torsion_torsion"]
    assert term(torch.zeros(24, 3, dtype=torch.float64)) == 0


def test_an_uneven_grid_is_refused_if_it_is_used(rng):
    even, uneven = (grid(random_values(rng, 4, 4)) for _ in range(2))
    uneven[1, :, 0] += 5
    model_of(torsion_torsions([even, uneven], used=1))
    with pytest.raises(ValueError, match="AmoebaTorsionTorsionForce with a grid that is not"):
        model_of(torsion_torsions([even, uneven]))
    with pytest.raises(ValueError, match="maps must hold indices from 0 to 0, got 1"):
        model_of(torsion_torsions([even], used=2))


@pytest.mark.parametrize("side", [0.0, -0.0, 1e-12, -1e-12])
def test_trans_dihedrals_read_the_first_knot(side, rng):
    energies = rng.normal(size=(1, 4, 4, 4))
    term = torchff.TorsionTorsion([[0, 1, 2, 3, 4, 3]], 0, energies)
    zigzag = torch.tensor([[i, i % 2, side * (i in (0, 4))] for i in range(5)]).double()
    assert term(zigzag).item() == pytest.approx(energies[0, 0, 0, 0])


@pytest.mark.parametrize(
    ("shape", "limit", "message"),
    [
        ((1, 3, 3), None, "energies must have shape"),
        ((1, 3, 2, 4), None, r"energies must have shape \(K, n, n, 4\)"),
        ((1, 1, 1, 4), 1.0, "n ≥ 2"),
        ((1, 3, 3, 4), 0.0, "limit must be positive"),
    ],
)
def test_bad_grids(shape, limit, message, coords):
    rows, maps, energies = torch.arange(6)[None], torch.tensor([0]), torch.ones(shape).double()
    with pytest.raises(ValueError, match=message):
        torchff.TorsionTorsion(rows, maps, energies, limit=limit)
    with pytest.raises(ValueError, match="limit must be positive" if limit == 0 else "n·n·4"):
        torchff.ops.torsion_torsion_energy(coords, rows, maps, energies.flatten(1), limit=limit)


ETHENE = """<ForceField>
 <AtomTypes>
  <Type name="1" class="C" element="C" mass="12"/><Type name="2" class="H" element="H" mass="1"/>
 </AtomTypes>
 <Residues><Residue name="ETH">
  <Atom name="C1" type="1"/><Atom name="C2" type="1"/><Atom name="H1" type="2"/>
  <Atom name="H2" type="2"/><Atom name="H3" type="2"/><Atom name="H4" type="2"/>
  <Bond from="0" to="1"/><Bond from="0" to="2"/><Bond from="0" to="3"/>
  <Bond from="1" to="4"/><Bond from="1" to="5"/>
 </Residue></Residues>
 <AmoebaBondForce bond-cubic="-25.5" bond-quartic="379.3125">
  <Bond class1="C" class2="C" length="0.134" k="280000"/>
  <Bond class1="C" class2="H" length="0.108" k="160000"/>
 </AmoebaBondForce>
 <AmoebaAngleForce angle-cubic="-0.014" angle-quartic="0" angle-pentic="0" angle-sextic="0">
  <Angle class1="C" class2="C" class3="H" k="0.05" angle1="121" inPlane="True"/>
  <Angle class1="H" class2="C" class3="H" k="0.04" angle1="118" inPlane="True"/>
 </AmoebaAngleForce>
 <AmoebaOutOfPlaneBendForce type="ALLINGER" opbend-cubic="-0.014" opbend-quartic="5.6e-05"
   opbend-pentic="-7e-07" opbend-sextic="2.2e-08">
  <Angle class1="C" class2="C" class3="" class4="" k="0.02"/>
  <Angle class1="H" class2="C" class3="" class4="" k="0.03"/>
 </AmoebaOutOfPlaneBendForce>
 <AmoebaPiTorsionForce piTorsionUnit="1"><PiTorsion class1="C" class2="C" k="28"/>
 </AmoebaPiTorsionForce>
 <AmoebaStretchBendForce stretchBendUnit="1">
  <StretchBend class1="C" class2="C" class3="H" k1="13" k2="8"/>
 </AmoebaStretchBendForce>
 <AmoebaUreyBradleyForce cubic="0" quartic="0">
  <UreyBradley class1="H" class2="C" class3="H" k="-3000" d="0.18"/>
 </AmoebaUreyBradleyForce>
</ForceField>"""
PLACES = {"C1": (0, 0, 0.1), "C2": (1.3, 0, 0), "H1": (-0.6, 0.9, 0), "H2": (-0.5, -1, 0)}
PLACES |= {"H3": (1.9, 1, 0.3), "H4": (2, -0.8, 0)}


@pytest.fixture(scope="module")
def ethene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ethene")
    lines = [
        f"HETATM{i:5}  {name:3} ETH A   1    {x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00{name[0]:>12}"
        for i, (name, (x, y, z)) in enumerate(PLACES.items(), 1)
    ]
    lines += ["CONECT    1    2    3    4", "CONECT    2    1    5    6"]
    (folder / "ethene.pdb").write_text("\n".join(lines) + "\nEND\n")
    (folder / "ethene.xml").write_text(ETHENE)
    return torchff.load(
        folder / "ethene.pdb", forcefield=[folder / "ethene.xml"], dtype=torch.float64
    )


def test_the_names_of_terms_and_types(ethene):
    found = {
        name: {each for types in term.types.values() for each in types.names}
        for name, term in ethene.model.terms.items()
    }
    assert found == {
        "urey_bradley": {"Urey-Bradley class=H class=C class=H"},
        "bond": {"Bond class=C class=C", "Bond class=C class=H"},
        "angle": set(),
        "in_plane_angle": {f"InPlaneAngle class={end} class=C class=H" for end in "CH"},
        "out_of_plane_bend": {f"OutOfPlaneBend class={end} class=C" for end in "CH"},
        "pi_torsion": {"PiTorsion class=C class=C"},
        "stretch_bend": {"StretchBend class=C class=C class=H"},
    }


def test_other_harmonic_bonds_are_not_called_urey_bradley():
    system, bonds, springs = mm.System(), mm.CustomBondForce("r^2 + r^3"), mm.HarmonicBondForce()
    bonds.addBond(0, 1)
    springs.addBond(0, 2, 0.2, 10)
    for _ in range(3):
        system.addParticle(1)
    system.addForce(bonds), system.addForce(springs)
    terms = torchff.from_openmm(system).terms
    assert list(terms) == ["bond", "bond_2"] and isinstance(terms["bond_2"], torchff.AmoebaBond)
