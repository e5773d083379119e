"""Small input files that the tests write for themselves, and OpenMM's answers for them."""

import itertools
from pathlib import Path

import numpy as np
import openmm as mm
from openmm import app, unit

PACKAGED = Path(app.__file__).parent / "data"
AMBER14 = ["amber14/protein.ff14SB.xml", "amber14/tip3p.xml"]
TRICLINIC = np.array([[2.5, 0.0, 0.0], [0.5, 2.4, 0.0], [-0.6, 0.7, 2.6]])

# Ethanol, with invented parameters: name, type, charge, and position in Å.
ETHANOL = [
    ("C1", "CT", -0.18, (1.17, -0.24, 0.02)),
    ("H11", "HC", 0.06, (2.09, 0.36, 0.05)),
    ("H12", "HC", 0.06, (1.16, -0.91, 0.89)),
    ("H13", "HC", 0.06, (1.21, -0.86, -0.88)),
    ("C2", "CT", 0.14, (-0.05, 0.66, 0.00)),
    ("H21", "HC", 0.06, (-0.06, 1.30, 0.89)),
    ("H22", "HC", 0.06, (-0.03, 1.31, -0.88)),
    ("O", "OH", -0.68, (-1.23, -0.13, -0.03)),
    ("HO", "HO", 0.42, (-1.96, 0.42, 0.27)),
]
BONDS = [(0, 1), (0, 2), (0, 3), (0, 4), (4, 5), (4, 6), (4, 7), (7, 8)]
MOLECULES = 3
ATOMS = MOLECULES * len(ETHANOL)

ETHANOL_XML = """<ForceField>
 <AtomTypes>
  <Type name="CT" class="carbon" element="C" mass="12.01"/>
  <Type name="HC" class="hydrogen" element="H" mass="1.008"/>
  <Type name="OH" class="oxygen" element="O" mass="16.0"/>
  <Type name="HO" class="polar" element="H" mass="1.008"/>
 </AtomTypes>
 <Residues>
  <Residue name="EOH">
{template}
  </Residue>
 </Residues>
 <HarmonicBondForce>
  <Bond class1="carbon" class2="carbon" length="0.153" k="250000"/>
  <Bond class1="carbon" class2="hydrogen" length="0.109" k="280000"/>
  <Bond type1="CT" type2="OH" length="0.141" k="270000"/>
  <Bond type1="OH" type2="HO" length="0.096" k="460000"/>
 </HarmonicBondForce>
 <HarmonicAngleForce>
  <Angle class1="" class2="carbon" class3="" angle="1.91" k="400"/>
  <Angle type1="CT" type2="OH" type3="HO" angle="1.89" k="460"/>
 </HarmonicAngleForce>
 <PeriodicTorsionForce>
  <Proper class1="" class2="carbon" class3="carbon" class4="" periodicity1="3" phase1="0" k1="0.6"/>
  <Proper class1="" class2="carbon" class3="oxygen" class4="" periodicity1="3" phase1="0" k1="0.6"/>
  <Proper type1="CT" type2="CT" type3="OH" type4="HO" periodicity1="3" phase1="0" k1="0.7"
   periodicity2="2" phase2="0" k2="0" periodicity3="1" phase3="0.3" k3="1.1"/>
  <Improper type1="CT" type2="CT" type3="HC" type4="OH" periodicity1="2" phase1="3.14" k1="0.6"/>
 </PeriodicTorsionForce>
 <NonbondedForce coulomb14scale="0.8" lj14scale="0.5">
  <UseAttributeFromResidue name="charge"/>
  <Atom class="carbon" sigma="0.34" epsilon="0.45"/>
  <Atom type="HC" sigma="0.26" epsilon="0.07"/>
  <Atom type="OH" sigma="0.31" epsilon="0.88"/>
  <Atom type="HO" sigma="1" epsilon="0"/>
 </NonbondedForce>
</ForceField>
"""


