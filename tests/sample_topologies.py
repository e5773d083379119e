"""The sample ethanols as CHARMM and GROMACS describe them, with invented parameters."""

import numpy as np
import sample_files as samples
from sample_files import ATOMS, ETHANOL, MOLECULES, chains

MASSES = {"CT": 12.011, "HC": 1.008, "OH": 15.999, "HO": 1.008}
_LISTED = [(atom // len(ETHANOL) + 1, *ETHANOL[atom % len(ETHANOL)]) for atom in range(ATOMS)]

RTF = """* Types
*
36 1
MASS 1 CT 12.011 C
MASS 2 HC 1.008 H
MASS 3 OH 15.999 O
MASS 4 HO 1.008 H
AUTO ANGLES DIHE
END
"""
_MAP = "\n".join(" ".join(f"{np.sin(i + 2 * j):.4f}" for j in range(4)) for i in range(4))
PRM = f"""* Ethanol
*
BONDS
CT CT 222.5 1.53 ! a comment
CT HC 309.0 1.11
CT OH 428.0 1.42
OH HO 545.0 0.96
ANGLES
HC CT HC 35.5 109.0 5.4 1.802
HC CT CT 34.6 110.1 22.5 2.179
HC CT OH 45.9 108.9
CT CT OH 75.7 110.1
CT OH HO 57.5 106.0
DIHEDRALS
X CT CT X 0.16 3 0.0
X CT OH X 0.14 3 0.0
CT CT OH HO 1.3 1 0.0
CT CT OH HO 0.3 2 20.0
IMPROPER
CT X X OH 9.0 0 30.0
CMAP
HC CT CT OH CT CT OH HO 4
{_MAP}
NONBONDED nbxmod 5 atom cdiel -
 cutnb 14.0 e14fac 1.0
CT 0.0 -0.056 2.01 0.0 -0.01 1.9
HC 0.0 -0.035 1.34
OH 0.0 -0.192 1.765
HO 0.0 -0.046 0.2245
END
"""
STREAM = """* A pair
*
set app append
read para card flex @app
* NBFIX
*
NBFIX
OH CT -0.2 3.5
END
return
"""


def write(path, text):
    path.write_text(text)
    return path


def write_psf(path, numbered_types=False):
    def section(name, rows, per_line):
        starts = range(0, ATOMS, len(ETHANOL))
        cells = ["".join(f"{s + atom + 1:8}" for atom in row) for s in starts for row in rows]
        lines = ["".join(cells[i : i + per_line]) for i in range(0, len(cells), per_line)]
        return [f"{len(cells):8} !{name}", *lines, ""]

    atoms = [
        f"{i:8} ETOH {residue:<4} EOH  {name:4} "
        f"{list(MASSES).index(kind) + 1 if numbered_types else kind:<4} {charge:10.6f}"
        f"{MASSES[kind]:14.4f}           0"
        for i, (residue, name, kind, charge, _) in enumerate(_LISTED, 1)
    ]
    lines = [
        *("PSF CMAP", "", "       1 !NTITLE", " REMARKS ethanol", ""),
        *(f"{ATOMS:8} !NATOM", *atoms, ""),
        *section("NBOND: bonds", chains(2), 4),
        *section("NTHETA: angles", chains(3), 3),
        *section("NPHI: dihedrals", chains(4), 2),
        *section("NIMPHI: impropers", [(4, 0, 5, 7)], 2),
        *("       0 !NNB", "", "       0" * ATOMS, ""),
        *section("NCRTERM: cross-terms", [(1, 0, 4, 7, 0, 4, 7, 8)], 1),
    ]
    return write(path, "\n".join(lines))


def write_crd(path, coords=None):
    coords = samples.ethanol_coords() if coords is None else coords
    rows = [
        f"{i:5}{residue:5} EOH  {name:4}{x:10.5f}{y:10.5f}{z:10.5f} ETOH {residue:<4}   0.00000"
        for i, ((residue, name, *_), (x, y, z)) in enumerate(
            zip(_LISTED, 10 * coords, strict=True), 1
        )
    ]
    return write(path, "\n".join(["* ethanol", "*", f"{ATOMS:5}", *rows, ""]))


def write_restart(path, shape):
    """As CHARMM's leapfrog writes it. `shape` is the symmetric cell, in nm."""

    def block(head, rows):
        return [head, *("".join(f"{x:22.15E}" for x in row).replace("E", "D") for row in rows), ""]

    small = np.full((ATOMS, 3), 1e-3)
    lines = [
        *("REST    48     1  TRIC", "", "       1 !NTITLE followed by title", "* ethanol", ""),
        *block(" !CRYSTAL PARAMETERS", 10 * shape[np.tril_indices(3)].reshape(2, 3)),
        *(" !NATOM,NPRIV,NSTEP,NSAVC,NSAVV,JHSTRT,NDEGF,SEED,NSAVL", f"{ATOMS:12}{0:12}", ""),
        *block(" !XOLD, YOLD, ZOLD", 10 * samples.ethanol_coords()),
        *block(" !VX, VY, VZ", small),
        *block(" !X, Y, Z", small),
    ]
    return write(path, "\n".join(lines))


FORCEFIELD_ITP = """[ defaults ]
1 2 yes 0.5 0.8

[ atomtypes ]
CT 6 12.011 0.0 A 0.35 0.276
HC 1 1.008 0.0 A 0.25 0.125
OH 8 15.999 0.0 A 0.312 0.711
HO 1 1.008 0.0 A 0.0 0.0

[ bondtypes ]
CT CT 1 0.153 224262.4 ; a comment
CT HC 1 0.109 284512.0
CT OH 1 0.141 267776.0
#ifdef LONG
HO OH 1 0.12 462750.4
#else
HO OH 1 0.0945 462750.4
#endif

[ angletypes ]
HC CT HC 5 107.8 276.1 0.18 4500.0
CT CT HC 1 110.7 313.8
HC CT OH 1 109.5 292.9
CT CT OH 1 109.5 418.4
CT OH HO 1 108.5 460.2

[ dihedraltypes ]
X CT CT X 3 0.63 1.88 0.0 -2.51 0.0 0.0
X CT OH X 9 0.0 0.7 3
CT CT OH HO 9 0.0 0.67 3
CT CT OH HO 9 20.0 1.05 1

#define improper_C 180.0 \\
  4.6 2
"""


def write_top(path):
    """With its force field in a folder beside it."""

    def rows(length, function):
        return [
            " ".join([*(str(i + 1) for i in row), str(function(row))]) for row in chains(length)
        ]

    (path.parent / "sample.ff").mkdir(exist_ok=True)
    write(path.parent / "sample.ff" / "forcefield.itp", FORCEFIELD_ITP)
    lines = [
        *('#include "sample.ff/forcefield.itp"', "", "[ moleculetype ]", "Ethanol 3", "[ atoms ]"),
        *(f"{i} {kind} 1 EOH {name} {i} {q}" for i, (name, kind, q, _) in enumerate(ETHANOL, 1)),
        *("[ bonds ]", *rows(2, lambda row: 1), "[ pairs ]"),
        *(f"{row[0] + 1} {row[3] + 1} 1" for row in chains(4)),
        "[ angles ]",
        *rows(3, lambda row: 5 if ETHANOL[row[0]][1] == ETHANOL[row[2]][1] == "HC" else 1),
        *("[ dihedrals ]", *rows(4, lambda row: 9 if row[3] == 8 else 3)),
        *("1 6 5 8 4 improper_C", "5 1 7 8 2 30.0 50.0"),
        *("#ifdef POSRES", "[ position_restraints ]", "1 1 1000 1000 1000", "#endif"),
        *("[ system ]", "Three ethanols", "[ molecules ]", f"Ethanol {MOLECULES}", ""),
    ]
    return write(path, "\n".join(lines))


def write_gro(path, box=samples.TRICLINIC, digits=3):
    rows = [
        f"{residue:5}EOH  {name:>5}{i:5}" + "".join(f"{x:{digits + 5}.{digits}f}" for x in position)
        for i, ((residue, name, *_), position) in enumerate(
            zip(_LISTED, samples.ethanol_coords(), strict=True), 1
        )
    ]
    edges = "".join(f"{x:10.5f}" for x in box.ravel()[[0, 4, 8, 1, 2, 3, 5, 6, 7]])
    return write(path, "\n".join(["ethanol", f"{ATOMS:5}", *rows, edges, ""]))
