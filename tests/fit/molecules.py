"""Tiny molecules and a force field for them. Import it as `from fit import molecules`.

The numbers are invented, near those of common force fields. Charges are in the residue templates.
"""

import numpy as np
import torch

TYPES = {"OW": "O", "HW": "H", "CT": "C", "HC": "H", "OH": "O", "HO": "H"}
MASSES = {"O": 15.999, "H": 1.008, "C": 12.011}
NUMBERS = {"O": 8, "H": 1, "C": 6}


def _hydrogens(carbon, names, charge, chain, turns):
    return [
        (name, "HC", charge, (carbon, *chain), (0.109, 109.5, turn))
        for name, turn in zip(names.split(), turns, strict=True)
    ]


# Each atom: name, type, charge, the atoms that place it (the first is bonded to it), and a length
# in nm, an angle and a dihedral in degrees.
ATOMS = {
    "water": [
        ("O", "OW", -0.82, (), ()),
        ("H1", "HW", 0.41, ("O",), (0.0957,)),
        ("H2", "HW", 0.41, ("O", "H1"), (0.0957, 104.5)),
    ],
    "methanol": [
        ("C1", "CT", 0.12, (), ()),
        ("O", "OH", -0.66, ("C1",), (0.141,)),
        ("HO", "HO", 0.42, ("O", "C1"), (0.096, 108.5)),
        *_hydrogens("C1", "H11 H12 H13", 0.04, ("O", "HO"), (180, 60, -60)),
    ],
    "ethanol": [
        ("C1", "CT", -0.18, (), ()),
        ("C2", "CT", 0.14, ("C1",), (0.153,)),
        ("O", "OH", -0.68, ("C2", "C1"), (0.141, 109.5)),
        ("HO", "HO", 0.42, ("O", "C2", "C1"), (0.096, 108.5, 180)),
        *_hydrogens("C1", "H11 H12 H13", 0.06, ("C2", "O"), (180, 60, -60)),
        *_hydrogens("C2", "H21 H22", 0.06, ("O", "HO"), (60, -60)),
    ],
    "butane": [
        ("C1", "CT", -0.18, (), ()),
        ("C2", "CT", -0.12, ("C1",), (0.153,)),
        ("C3", "CT", -0.12, ("C2", "C1"), (0.153, 112)),
        ("C4", "CT", -0.18, ("C3", "C2", "C1"), (0.153, 112, 180)),
        *_hydrogens("C1", "H11 H12 H13", 0.06, ("C2", "C3"), (180, 60, -60)),
        *_hydrogens("C2", "H21 H22", 0.06, ("C3", "C4"), (60, -60)),
        *_hydrogens("C3", "H31 H32", 0.06, ("C2", "C1"), (60, -60)),
        *_hydrogens("C4", "H41 H42 H43", 0.06, ("C3", "C2"), (180, 60, -60)),
    ],
}
RESIDUES = {"water": "HOH", "methanol": "MOH", "ethanol": "EOH", "butane": "BUT"}

FORCES = """
<HarmonicBondForce>
 <Bond class1="OW" class2="HW" length="0.0957" k="460000"/>
 <Bond class1="CT" class2="CT" length="0.153" k="225000"/>
 <Bond class1="CT" class2="HC" length="0.109" k="285000"/>
 <Bond class1="CT" class2="OH" length="0.141" k="268000"/>
 <Bond class1="OH" class2="HO" length="0.096" k="463000"/>
</HarmonicBondForce>
<HarmonicAngleForce>
 <Angle class1="HW" class2="OW" class3="HW" angle="1.824" k="630"/>
 <Angle class1="CT" class2="CT" class3="CT" angle="1.96" k="490"/>
 <Angle class1="CT" class2="CT" class3="HC" angle="1.93" k="315"/>
 <Angle class1="HC" class2="CT" class3="HC" angle="1.88" k="275"/>
 <Angle class1="CT" class2="CT" class3="OH" angle="1.91" k="420"/>
 <Angle class1="HC" class2="CT" class3="OH" angle="1.91" k="295"/>
 <Angle class1="CT" class2="OH" class3="HO" angle="1.89" k="460"/>
</HarmonicAngleForce>
<PeriodicTorsionForce>
 <Proper class1="" class2="CT" class3="CT" class4="" periodicity1="3" phase1="0" k1="0.65"/>
 <Proper class1="" class2="CT" class3="OH" class4="" periodicity1="3" phase1="0" k1="0.7"/>
 <Proper class1="CT" class2="CT" class3="CT" class4="CT" periodicity1="1" phase1="0" k1="1.2"
  periodicity2="2" phase2="3.141592653589793" k2="0" periodicity3="3" phase3="0" k3="0.75"/>
 <Proper class1="CT" class2="CT" class3="OH" class4="HO" periodicity1="1" phase1="0" k1="1.0"
  periodicity2="2" phase2="3.141592653589793" k2="0" periodicity3="3" phase3="0" k3="0.67"/>
</PeriodicTorsionForce>
<NonbondedForce coulomb14scale="0.833333" lj14scale="0.5">
 <UseAttributeFromResidue name="charge"/>
 <Atom type="OW" sigma="0.315" epsilon="0.64"/>
 <Atom type="HW" sigma="0.04" epsilon="0"/>
 <Atom type="CT" sigma="0.34" epsilon="0.45"/>
 <Atom type="HC" sigma="0.26" epsilon="0.07"/>
 <Atom type="OH" sigma="0.307" epsilon="0.88"/>
 <Atom type="HO" sigma="0.04" epsilon="0"/>
</NonbondedForce>
"""


