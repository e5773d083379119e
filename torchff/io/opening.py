"""Decides what a set of files is, and opens it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from . import files
from .amber import AmberSource
from .charmm.source import CharmmSource
from .coordinates import COORDINATE_FORMATS
from .files import FilePath
from .forcefield.documents import read_documents
from .forcefield.source import ForceFieldSource
from .formats import file_format
from .gromacs.source import GromacsSource, preprocessor
from .options import Options
from .serialized.source import SerializedSource
from .source import Source
from .structures import read_mmcif, read_pdb
from .tinker.source import TinkerSource, companions

STRUCTURE_READERS = {"PDB": read_pdb, "mmCIF": read_mmcif}
_PARAMETERS = "CHARMM parameters"
_TINKER = "Tinker xyz"
_NAMELESS = ("State", "trajectory")
# Each kind of topology: the formats of its coordinates, and how a message names the set.
_TOPOLOGIES = {
    "prmtop": (
        ("inpcrd", "trajectory"),
        "a prmtop with a trajectory, or a prmtop with an inpcrd or rst7",
    ),
    "psf": (COORDINATE_FORMATS, "a psf with one CHARMM crd or restart, PDB or trajectory"),
    "GROMACS top": (COORDINATE_FORMATS, "a GROMACS top with one gro, PDB or trajectory"),
    "System": (
        (*COORDINATE_FORMATS, "State"),
        "a serialised System with a PDB, mmCIF or gro file, a State or trajectory, or one of each",
    ),
}


def read_source(paths: list[Path], forcefield: Sequence[FilePath], options: Options) -> Source:
    named = [(path, file_format(path)) for path in paths]
    topologies = [each for each in named if each[1] in _TOPOLOGIES]
    path, kind = topologies[0] if topologies else (None, "")
    options.check_input(kind)
    if path is None and any(other == _TINKER for _, other in named):
        return TinkerSource(*_tinker_files(paths, forcefield))
    if path is None:
        return _structure_source(named, forcefield, options)
    parameters = [each for each, other in named if other == _PARAMETERS and kind == "psf"]
    rest = [each for each in named if each is not topologies[0] and each[0] not in parameters]
    formats, wanted = _TOPOLOGIES[kind]
    structures = [each for each in rest if each[1] not in _NAMELESS]
    frames = [each for each in rest if each[1] in _NAMELESS]
    most = max(len(structures), len(frames)) if kind == "System" else len(rest)
    if most != 1 or any(other not in formats for _, other in rest):
        raise _mismatch(wanted, named)
    if kind == "psf":
        parameters += _charmm_files(forcefield)
        if not parameters:
            raise ValueError(
                f"{path}: a psf needs CHARMM's parameter files, such as par_all36_prot.prm with"
                " toppar_water_ions.str, got none"
            )
        return CharmmSource(path, parameters, *rest[0])
    if forcefield:
        raise ValueError(f"{path}: a {kind} holds its own parameters, and takes no forcefield")
    if kind == "prmtop":
        return AmberSource(path, rest[0][0], options.needs_box_from_file())
    if kind == "System":
        return SerializedSource(path, next(iter(structures), None), next(iter(frames), None))
    return GromacsSource(path, *rest[0], options)


def lacks_coordinates(paths: Sequence[Path]) -> bool:
    """Whether these files hold a topology and nothing to place its atoms."""
    kinds = set(map(file_format, paths))
    return bool(kinds & _TOPOLOGIES.keys()) and kinds <= {*_TOPOLOGIES, _PARAMETERS}


def files_read(
    paths: Sequence[Path], forcefield: Sequence[FilePath], options: Options
) -> list[Path]:
    """With those that others include."""
    kinds = {file_format(path): path for path in paths}
    if "GROMACS top" in kinds:
        reader = preprocessor(options)
        list(reader.lines(kinds["GROMACS top"]))
        return [*paths, *reader.opened]
    if kinds.keys() & _TOPOLOGIES.keys():
        return [*paths, *map(Path, forcefield)]
    if _TINKER in kinds:
        parameters, key = companions(*_tinker_files(paths, forcefield))
        return [*paths, *parameters, *filter(None, [key])]
    return [*paths, *read_documents(forcefield)]


def _tinker_files(paths: Sequence[Path], forcefield: Sequence[FilePath]) -> tuple[Path, list[Path]]:
    """The structure, and its parameter and key files."""
    structure = next(path for path in paths if file_format(path) == _TINKER)
    others = [*(path for path in paths if path is not structure), *map(Path, forcefield)]
    for path in others:
        if files.suffix(path) not in (".prm", ".key"):
            raise ValueError(
                f"{structure}: a Tinker structure takes only Tinker's .prm and .key files,"
                f" got {path}"
            )
    return structure, others


def _structure_source(
    named: list[tuple[Path, str]], forcefield: Sequence[FilePath], options: Options
) -> Source:
    if len(named) != 1 or named[0][1] not in STRUCTURE_READERS:
        raise _mismatch(
            "one PDB or mmCIF file, or coordinates with a prmtop, psf, GROMACS top or serialised"
            " System, or a Tinker xyz file",
            named,
        )
    ((path, kind),) = named
    topology, frame = STRUCTURE_READERS[kind](path)
    if not forcefield:
        raise ValueError(
            f"{path}: a structure needs a forcefield, such as amber14-all.xml with"
            " amber14/tip3p.xml, got none"
        )
    return ForceFieldSource(topology, frame, forcefield, options.implicit_solvent)


def _charmm_files(names: Sequence[FilePath]) -> list[Path]:
    paths = [Path(name) for name in names]
    for path in paths:
        if path.suffix.lower() == ".xml" or file_format(path) != _PARAMETERS:
            raise ValueError(
                f"{path}: a psf takes CHARMM's own topology, parameter and stream files as its"
                " forcefield"
            )
    return paths


def _mismatch(wanted: str, named: list[tuple[Path, str]]) -> ValueError:
    given = ", ".join(f"{path} ({kind})" for path, kind in named)
    return ValueError(f"expected {wanted}, got {given or 'no file'}")
