"""Reads force-field XML files without letting them run code."""

from __future__ import annotations

import os
from collections.abc import Sequence
from io import StringIO
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from .. import files
from ..extras import require
from ..files import FilePath

SCRIPTS = ("Script", "InitializationScript")
_CHARMM_SUFFIXES = (".prm", ".par", ".rtf", ".str")
_BOOLEANS = ("True", "False", "1", "0")
_AMOEBA_SCALES = {
    f"{kind}1{place}Scale": scale
    for kind, first, scales in (
        ("mpole", 2, (0, 0, 0.4, 0.8)),
        ("polar", 2, (0, 0, 1, 1)),
        ("direct", 1, (0, 1, 1, 1)),
        ("mutual", 1, (1, 1, 1, 1)),
    )
    for place, scale in enumerate(scales, first)
} | {"polar14Intra": 0.5}


def read_forcefield(names: Sequence[FilePath]) -> Any:
    """An `openmm.app.ForceField`. OpenMM is handed the checked text, and opens no file itself."""
    texts = [
        StringIO(ElementTree.tostring(root, encoding="unicode"))
        for root in read_documents(names).values()
    ]
    with files.blame(f"{', '.join(map(str, names))}: not a valid force field"):
        return require("openmm.app").ForceField(*texts)


def read_documents(names: Sequence[FilePath]) -> dict[Path, ElementTree.Element]:
    """The named files, then those that they include, each once."""
    documents = {}
    queue = [_locate(Path(name), None) for name in names]
    for path in queue:
        if path.resolve() in documents:
            continue
        root = documents[path.resolve()] = _parse(path)
        for include in root.findall("Include"):
            if "file" not in include.attrib:
                raise ValueError(f"{path}: <Include> must have the attribute file")
            queue.append(_locate(Path(include.attrib["file"]), path))
            root.remove(include)
    return documents


def installed_file(name: str) -> str:
    """One of OpenMM's own, whatever the working directory holds."""
    return str(_installed_folders()[0] / name)


def locate_beside(name: Path, document: Path) -> Path:
    """A file that `document` names: beside it or among OpenMM's, whatever the working directory."""
    for folder in (document.parent, *_installed_folders()):
        if (path := folder / name.expanduser()).is_file():
            return path
    raise FileNotFoundError(f"{name}: no such file, beside {document} or among OpenMM's")


def _installed_folders() -> list[Path]:
    """OpenMM's own data, and that of packages that have registered theirs with it."""
    folders = require("openmm.app.forcefield")._getDataDirectories()
    return [Path(os.path.realpath(folder)) for folder in folders]


def _locate(name: Path, included_by: Path | None) -> Path:
    beside = [] if included_by is None else [included_by.parent]
    for folder in (*beside, Path(), *_installed_folders()):
        if (folder / name).is_file():
            return folder / name
    origin = "" if included_by is None else f" (included by {included_by})"
    raise FileNotFoundError(f"{name}{origin}: no such file, here or among OpenMM's force fields")


def _parse(path: Path) -> ElementTree.Element:
    if files.suffix(path) in _CHARMM_SUFFIXES:
        raise ValueError(
            f"{path}: expected force-field XML: CHARMM's own files need a psf, and"
            " Tinker's an xyz file"
        )
    root = files.read_xml(path)
    if root.tag != "ForceField":
        hint = ": name it beside the coordinates, not as a forcefield" * (root.tag == "System")
        raise ValueError(f"{path}: expected a <ForceField> document, got <{root.tag}>{hint}")
    if not any(map(path.parent.resolve().is_relative_to, _installed_folders())):
        for element in root:
            _check_element(path, element)
    return root


def _check_element(path: Path, element: ElementTree.Element) -> None:
    if element.tag in SCRIPTS:
        raise ValueError(
            f"{path}: <{element.tag}> holds Python code, which torchff does not run: if you trust"
            " the file, build the system with OpenMM and pass it to torchff.from_openmm"
        )
    # OpenMM passes this attribute to eval().
    if (value := element.get("useDispersionCorrection", "True")) not in _BOOLEANS:
        raise ValueError(f"{path}: useDispersionCorrection must be True or False, got {value!r}")
    # OpenMM skips these in silence.
    for name, fixed in _AMOEBA_SCALES.items() if element.tag == "AmoebaMultipoleForce" else ():
        with files.blame(f"{path}: {name}"):
            if float(value := element.get(name, str(fixed))) != fixed:
                raise ValueError(f"expected {fixed}, the only scale that OpenMM has, got {value}")
    if (
        element.tag.endswith("Force")
        and element.tag not in require("openmm.app.forcefield").parsers
    ):
        raise ValueError(f"{path}: <{element.tag}> is not a force that OpenMM knows")
