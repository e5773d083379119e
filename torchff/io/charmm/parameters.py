"""Reads CHARMM's topology, parameter and stream files, which are told apart by their content."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from .. import files
from ..extras import require

# CHARMM reads four letters of a keyword.
_SECTIONS = {
    "ATOM": "ATOMS",
    "BOND": "BONDS",
    **dict.fromkeys(["ANGL", "THET"], "ANGLES"),
    **dict.fromkeys(["DIHE", "PHI"], "DIHEDRALS"),
    **dict.fromkeys(["IMPR", "IMPH"], "IMPROPER"),
    "CMAP": "CMAP",
    **dict.fromkeys(["NONB", "NBON"], "NONBONDED"),
    "NBFI": "NBFIX",
    "THOL": "THOLE",
    "HBON": "HBOND",
}
# How many atom types start an entry, and how many numbers may follow them.
_ENTRIES = {
    "BONDS": (2, (2,)),
    "ANGLES": (3, (2, 4)),
    "DIHEDRALS": (4, (3,)),
    "IMPROPER": (4, (2, 3)),
    "NONBONDED": (1, (3, 6)),
    "NBFIX": (2, (2, 4)),
}
_TOPOLOGY_KEYWORDS = ("RESI", "PRES", "DECL", "DEFA", "AUTO")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([ED][-+]?\d{1,2})?")

Line = tuple[int, list[str]]  # its number and words


class Parameters:
    """An `openmm.app.CharmmParameterSet`, and what that would read wrongly or not at all.

    Files count in the order given, but all atom types are defined first. Otherwise an NBFIX for a
    later file's type would be dropped, and a repeated MASS would erase its type's parameters.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self.set = require("openmm.app").CharmmParameterSet()
        self.names_by_number: dict[int, set[str]] = defaultdict(set)
        self.refusals: dict[tuple[str, ...], str] = {}  # by section and types, if they are used
        self._periodicities: dict[tuple[str, ...], set[float]] = {}
        blocks = [(path, *block) for path in paths for block in _blocks(path)]
        masses: dict[str, list[str]] = {}
        for path, is_topology, lines in blocks:
            for number, words in lines:
                if is_topology and words[0][:4] in ("READ", "NONB", "NBON", "NBFI"):
                    raise ValueError(f"{path}: line {number}: the topology above it has no END")
                if words[0] == "MASS":
                    with files.blame(f"{path}: line {number} is not a valid MASS record"):
                        self.set.readTopologyFile([" ".join(words)])
                    self.names_by_number[int(words[1])].add(words[2])
                    # Only topology files give the element.
                    masses[words[2]] = max(words, masses.get(words[2], []), key=len)
        numbered = dict(self.set.atom_types_int)
        self.set.readTopologyFile([" ".join(words) for words in masses.values()])
        types = self.set.atom_types_str
        self.set.atom_types_int = {number: types[each.name] for number, each in numbered.items()}
        for path, is_topology, lines in blocks:
            if not is_topology:
                self._read(path, lines)

    def _read(self, path: Path, lines: list[Line]) -> None:
        text, section = [], None
        periodicities: dict[tuple[str, ...], set[float]] = defaultdict(set)
        for number, words in lines:
            where = f"{path}: line {number}"
            if words[0] == "END":
                section = None
            elif words[0][:4] in _SECTIONS:
                section = _SECTIONS[words[0][:4]]
                if section == "NONBONDED" and any(word.startswith("GEOM") for word in words):
                    raise ValueError(f"{where}: torchff does not read the combination rule GEOM")
                text.append(" ".join([section, *words[1:]]))
            elif section in _ENTRIES:
                types, values = _entry(where, section, words)
                if section == "NONBONDED" and types[0] not in self.set.atom_types_str:
                    continue  # an atom of this type is reported as such
                self._note(where, section, types, values)
                if section == "DIHEDRALS":
                    periodicities[_key(section, types)].add(values[1])
                text.append(" ".join([*types, *map(repr, values)]))
            elif section == "CMAP":
                text.append(" ".join(words))
            elif section in (None, "ATOMS") and words[0] != "MASS":
                raise ValueError(f"{where} is in no section of parameters: {' '.join(words)!r}")
        for key, found in periodicities.items():
            if self._periodicities.setdefault(key, found) - found:
                self.refusals[key] = (
                    f"{path} defines the dihedral {' '.join(key[1:])} again with fewer terms,"
                    " which OpenMM would merge with the earlier ones: keep one definition"
                )
            self._periodicities[key] |= found
        with files.blame(f"{path}: not a valid CHARMM parameter file"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a later file is meant to replace earlier entries
            self.set.readParameterFile(text)

    def _note(self, where: str, section: str, types: list[str], values: list[float]) -> None:
        key, what = _key(section, types), None
        if section == "DIHEDRALS" and values[0] and not (values[1] > 0 and values[1] % 1 == 0):
            what = f"a dihedral of multiplicity {values[1]:g}"
        elif section == "IMPROPER" and len(values) == 3 and values[0] and values[1]:
            what = "an improper with a multiplicity other than 0"
        elif section == "NONBONDED" and values[1] > 0:
            what = "a positive well depth, which CHARMM takes for a number of electrons"
        if what:
            self.refusals[key] = f"{where}: torchff does not read {what}"
        elif section != "DIHEDRALS":
            self.refusals.pop(key, None)

    def check_used(self, section: str, table: dict[Any, Any], used: set[int]) -> None:
        """`used` holds the `id` of each entry that the system takes from `table`."""
        for (kind, *types), message in self.refusals.items():
            entry = table.get(tuple(types) if len(types) > 1 else types[0])
            entries = entry if isinstance(entry, list) else [entry]
            if kind == section and any(id(each) in used for each in entries):
                raise ValueError(message)


def _key(section: str, types: list[str]) -> tuple[str, ...]:
    return (section, *min(types, types[::-1]))


def _entry(where: str, section: str, words: list[str]) -> tuple[list[str], list[float]]:
    width, counts = _ENTRIES[section]
    # CHARMM passes over a remark that lacks its "!".
    words = words[:width] + list(takewhile(lambda word: not word.isalpha(), words[width:]))
    if len(words) - width not in counts or not all(map(_NUMBER.fullmatch, words[width:])):
        raise ValueError(
            f"{where}: an entry of {section} must have {' or '.join(map(str, counts))} numbers"
            f" after its atom types, got {' '.join(words)!r}"
        )
    return words[:width], [float(word.replace("D", "E")) for word in words[width:]]


def _lines(path: Path) -> list[Line]:
    """In upper case, without titles and comments, and with continued lines joined."""
    lines: list[Line] = []
    is_continued = False
    for number, line in enumerate(files.read_text(path).upper().split("\n"), 1):
        line = line.partition("!")[0].strip()
        if not line or line.startswith("*"):
            continue
        if not is_continued:
            lines.append((number, []))
        lines[-1][1].extend(line.removesuffix("-").split())
        is_continued = line.endswith("-")
    return [line for line in lines if line[1]]


def _blocks(path: Path) -> Iterator[tuple[bool, list[Line]]]:
    """Each topology or set of parameters in a file, after whether it is a topology."""
    lines = _lines(path)
    keywords = {words[0][:4] for _, words in lines}
    if keywords & {"READ", "STRE"}:
        yield from _stream_blocks(path, lines)
        return
    if not keywords & {"MASS", *_SECTIONS, *_TOPOLOGY_KEYWORDS}:
        raise ValueError(f"{path}: expected a CHARMM topology, parameter or stream file")
    # Files are joined, or stripped of their commands, for NAMD.
    ends = [i + 1 for i, (_, words) in enumerate(lines) if words[0] == "END"]
    if any(words[0][:4] != "RETU" for _, words in lines[max(ends, default=0) :]):
        raise _no_end(path)
    for start, end in pairwise([0, *ends]):
        own = {words[0][:4] for _, words in lines[start:end]}
        yield bool(own & set(_TOPOLOGY_KEYWORDS)) or not own & set(_SECTIONS), lines[start:end]


def _stream_blocks(path: Path, lines: list[Line]) -> Iterator[tuple[bool, list[Line]]]:
    rest, conditions = iter(lines), 0
    for number, words in rest:
        short = [word[:4] for word in words]
        where, command = f"{path}: line {number}", short[0]
        if command == "RETU" and not conditions:
            return
        conditions += (command == "IF" and short[-1] == "THEN") - (command == "ENDI")
        if command == "STRE" or (command == "READ" and {"NAME", "UNIT"} & set(short)):
            raise ValueError(f"{where} reads another file: name those files themselves instead")
        jumps = command in ("IF", "GOTO") and {"GOTO", "READ", "STRE", "RETU"} & set(short)
        if jumps or (conditions and command in ("READ", "RETU")):
            raise ValueError(
                f"{where}: torchff does not run CHARMM's conditions and jumps: leave in the file"
                " only the sections that apply"
            )
        if command in _SECTIONS:
            raise ValueError(f"{where}: {words[0]} must follow a READ command")
        if command == "READ":
            if short[1:2] not in (["RTF"], ["PARA"]):
                raise ValueError(f"{where}: expected READ RTF or READ PARA, got {' '.join(words)}")
            block = []
            for line in rest:
                if line[1][0] == "END":
                    break
                block.append(line)
            else:
                raise _no_end(path)
            yield short[1] == "RTF", block


def _no_end(path: Path) -> ValueError:
    return ValueError(
        f"{path}: its last section has no END, so the file may be truncated: if it is whole, add"
        " the line END"
    )
