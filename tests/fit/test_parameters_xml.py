"""Moves the parameters at random, writes the file, and has OpenMM check the predictions."""

import re
from io import StringIO
from itertools import islice

import numpy as np
import openmm
import pytest
import sample_files
import torch
from fit import molecules
from openmm import app, unit

import torchff
from torchff import fit

BONDED = ["bond.b0", "bond.k", "angle.theta0", "angle.k", "torsion.k", "torsion.phase"]
NONBONDED = ["nonbonded.charges", "nonbonded.sigma", "nonbonded.epsilon"]
AMOEBA = ["vdw.sigma", "vdw.epsilon", "vdw.reductions", "multipoles.charges", "multipoles.dipoles"]
AMOEBA += ["multipoles.quadrupoles", "multipoles.polarizabilities", "multipoles.thole"]
VALENCE, _, REST = molecules.FORCES.partition("<NonbondedForce")
LENNARD_JONES = "\n".join(re.findall("<Atom .*/>", REST))

pytestmark = pytest.mark.filterwarnings("ignore:.*(stays as it is|changed the net charge)")


def trained(*names):
    return [fit.Trained(name) for name in names]


def move(parameters, size=0.5):
    (offsets,) = parameters.parameters()
    noise = np.random.default_rng(1).normal(0, size, len(offsets))
    offsets.data += offsets.new_tensor(noise)


def openmm_answer(files, molecule, coords, **options):
    forcefield = app.ForceField(*map(str, files))
    system = forcefield.createSystem(molecule.topology, **{"rigidWater": False, **options})
    for place, force in reversed(list(enumerate(system.getForces()))):
        if isinstance(force, openmm.CustomCompoundBondForce) and not force.getNumBonds():
            system.removeForce(place)  # it would take many seconds to compile
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
    rows = molecule.real_atoms.tolist()
    positions = np.zeros((system.getNumParticles(), 3))
    positions[rows] = coords.tolist()
    context.setPositions(positions)
    context.computeVirtualSites()
    state = context.getState(energy=True, forces=True)
    energy = state.getPotentialEnergy().value_in_unit(unit.kilojoule_per_mole)
    return energy, state.getForces(asNumpy=True)._value[rows], context


def assert_reproduced(parameters, folder, extra=(), tolerance=1e-8, **options):
    """Every trained value must also have an effect, and the right gradient."""
    move(parameters)
    parameters.write_xml(folder / "fitted.xml")
    frames = [molecules.shaken(each.coords, 1, 0.003) for each in parameters.molecules]

    def loss():
        pairs = zip(parameters.molecules, frames, strict=True)
        found = [each.predict(coords, each.box, forces=True) for each, coords in pairs]
        return found, sum(each.energy.sum() + 1e-4 * each.forces.square().sum() for each in found)

    predictions, total = loss()
    for molecule, coords, found in zip(parameters.molecules, frames, predictions, strict=True):
        files = [folder / "fitted.xml", *extra]
        energy, forces, context = openmm_answer(files, molecule, coords[0], **options)
        assert found.energy.item() == pytest.approx(energy, rel=tolerance, abs=10 * tolerance)
        np.testing.assert_allclose(found.forces[0].tolist(), forces, atol=1e4 * tolerance)

    offsets = parameters.offsets
    (gradient,) = torch.autograd.grad(total, offsets)
    assert gradient.isfinite().all()
    assert (gradient != 0).any()
    step = 1e-5 * offsets.new_tensor(np.random.default_rng(2).normal(size=len(offsets)))
    offsets.data += step
    above = loss()[1].item()
    offsets.data -= 2 * step
    below = loss()[1].item()
    offsets.data += step
    assert (gradient @ step).item() == pytest.approx((above - below) / 2, rel=1e-4)
    return gradient, frames[-1], context


def small(folder, names, forces=molecules.FORCES, add=("ethanol", "butane"), **options):
    parameters = fit.Parameters(molecules.write_forcefield(folder, forces=forces), trained(*names))
    for each in add:
        parameters.add(molecules.write_pdb(folder, each), **options)
    return parameters


