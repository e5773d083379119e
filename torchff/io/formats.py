"""Tells a file's format: by its suffix, and by its content where programs share a suffix."""

from __future__ import annotations

import re
from pathlib import Path

from . import files
from .charmm.coordinates import is_card, is_restart
from .tinker.coordinates import has_tinker_suffix
from .tinker.parameters import is_tinker_parameters

_SUFFIXES = {
    "PDB": (".pdb", ".ent"),
    "mmCIF": (".cif", ".mmcif", ".pdbx"),
    "prmtop": (".prmtop", ".parm7", ".parm"),
    "inpcrd": (".inpcrd", ".rst7", ".restrt", ".ncrst"),
    "trajectory": (".dcd", ".xtc"),
    "psf": (".psf",),
    "CHARMM parameters": (".par", ".rtf", ".str", ".inp"),
    "CHARMM crd": (".cor",),
    "CHARMM restart": (".res",),
    "gro": (".gro",),
    "Tinker xyz": (".xyz", ".txyz", ".arc"),
    "Tinker key": (".key",),
}
_GROMACS_LINE = re.compile(r"^[ \t]*(\[[ \t]*\w+[ \t]*\]|#[ \t]*include\b)", re.MULTILINE)
_AMBER_HEAD = re.compile(r".*\n[ \t]*\d+\s")
_CHARMM_LINE = re.compile(r"^[ \t]*(MASS|RESI|PRES)\w*[ \t]", re.MULTILINE | re.IGNORECASE)


def file_format(path: Path) -> str:
    suffix = files.suffix(path)
    if suffix in _BY_CONTENT:
        return _BY_CONTENT[suffix](path)
    if has_tinker_suffix(path):
        return "Tinker xyz"
    for name, suffixes in _SUFFIXES.items():
        if suffix in suffixes:
            return name
    known = " ".join([*(suffix for each in _SUFFIXES.values() for suffix in each), *_BY_CONTENT])
    hint = ": #include it in a .top file" if suffix == ".itp" else ""
    raise ValueError(f"{path}: expected a name that ends in one of {known}{hint}")


def _topology(path: Path) -> str:
    text = files.read_text(path)
    if text.lstrip().startswith(("%VERSION", "%FLAG")):
        return "prmtop"
    if _GROMACS_LINE.search(text):
        return "GROMACS top"
    if _CHARMM_LINE.search(text):
        return "CHARMM parameters"
    raise ValueError(
        f"{path}: expected a topology of AMBER (%FLAG sections), GROMACS ([ directives ]) or"
        " CHARMM (MASS records), found none of these"
    )


def _coordinates(path: Path) -> str:
    content = files.read_bytes(path)
    if content.startswith(b"CDF"):
        return "inpcrd"
    text = files.decode(path, content)
    if is_restart(text):
        return "CHARMM restart"
    if is_card(text):
        return "CHARMM crd"
    if not _AMBER_HEAD.match(text):
        raise ValueError(
            f"{path}: expected coordinates of AMBER (an atom count on line 2) or CHARMM (a title"
            " after stars, or REST), found neither"
        )
    return "inpcrd"


def _parameters(path: Path) -> str:
    return "Tinker parameters" if is_tinker_parameters(path) else "CHARMM parameters"


def _xml(path: Path) -> str:
    root = files.read_xml_root(path)
    if root == "ForceField":
        raise ValueError(
            f"{path}: this is a force field, not a serialised System: give it as the forcefield"
            " of a PDB or mmCIF file"
        )
    if root not in ("System", "State"):
        raise ValueError(f"{path}: expected a serialised OpenMM <System> or <State>, got <{root}>")
    return root


_BY_CONTENT = {
    ".top": _topology,
    ".crd": _coordinates,
    ".rst": _coordinates,
    ".xml": _xml,
    ".prm": _parameters,
}