def forcefield_text(forces=FORCES):
    lines = ["<ForceField>", "<AtomTypes>"]
    for name, element in TYPES.items():
        mass = MASSES[element]
        lines.append(f'<Type name="{name}" class="{name}" element="{element}" mass="{mass}"/>')
    lines += ["</AtomTypes>", "<Residues>"]
    for molecule, atoms in ATOMS.items():
        lines.append(f'<Residue name="{RESIDUES[molecule]}">')
        lines += [f'<Atom name="{a[0]}" type="{a[1]}" charge="{a[2]}"/>' for a in atoms]
        lines += [f'<Bond atomName1="{a[3][0]}" atomName2="{a[0]}"/>' for a in atoms[1:]]
        lines.append("</Residue>")
    return "\n".join([*lines, "</Residues>", forces, "</ForceField>"])


def write_forcefield(folder, name="small.xml", replace=None, forces=FORCES):
    """`replace` maps pieces of the text to others, as in {'k1="1.2"': 'k1="2.0"'}."""
    text = forcefield_text(forces)
    for old, new in (replace or {}).items():
        assert old in text, old
        text = text.replace(old, new)
    (folder / name).write_text(text)
    return folder / name


def coordinates(molecule):
    """(N, 3) in nm."""
    placed = {}
    for name, _, _, others, internal in ATOMS[molecule]:
        spare = [np.zeros(3), np.array([1.0, 0, 0]), np.array([0, 1.0, 0])]
        a, b, c = [placed[each] for each in others] + spare[len(others) :]
        length, angle, turn = *internal, *(0, 90, 0)[len(internal) :]
        angle, turn = np.radians([angle, turn])
        along = (a - b) / np.linalg.norm(a - b)
        normal = np.cross(b - c, along) if len(others) == 3 else np.array([0, 0, 1.0])
        normal /= np.linalg.norm(normal)
        across = np.cos(turn) * np.cross(normal, along) + np.sin(turn) * normal
        placed[name] = a + length * (np.sin(angle) * across - np.cos(angle) * along)
    return np.array(list(placed.values()))


def write_pdb(folder, *molecules, name=None, box=None, spacing=0.5):
    """Molecules on a cubic grid of `spacing` nm, in a periodic cube if `box` gives its edge."""
    side = int(np.ceil(len(molecules) ** (1 / 3) - 1e-9))
    lines, bonds, serial = [], [], 0
    if box:
        lines.append("CRYST1" + f"{10 * box:9.3f}" * 3 + "  90.00" * 3 + " P 1           1")
    for number, molecule in enumerate(molecules):
        shift = spacing * np.array(np.unravel_index(number, (side,) * 3))
        serials = {}
        for atom, point in zip(ATOMS[molecule], coordinates(molecule) + shift, strict=True):
            serials[atom[0]] = serial = serial + 1
            x, y, z = 10 * point
            lines.append(
                f"HETATM{serial:5d}  {atom[0]:<3} {RESIDUES[molecule]} A{number + 1:4d}    "
                f"{x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00          {TYPES[atom[1]]:>2}"
            )
            bonds += [f"CONECT{serials[other]:5d}{serial:5d}" for other in atom[3][:1]]
    path = folder / f"{name or '_'.join(dict.fromkeys(molecules))}.pdb"
    path.write_text("\n".join([*lines, *bonds, "END", ""]))
    return path


def shaken(coords, frames, size=0.005, seed=0):
    """(frames, N, 3): `coords` with Gaussian noise of `size` nm."""
    noise = np.random.default_rng(seed).normal(0, size, (frames, *coords.shape))
    return coords + torch.as_tensor(noise, dtype=coords.dtype, device=coords.device)