@pytest.fixture(scope="module")
def peptide():
    """Alanine between two caps, cut from villin, and a water beside it."""
    with (sample_files.PACKAGED / "test.pdb").open() as lines:
        pdb = app.PDBFile(StringIO("".join(islice(lines, 592))))
    residues = list(pdb.topology.residues())
    middle = next(each.index for each in residues if each.name == "ALA")
    before, alanine, after = ({a.name: a for a in residues[middle + i].atoms()} for i in (-1, 0, 1))
    water = {a.name: a for a in next(each for each in residues if each.name == "HOH").atoms()}
    parts = {
        "ACE": {"CH3": "CA", "C": "C", "O": "O", "H1": "N", "H2": "HA", "H3": "CB"},
        "ALA": {name: name for name in alanine},
        "NME": {"N": "N", "H": "H", "C": "CA", "H1": "C", "H2": "HA", "H3": "CB"},
        "HOH": {name: name for name in water},
    }
    points = np.array(pdb.positions.value_in_unit(unit.nanometer))
    topology, coords = app.Topology(), []
    for (name, names), old in zip(parts.items(), (before, alanine, after, water), strict=True):
        chain = topology.addChain() if name in ("ACE", "HOH") else [*topology.chains()][-1]
        residue = topology.addResidue(name, chain)
        for new, source in names.items():
            topology.addAtom(new, app.Element.getBySymbol(new[0]), residue)
            point = points[old[source].index]
            if new[0] != source[0]:  # a hydrogen in a heavy atom's place
                point = 0.72 * point + 0.28 * points[old["CA"].index]
            coords.append(point)
    topology.createStandardBonds()
    coords = np.array(coords)
    coords[-3:] += coords[:-3].max(0) + 0.1 - coords[-3]
    return topology, coords


def test_small_molecules(tmp_path):
    parameters = small(tmp_path, BONDED + NONBONDED)
    parameters.add(molecules.write_pdb(tmp_path, "water", "methanol"))
    gradient, coords, _ = assert_reproduced(parameters, tmp_path)
    assert (gradient != 0).all()

    last = parameters.molecules[-1]
    loaded = torchff.load(
        tmp_path / "water_methanol.pdb", forcefield=tmp_path / "fitted.xml", dtype=torch.float64
    )
    torch.testing.assert_close(loaded.model(coords), last.predict(coords).energy)
    torch.testing.assert_close(last.model()(coords), last.predict(coords).energy)


def test_a_periodic_box(tmp_path):
    parameters = small(tmp_path, NONBONDED, add=())
    path = molecules.write_pdb(tmp_path, *["water", "methanol"] * 2, box=1.3)
    parameters.add(path, nonbonded="cutoff-periodic", cutoff=0.6)
    method = {"nonbondedMethod": app.CutoffPeriodic, "nonbondedCutoff": 0.6}
    assert_reproduced(parameters, tmp_path, **method)


def test_a_dipeptide_in_amber14_with_four_site_water(tmp_path, peptide):
    files = ["amber14/protein.ff14SB.xml", "amber14/tip4pew.xml"]
    parameters = fit.Parameters(files, trained(*BONDED, *NONBONDED))
    molecule = parameters.add(peptide[0], coords=peptide[1])
    assert len(molecule.atomic_numbers) == 25 == molecule.topology.getNumAtoms() - 1
    start = openmm_answer(files, molecule, molecule.coords)[0]
    assert molecule.predict(molecule.coords).energy.item() == pytest.approx(start, abs=1e-3)

    _, coords, context = assert_reproduced(parameters, tmp_path)
    force = sample_files.nonbonded_force(context.getSystem())
    charges = np.array([force.getParticleParameters(i)[0]._value for i in range(26)])
    for residue in molecule.topology.residues():
        assert charges[[a.index for a in residue.atoms()]].sum() == pytest.approx(0, abs=1e-12)
    positions = context.getState(positions=True).getPositions(asNumpy=True)._value
    dipole = molecule.predict(coords, dipole=True).dipole[0]
    np.testing.assert_allclose(dipole.tolist(), charges @ positions, atol=1e-10)
    assert any(row.type.startswith("Improper") for row in parameters.table())