def ethanol_coords():
    """In nm, with no more digits than a PDB file keeps."""
    molecule = np.array([position for *_, position in ETHANOL])
    copies = [
        np.roll(molecule, turn, 1) + np.array([4.9 * turn, 1.0, 0.5]) for turn in range(MOLECULES)
    ]
    return np.concatenate(copies) / 10


def ethanol_topology(box=None):
    topology = app.Topology()
    chain = topology.addChain()
    for _ in range(MOLECULES):
        residue = topology.addResidue("EOH", chain)
        atoms = [
            topology.addAtom(name, app.element.get_by_symbol(name[0]), residue)
            for name, *_ in ETHANOL
        ]
        for first, second in BONDS:
            topology.addBond(atoms[first], atoms[second])
    if box is not None:
        topology.setPeriodicBoxVectors([mm.Vec3(*row) for row in box])
    return topology


def write_structure(path, topology, coords):
    writer = app.PDBxFile if path.suffix == ".cif" else app.PDBFile
    with path.open("w") as stream:
        writer.writeFile(topology, coords * unit.nanometer, stream)
    return path


def write_ethanol(path, box=None, coords=None):
    coords = ethanol_coords() if coords is None else coords
    return write_structure(path, ethanol_topology(box), coords)


def write_ethanol_xml(path, charge_scale=1.0):
    template = [
        f'   <Atom name="{name}" type="{kind}" charge="{charge * charge_scale}"/>'
        for name, kind, charge, _ in ETHANOL
    ]
    template += [f'   <Bond from="{first}" to="{second}"/>' for first, second in BONDS]
    path.write_text(ETHANOL_XML.format(template="\n".join(template)))
    return path


def chains(length):
    """Each path along the bonds of one molecule, in one direction."""
    bonded = {*BONDS, *(bond[::-1] for bond in BONDS)}
    return [
        chain
        for chain in itertools.permutations(range(len(ETHANOL)), length)
        if chain[0] < chain[-1] and all(pair in bonded for pair in itertools.pairwise(chain))
    ]


def _amber_rows(paths, kind):
    """Atoms count in threes. Returns those with a hydrogen, then those without."""
    groups = {True: [], False: []}
    for start, chain in itertools.product(range(0, ATOMS, len(ETHANOL)), paths):
        has_hydrogen = any(ETHANOL[atom][0][0] == "H" for atom in chain)
        groups[has_hydrogen] += [*(3 * (start + atom) for atom in chain), kind(chain)]
    return groups[True], groups[False]


