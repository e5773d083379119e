"""Reads the coordinates that go with a psf, a GROMACS topology or a serialised System."""

from __future__ import annotations

from pathlib import Path

from .charmm.coordinates import read_card, read_restart
from .gromacs.coordinates import read_gro
from .listings import Listing, check_count
from .structures import list_mmcif, list_pdb
from .tinker.coordinates import list_structure
from .trajectory.reader import first_frame

_READERS = {
    "PDB": list_pdb,
    "mmCIF": list_mmcif,
    "gro": read_gro,
    "CHARMM crd": read_card,
    "CHARMM restart": read_restart,
    "Tinker xyz": list_structure,
}
COORDINATE_FORMATS = (*_READERS, "trajectory")


def read_coordinates(path: Path, file_format: str, owner: Path, atoms: int) -> Listing:
    """`owner` is the file that expects this many atoms."""
    if file_format == "trajectory":
        return Listing(first_frame(path, atoms))
    listing = _READERS[file_format](path)
    check_count(path, listing.frame, owner, atoms)
    return listing