def test_charges_by_type_and_their_copies_in_a_solvent(tmp_path):
    charges = {"OW": -0.8, "HW": 0.4, "CT": 0.1, "HC": 0.05, "OH": -0.65, "HO": 0.4}

    def entries(rest):
        return "".join(f'<Atom class="{k}" charge="{q}" {rest}/>' for k, q in charges.items())

    atoms, radii = entries('sigma="0.2" epsilon="0.2"'), entries('radius="0.15" scale="0.8"')
    forces = (
        f'{VALENCE}<NonbondedForce coulomb14scale="0.5" lj14scale="0.5">{atoms}</NonbondedForce>'
        f"<GBSAOBCForce>{radii}</GBSAOBCForce>"
    )
    names = [*NONBONDED, "solvent.radii", "solvent.screening"]
    parameters = small(tmp_path, names, forces, add=["methanol"])
    _, _, context = assert_reproduced(parameters, tmp_path)
    solvent = next(f for f in context.getSystem().getForces() if "GBSA" in f.getName())
    row = next(row for row in parameters.table() if row.type == "Atom class=CT")
    assert solvent.getParticleParameters(0)[0]._value == row.value != row.start
    with pytest.warns(UserWarning, match=r"changed the net charge of EOH \(.* e\); BUT"):
        parameters.write_xml(tmp_path / "fitted.xml")


def test_a_solvent_with_charges_of_its_own_is_refused(tmp_path):
    solvent = '<GBSAOBCForce><Atom class="" charge="0.1" radius="0.15" scale="0.8"/></GBSAOBCForce>'
    with pytest.raises(ValueError, match="solvent's entries hold other charges"):
        small(tmp_path, ["nonbonded.charges"], molecules.FORCES + solvent)


def test_charges_under_an_implicit_solvent_of_openmm(tmp_path):
    parameters = small(tmp_path, NONBONDED, add=["ethanol"], implicit_solvent="obc2")
    assert_reproduced(parameters, tmp_path, extra=["implicit/obc2.xml"], tolerance=1e-6)


def test_includes_and_a_site_with_one_four_pairs(tmp_path):
    bond = '<Bond atomName1="C2" atomName2="O"/>'
    site = (
        '<Atom name="M" type="M" charge="0"/><VirtualSite type="average2" siteName="M"'
        ' atomName1="O" atomName2="C2" weight1="1.2" weight2="-0.2"/>'
    )
    molecules.write_forcefield(tmp_path, replace={bond: bond + site})
    (tmp_path / "top.xml").write_text("""<ForceField><Include file="small.xml"/>
        <AtomTypes><Type name="M" class="M" mass="0"/></AtomTypes>
        <NonbondedForce coulomb14scale="0.833333" lj14scale="0.5">
         <Atom type="M" charge="0" sigma="0.1" epsilon="0.1"/></NonbondedForce></ForceField>""")
    parameters = fit.Parameters(tmp_path / "top.xml", trained(*NONBONDED))
    parameters.add(molecules.write_pdb(tmp_path, "ethanol"))
    assert_reproduced(parameters, tmp_path)
    assert "Include" not in (tmp_path / "fitted.xml").read_text()


def test_charges_of_a_patch(tmp_path):
    patch = """<Patches><Patch name="ION"><RemoveAtom name="HO"/><ApplyToResidue name="MOH"/>
        <ChangeAtom name="O" type="OH" charge="-0.9"/>
        <ChangeAtom name="C1" type="CT" charge="-0.22"/>
        <RemoveBond atomName1="O" atomName2="HO"/></Patch></Patches>"""
    parameters = small(tmp_path, ["nonbonded.charges"], molecules.FORCES + patch, add=["methanol"])
    pdb = app.PDBFile(str(tmp_path / "methanol.pdb"))
    ion = app.Modeller(pdb.topology, pdb.positions)
    ion.delete([atom for atom in pdb.topology.atoms() if atom.name == "HO"])
    molecule = parameters.add(ion.topology, coords=ion.positions)
    assert_reproduced(parameters, tmp_path)
    assert molecule.model().terms["nonbonded"].charges.sum().item() == pytest.approx(-1, abs=1e-14)
    assert all(row.value != row.start for row in parameters.table() if "Patch ION" in row.type)


