"""Tinker's files for a made-up force field with each of AMOEBA's terms."""

from itertools import product

import numpy as np

# A name, a position in Å, a type, and the atoms that it is bonded to: an amide, water and an ion.
ATOMS = [
    ("C", (0.00, 0.00, 0.05), 1, (2, 3, 4)),
    ("O", (-0.62, 1.06, 0.00), 2, (1,)),
    ("H", (-0.50, -0.98, -0.10), 3, (1,)),
    ("N", (1.35, -0.08, 0.00), 4, (1, 5, 6)),
    ("HN", (1.78, -0.99, 0.15), 5, (4,)),
    ("CA", (2.21, 1.09, -0.05), 6, (4, 7, 8, 9)),
    ("HA", (1.80, 1.82, -0.76), 7, (6,)),
    ("F", (2.25, 1.70, 1.19), 8, (6,)),
    ("C", (3.61, 0.69, -0.48), 9, (6, 10, 11)),
    ("O", (3.95, -0.45, -0.74), 2, (9,)),
    ("H", (4.33, 1.53, -0.47), 3, (9,)),
    ("O", (2.40, -2.70, 0.90), 21, (13, 14)),
    ("H", (3.33, -2.88, 0.72), 22, (12,)),
    ("H", (2.02, -3.50, 1.29), 22, (12,)),
    ("Ar", (-1.00, -1.00, 4.00), 23, ()),
]
ELEMENTS = {1: 6, 2: 8, 3: 1, 4: 7, 5: 1, 6: 6, 7: 1, 8: 9, 9: 6, 21: 8, 22: 1, 23: 18}
MASSES = {1: 1.008, 6: 12.011, 7: 14.007, 8: 15.999, 9: 18.998, 18: 39.948}
FRAMES = {
    1: "4 2", 2: "1 4", 3: "1 2", 4: "1 6", 5: "4 1", 6: "4 9 8", 7: "6 4", 8: "6 0", 9: "6 2",
    21: "-22 -22", 22: "21 22", 23: "0 0",
}  # fmt: skip
CELL = (19.0, 20.0, 21.0, 90.0, 80.0, 90.0)

HEADER = """\
      ##  Force Field Definition  ##

forcefield              MADE-UP
bond-cubic              -2.55
bond-quartic            3.793125
angle-cubic             -0.014
angle-quartic           0.000056
angle-pentic            -0.0000007
angle-sextic            0.000000022
opbendtype              ALLINGER
opbend-cubic            -0.014
opbend-quartic          0.000056
opbend-pentic           -0.0000007
opbend-sextic           0.000000022
torsionunit             0.5
vdwtype                 BUFFERED-14-7
radiusrule              CUBIC-MEAN
radiustype              R-MIN
radiussize              DIAMETER
epsilonrule             HHG
polarization            MUTUAL
mpole-14-scale          0.4
mpole-15-scale          0.8

Ewald summation suits these parameters, which have no
charge penetration, and which stand for no real molecule.

"""


def class_of(atom_type):
    return atom_type + 30


def _chains(length):
    """A row of classes for each kind of chain of bonded atoms, with one such chain."""
    rows = [(atom,) for atom in range(1, len(ATOMS) + 1)]
    for _ in range(length - 1):
        rows = [(*row, atom) for row in rows for atom in ATOMS[row[-1] - 1][3] if atom not in row]
    keys = {tuple(class_of(ATOMS[atom - 1][2]) for atom in row): row for row in rows}
    return {key: row for key, row in keys.items() if key <= key[::-1]}


def parameters():
    rng, lines = np.random.default_rng(3), []

    def add(keyword, atoms, *values):
        words = [f"{each:.4f}" if isinstance(each, float) else str(each) for each in values]
        lines.append(f"{keyword:10}{''.join(f'{each:5}' for each in atoms)}    {'   '.join(words)}")

    for own, element in ELEMENTS.items():
        add("atom", (own, class_of(own)), f'X  "Type {own}"', element, MASSES[element], 1)
    for own, element in ELEMENTS.items():
        sizes = (2.7, 0.02, 0.91) if element == 1 else (rng.uniform(3.3, 3.8), 0.11)
        add("vdw", [class_of(own)], *sizes)
    add("vdwpair", (32, 53), 3.9, 0.2)
    for key, (a, b) in _chains(2).items():
        length = np.linalg.norm(np.subtract(ATOMS[a - 1][1], ATOMS[b - 1][1]))
        add("bond", key, rng.uniform(300, 500), length + 0.02)
    for key, (_, centre, _) in _chains(3).items():
        bonds = len(ATOMS[centre - 1][3])
        ideals = {2: [106.0], 3: [119.0], 4: [108.0, 110.0, 111.0]}[bonds]
        add("anglep" if bonds == 3 else "angle", key, rng.uniform(30, 60), *ideals)
        if bonds > 2:
            add("strbnd", key, *rng.uniform(4, 12, 2))
    add("ureybrad", (52, 51, 52), -7.6, 1.55)
    for _, _, own, bonded in ATOMS:
        for other in bonded if len(bonded) == 3 else ():
            add("opbend", (class_of(ATOMS[other - 1][2]), class_of(own), 0, 0), rng.uniform(20, 70))
    for key in _chains(4):
        first, second, third = rng.uniform(-1, 2, 3)
        add("torsion", key, first, "0.0 1", second, "180.0 2", third, "0.0 3")
    add("pitors", (31, 34), 6.8)
    add("strtors", (38, 36, 34, 31), *rng.uniform(-4, 4, 9))
    add("angtors", (31, 34, 36, 38), *rng.uniform(-3, 3, 6))
    add("tortors", (31, 34, 36, 39, 32), 7, 7)
    for phi, psi in product(range(-180, 181, 60), repeat=2):
        add("", (), float(phi), float(psi), np.sin(np.radians(phi + 2 * psi + 30)))
    for own, axes in [*FRAMES.items(), (2, "9 6"), (3, "9 2")]:
        x, xx, xz, zz = rng.uniform(-0.3, 0.3, 4).round(4) * (own != 23)
        y = 0.2 * (own == 6)
        if own in (8, 21):
            x, xx, xz = 0.0, -round(zz / 2, 4), 0.0
            zz = -2 * xx
        add("multipole", [own], axes, {1: 0.125, 18: 0.0}.get(ELEMENTS[own], -0.1))
        for row in ((x, y, zz), (xx,), (0.0, -xx - zz), (xz, 0.0, zz)):
            add("", (), *row)
    groups = {21: 22, 2: 1, 3: 1, 5: 4, 7: 6, 8: 6}
    for own, element in ELEMENTS.items():
        add("polarize", [own], 0.5 if element == 1 else 1.1, 0.39, groups.get(own, ""))
    return HEADER + "\n".join(lines) + "\n"


def structure(cell=None, order=None, scale=1.0):
    """`order` picks atoms by their numbers. A negative `scale` gives the mirror image."""
    order = order or range(1, len(ATOMS) + 1)
    numbers = {old: new for new, old in enumerate(order, 1)}
    lines = [f"{len(order):6}  A sample"]
    if cell:
        lines.append("".join(f"{each:12.6f}" for each in cell))
    for old, new in numbers.items():
        name, position, own, bonded = ATOMS[old - 1]
        place = "".join(f"{scale * each:12.6f}" for each in position)
        lines.append(f"{new:6}  {name:3}{place}{own:6}{''.join(f'{numbers[b]:6}' for b in bonded)}")
    return "\n".join(lines) + "\n"