def write_prmtop(path, periodic=True):
    names, kinds, charges, _ = (list(column) * MOLECULES for column in zip(*ETHANOL, strict=True))
    lennard_jones = {
        "CT": (1.908, 0.1094),
        "HC": (1.487, 0.0157),
        "OH": (1.721, 0.21),
        "HO": (0, 0),
    }
    order, values = list(lennard_jones), list(lennard_jones.values())
    wells = [
        (values[i][0] + values[j][0], (values[i][1] * values[j][1]) ** 0.5)
        for i in range(4)
        for j in range(i + 1)
    ]
    bonds = _amber_rows(chains(2), lambda chain: 1 + (ETHANOL[chain[1]][0][0] == "H"))
    angles = _amber_rows(chains(3), lambda chain: 1)
    # One pair of types with two sets of values, as where a topology was edited by hand.
    torsions = _amber_rows(chains(4), lambda chain: 1 + (chain[0] == 1))
    torsions[0].extend([0, 15, -12, -21, 2])  # an improper
    near = {(chain[0], chain[-1]) for length in (2, 3, 4) for chain in chains(length)}
    excluded = [
        [start + j + 1 for j in range(len(ETHANOL)) if (i, j) in near] or [0]
        for start in range(0, ATOMS, len(ETHANOL))
        for i in range(len(ETHANOL))
    ]
    counts = [
        len(rows) // width
        for both, width in ((bonds, 3), (angles, 4), (torsions, 5))
        for rows in both
    ]
    header = [ATOMS, 4, *counts, 0, 0, sum(map(len, excluded)), MOLECULES, *counts[1::2], 2, 1, 2]
    sections = {
        "POINTERS": [*header, 4, *[0] * 8, int(periodic), len(ETHANOL), 0, 0],
        "ATOM_NAME": names,
        "CHARGE": [18.2223 * charge for charge in charges],
        "MASS": [{"C": 12.01, "H": 1.008, "O": 16.0}[name[0]] for name in names],
        "ATOM_TYPE_INDEX": [order.index(kind) + 1 for kind in kinds],
        "NUMBER_EXCLUDED_ATOMS": list(map(len, excluded)),
        "NONBONDED_PARM_INDEX": [
            max(i, j) * (max(i, j) + 1) // 2 + min(i, j) + 1 for i in range(4) for j in range(4)
        ],
        "RESIDUE_LABEL": ["EOH"] * MOLECULES,
        "RESIDUE_POINTER": list(range(1, ATOMS, len(ETHANOL))),
        "BOND_FORCE_CONSTANT": [310.0, 340.0],
        "BOND_EQUIL_VALUE": [1.5, 1.05],
        "ANGLE_FORCE_CONSTANT": [50.0],
        "ANGLE_EQUIL_VALUE": [1.91],
        "DIHEDRAL_FORCE_CONSTANT": [0.16, 0.25],
        "DIHEDRAL_PERIODICITY": [3.0, 3.0],
        "DIHEDRAL_PHASE": [0.0, 0.4],
        "LENNARD_JONES_ACOEF": [depth * radius**12 for radius, depth in wells],
        "LENNARD_JONES_BCOEF": [2 * depth * radius**6 for radius, depth in wells],
        "BONDS_INC_HYDROGEN": bonds[0],
        "BONDS_WITHOUT_HYDROGEN": bonds[1],
        "ANGLES_INC_HYDROGEN": angles[0],
        "ANGLES_WITHOUT_HYDROGEN": angles[1],
        "DIHEDRALS_INC_HYDROGEN": torsions[0],
        "DIHEDRALS_WITHOUT_HYDROGEN": torsions[1],
        "EXCLUDED_ATOMS_LIST": list(itertools.chain(*excluded)),
        "HBOND_ACOEF": [],
        "HBOND_BCOEF": [],
        "AMBER_ATOM_TYPE": kinds,
        **({"BOX_DIMENSIONS": [90.0, 30.0, 30.0, 30.0]} if periodic else {}),
        "RADII": [1.5] * ATOMS,
    }
    layouts = {int: ("10I8", 10, "8d"), float: ("5E16.8", 5, "16.8E"), str: ("20a4", 20, "<4")}
    lines = ["%VERSION  VERSION_STAMP = V0001.000"]
    for flag, items in sections.items():
        fortran, per_line, spec = layouts[type(items[0]) if items else int]
        lines += [f"%FLAG {flag}", f"%FORMAT({fortran})", *_wrapped(items, per_line, spec)]
    path.write_text("\n".join(lines) + "\n")
    return path


def write_inpcrd(path, periodic=True):
    lines = ["ethanol", f"{ATOMS:6}", *_wrapped(10 * ethanol_coords().ravel(), 6, "12.7f")]
    if periodic:
        lines += _wrapped([25.0, 26.0, 27.0, 80.0, 95.0, 100.0], 6, "12.7f")
    path.write_text("\n".join(lines) + "\n")
    return path


def _wrapped(items, per_line, spec):
    starts = range(0, len(items), per_line)
    return ["".join(format(item, spec) for item in items[i : i + per_line]) for i in starts]