@pytest.mark.parametrize(
    "fixed", ["", '<NBFixPair type1="HC" type2="HO" sigma=".2" epsilon=".1"/>']
)
def test_charmm_style_files(tmp_path, fixed):
    grid = " ".join(map(str, np.random.default_rng(0).normal(size=16)))
    atoms = LENNARD_JONES.replace('"CT"', '"CT" sigma14="0.3" epsilon14="0.04"')
    forces = f"""{VALENCE}
        <AmoebaUreyBradleyForce><UreyBradley class1="HC" class2="CT" class3="HC" d="0.18" k="2000"/>
        </AmoebaUreyBradleyForce>
        <CustomTorsionForce energy="k*(theta-theta0)^2">
         <PerTorsionParameter name="k"/><PerTorsionParameter name="theta0"/>
         <Improper class1="CT" class2="" class3="" class4="OH" k="30" theta0="0"/>
        </CustomTorsionForce>
        <CMAPTorsionForce><Map>{grid}</Map><Map>{grid}</Map>
         <Torsion map="1" class1="HC" class2="CT" class3="CT" class4="OH" class5="HO"/>
        </CMAPTorsionForce>
        <RBTorsionForce><Proper class1="HC" class2="CT" class3="CT" class4="CT"
         c0="0.6" c1="1.8" c2="0" c3="-2.5" c4="0" c5="0"/></RBTorsionForce>
        <NonbondedForce coulomb14scale="1" lj14scale="1"><UseAttributeFromResidue name="charge"/>
         <Atom class="" sigma="1" epsilon="0"/></NonbondedForce>
        <LennardJonesForce lj14scale="0.8333333">{atoms}{fixed}</LennardJonesForce>"""
    names = ["urey_bradley.b0", "urey_bradley.k", "improper.k", "improper.psi0", "cmap.energies"]
    names += ["rb_torsion.coefficients", "bond.k", *NONBONDED]
    parameters = small(tmp_path, names, forces, add=["butane"])
    molecule = parameters.add(molecules.write_pdb(tmp_path, "ethanol", "water"))
    _, coords, _ = assert_reproduced(parameters, tmp_path)
    types = {row.type for row in parameters.table()}
    assert {"Atom type=CT 1-4", "Map 1 phi=90 psi=180"} <= types
    assert "Map 0 phi=0 psi=0" not in types
    assert ("NBFixPair type=HC type=HO" in types) == bool(fixed)
    torch.testing.assert_close(molecule.model()(coords), molecule.predict(coords).energy)


def test_a_dipeptide_in_amoeba(tmp_path, peptide):
    """OpenMM takes many seconds to compile these terms, so the file is loaded in its place."""
    names = [*BONDED, "out_of_plane_bend.k", "pi_torsion.k", "stretch_bend.k", *AMOEBA]
    parameters = fit.Parameters("amoeba2013.xml", trained(*names))
    molecule = parameters.add(peptide[0], coords=peptide[1], polarization="direct")
    move(parameters)
    parameters.write_xml(tmp_path / "fitted.xml")
    forcefield = app.ForceField(str(tmp_path / "fitted.xml"))
    system = forcefield.createSystem(peptide[0], rigidWater=False, polarization="direct")
    wanted = torchff.from_openmm(system, torch.float64).energy_and_forces(molecule.coords)
    torch.testing.assert_close(molecule.predict(molecule.coords, forces=True)[:2], wanted)


def test_water_in_amoeba(tmp_path):
    names = ["bond.b0", "angle.theta0", "urey_bradley.k", *AMOEBA]
    parameters = fit.Parameters("amoeba2013.xml", trained(*names))
    path = molecules.write_pdb(tmp_path, "water", "water", spacing=0.3)
    molecule = parameters.add(path, polarization_tolerance=1e-7)
    _, coords, context = assert_reproduced(
        parameters, tmp_path, tolerance=1e-6, mutualInducedTargetEpsilon=1e-6
    )
    force = next(f for f in context.getSystem().getForces() if "Multipole" in f.getName())
    charge, *dipole = force.getSystemMultipoleMoments(context)[:4]
    assert charge == pytest.approx(0, abs=1e-9)
    found = molecule.predict(coords, dipole=True).dipole[0]
    np.testing.assert_allclose((48.0321 * found).tolist(), dipole, atol=1e-3)  # debye
    quadrupoles = molecule.model().terms["multipoles"].quadrupoles
    assert quadrupoles.diagonal(0, 1, 2).sum(1).abs().max() < 1e-9


def test_inputs_are_never_overwritten(tmp_path):
    parameters = small(tmp_path, ["bond.k"], add=["water"])
    before = (tmp_path / "small.xml").read_text()
    (tmp_path / "link.xml").symlink_to(tmp_path / "small.xml")
    for name in ("small.xml", "link.xml", "water.pdb"):
        with pytest.raises(ValueError, match="is an input"):
            parameters.write_xml(tmp_path / name)
    assert (tmp_path / "small.xml").read_text() == before

    parameters.offsets.data[0] = torch.nan
    with pytest.raises(ValueError, match="must be finite, got nan for Bond class=OW class=HW"):
        parameters.write_xml(tmp_path / "fitted.xml")
    assert not (tmp_path / "fitted.xml").exists()
