"""A box of AMOEBA water (Ren and Ponder, 2003), as Tinker's files."""

from sample_tinker import HEADER

import torchff

PARAMETERS = """
atom 1 1 O "Water O" 8 15.999 2
atom 2 2 H "Water H" 1 1.008 1
vdw 1 3.405 0.11
vdw 2 2.655 0.0135 0.91
bond 1 2 556.85 0.9572
angle 2 1 2 48.7 108.5
ureybrad 2 1 2 -7.6 1.5537
multipole 1 -2 -2 -0.51966
    0 0 0.14279
    0.37928
    0 -0.41809
    0 0 0.03881
multipole 2 1 2 0.25983
    -0.03859 0 -0.05818
    -0.03673
    0 -0.10739
    -0.00203 0 0.14412
polarize 1 0.837 0.39 2
polarize 2 0.496 0.39 1
"""


def write_amoeba_water(folder, molecules=216):
    """The first of the built-in box's molecules. Returns the path of the structure."""
    _, coords, box, _ = torchff.water_box(1)
    cell = [*(10 * box.diag()).tolist(), 90, 90, 90]
    lines = [f"{3 * molecules} water", " ".join(f"{each:.6f}" for each in cell)]
    for atom, place in enumerate((10 * coords[: 3 * molecules]).tolist()):
        oxygen = atom - atom % 3 + 1
        name, rest = ("H", f"2 {oxygen}") if atom % 3 else ("O", f"1 {oxygen + 1} {oxygen + 2}")
        lines.append(f"{atom + 1} {name} {' '.join(f'{each:.6f}' for each in place)} {rest}")
    (folder / "water.prm").write_text(HEADER + PARAMETERS)
    (folder / "water.key").write_text("parameters water.prm\newald\nvdw-cutoff 9\n")
    (folder / "water.xyz").write_text("\n".join(lines) + "\n")
    return folder / "water.xyz"