def write_trajectory(path, frames, boxes=None, topology=None):
    """With OpenMM's writers, so that the reader under test is not checked against its own."""
    topology = topology or ethanol_topology(None if boxes is None else boxes[0])
    with path.open("wb") as stream:
        is_dcd = path.suffix == ".dcd"
        writer = (
            app.DCDFile(stream, topology, 1e-3)
            if is_dcd
            else app.XTCFile(str(path), topology, 1e-3)
        )
        for index, coords in enumerate(frames):
            box = (
                None if boxes is None else [mm.Vec3(*row) for row in boxes[index]] * unit.nanometer
            )
            writer.writeModel(coords * unit.nanometer, periodicBoxVectors=box)
    return path


_TERM_NAMES = {
    "HarmonicBondForce": "bond",
    "HarmonicAngleForce": "angle",
    "PeriodicTorsionForce": "torsion",
    "NonbondedForce": "nonbonded",
}


def openmm_answer(system, coords):
    """The energy of each term, and the total forces, from the Reference platform."""
    for group, force in enumerate(system.getForces()):
        force.setForceGroup(group)
    context = mm.Context(system, mm.VerletIntegrator(1e-3), mm.Platform.getPlatform("Reference"))
    context.setPositions(np.asarray(coords, dtype=np.float64))
    energies, forces = {}, 0
    for group, force in enumerate(system.getForces()):
        if name := _TERM_NAMES.get(type(force).__name__):
            state = context.getState(energy=True, forces=True, groups={group})
            energy = state.getPotentialEnergy().value_in_unit(unit.kilojoule_per_mole)
            energies[name] = energies.get(name, 0) + energy
            forces += state.getForces(asNumpy=True).value_in_unit_system(unit.md_unit_system)
    return energies, forces


def nonbonded_force(system):
    return next(force for force in system.getForces() if isinstance(force, mm.NonbondedForce))


def assert_like_openmm(loaded, system, tolerance=1e-7):
    """The total energy and the forces at the loaded coordinates. Sites get none."""
    context = mm.Context(system, mm.VerletIntegrator(1e-3), mm.Platform.getPlatform("Reference"))
    context.setPositions(loaded.coords.numpy())
    context.computeVirtualSites()
    state = context.getState(energy=True, forces=True)
    want = state.getForces(asNumpy=True).value_in_unit_system(unit.md_unit_system).copy()
    want[[system.isVirtualSite(i) for i in range(len(want))]] = 0
    energy, forces = loaded.model.energy_and_forces(loaded.coords, loaded.box)
    want_energy = state.getPotentialEnergy().value_in_unit(unit.kilojoule_per_mole)
    assert abs(energy.item() - want_energy) < tolerance * max(abs(want_energy), 100)
    assert np.linalg.norm(forces.detach().numpy() - want) < 10 * tolerance * np.linalg.norm(want)


def edit(path, old, new, count=1):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, count))


def write_water(path, molecules=4):
    """Three-site molecules in a row, in a box of 2.5 nm."""
    molecule = np.array([[0.0, 0.0, 0.0], [0.096, 0.0, 0.0], [-0.024, 0.093, 0.0]])
    coords = np.concatenate([np.roll(molecule, i, 1) + 0.19 * i for i in range(molecules)])
    topology = app.Topology()
    chain = topology.addChain()
    for _ in range(molecules):
        residue = topology.addResidue("HOH", chain)
        for name in ("O", "H1", "H2"):
            topology.addAtom(name, app.element.get_by_symbol(name[0]), residue)
    topology.setUnitCellDimensions([2.5] * 3)
    return write_structure(path, topology, coords)


def write_state(path, system, **parameters):
    context = mm.Context(system, mm.VerletIntegrator(1e-3), mm.Platform.getPlatform("Reference"))
    context.setPositions(ethanol_coords())
    for name, value in parameters.items():
        context.setParameter(name, value)
    path.write_text(mm.XmlSerializer.serialize(context.getState(positions=True, parameters=True)))
    return path
