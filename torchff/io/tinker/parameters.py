"""Reads Tinker's parameter and key files, which share one syntax."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from .. import files
from . import keywords
from .fields import is_integer, is_real, real
from .keywords import Value

_QUOTED = re.compile(r'"[^"]*"')
_COMMENT = re.compile(r"[#!].*")
_AUTHOR = re.compile(r"[^\W\d_]+[,.]")
_POLARIZATION = re.compile(r"mutual|direct|opt\d?|tcg\d?", re.IGNORECASE)
_OWN_LINE = re.compile(
    r'^[ \t]*(atom\s+\d+\s[^\n]*"|(vdw|multipole|polarize|bond|angle|torsion)[ \t]+\d+[ \t])',
    re.MULTILINE | re.IGNORECASE,
)
_RECORDS = keywords.RECORDS | keywords.UNSUPPORTED_BY_TYPE | keywords.UNSUPPORTED_BY_CLASS
_DEFAULTS = keywords.FREE | {name: choice[0] for name, choice in keywords.CHOICES.items()}
_MULTIPOLE_ROWS = (3, 1, 2, 3)  # the dipole, then the quadrupole's lower triangle


class Line(NamedTuple):
    where: str
    words: list[str]
    text: str
    number: int


class AtomType(NamedTuple):
    atom_class: int
    atomic_number: int
    mass: float


class Entry(NamedTuple):
    atoms: tuple[int, ...]  # types or classes
    values: list[float]
    where: str


class Setting(NamedTuple):
    value: Value
    where: str


def is_tinker_parameters(path: Path) -> bool:
    return bool(_OWN_LINE.search(files.read_text(path)))


def named_files(key: Path) -> list[Path]:
    """Those of the keyword `parameters`, which may leave out the suffix."""
    found = []
    for line in _lines(key):
        if line.words[0].lower() != "parameters":
            continue
        if len(line.words) < 2:
            raise ValueError(f"{line.where}: parameters must name a file, got none")
        quoted = _QUOTED.search(line.text)
        if (name := quoted[0][1:-1] if quoted else line.words[1]).lower() == "none":
            continue
        path = key.parent / Path(name).expanduser()
        candidates = [each for each in (Path(f"{path}.prm"), path) if each.is_file()]
        if not candidates:
            raise FileNotFoundError(
                f"{line.where}: there is no file {name} or {name}.prm: give the parameter files as"
                " the forcefield"
            )
        found.append(candidates[0])
    return found


class Parameters:
    """Later files replace what earlier ones define, and the key file comes last."""

    def __init__(self, paths: Sequence[Path], key: Path | None) -> None:
        self.types: dict[int, AtomType] = {}
        self.entries: dict[str, list[Entry]] = defaultdict(list)  # those that prevail come first
        self.settings: dict[str, Setting] = {}
        self.mesh: list[int] = []
        self.predates_anglep = False
        for path in paths:
            self._read(path, is_key=False)
        if key:
            self._read(key, is_key=True)
        self.predates_anglep &= not self.entries["anglep"]

    def number(self, name: str) -> float:
        return float(self._value(name))

    def word(self, name: str) -> str:
        return str(self._value(name))

    def _value(self, name: str) -> Value:
        return self.settings[name].value if name in self.settings else _DEFAULTS[name]

    def table(self, keyword: str, either_way: bool = True) -> dict[tuple[int, ...], Entry]:
        """With `either_way`, an entry is also found by its atoms in reverse."""
        found: dict[tuple[int, ...], Entry] = {}
        for entry in reversed(self.entries[keyword]):
            found |= dict.fromkeys([entry.atoms, entry.atoms[::-1]][: 1 + either_way], entry)
        return found

    def check_choice(self, name: str) -> None:
        if name not in self.settings and name not in _DEFAULTS:
            return
        allowed = keywords.KEY_CHOICES.get(name) or keywords.CHOICES[name][1]
        value = self._value(name)
        if isinstance(value, str) and value in allowed:
            return
        if isinstance(value, float) and any(
            math.isclose(value, float(each), rel_tol=1e-5) for each in allowed
        ):
            return
        where = self.settings[name].where if name in self.settings else "by Tinker's default"
        raise ValueError(
            f"{name} must be {' or '.join(map(str, allowed))} for torchff, got {value} ({where})"
        )

    def check_unsupported(self, types: set[int]) -> None:
        classes = {self.types[each].atom_class for each in types}
        for names, present in (
            (keywords.UNSUPPORTED_BY_TYPE, types),
            (keywords.UNSUPPORTED_BY_CLASS, classes),
        ):
            for name in names:
                for entry in self.entries[name]:
                    if set(entry.atoms) <= present | {0}:
                        raise ValueError(
                            f"torchff does not support {name}, and this system has the atoms of"
                            f" the one at {entry.where}"
                        )

    def _read(self, path: Path, is_key: bool) -> None:
        own: dict[str, list[Entry]] = defaultdict(list)
        form, citation = self.settings.get("opbendtype"), None
        for line in (lines := _lines(path)):
            name, rest = line.words[0].lower(), line.words[1:]
            name = keywords.ALIASES.get(name, name)
            # A parameter file holds prose, which may start with any word.
            is_prose = not is_key and not (rest and _looks_numeric(rest[0]))
            if name == "atom" and not is_prose:
                self._add_type(line)
            elif name in _RECORDS and not is_prose:
                own[name].append(_entry(name, line, lines))
            elif name in _DEFAULTS:
                if isinstance(_DEFAULTS[name], float) and not is_prose:
                    self.settings[name] = Setting(_numbers(line, rest, (1,))[0], line.where)
                elif isinstance(_DEFAULTS[name], str) and (is_key or _makes_choice(name, rest)):
                    self.settings[name] = Setting("".join(rest[:1]).upper(), line.where)
            elif name == "vdw-correction":
                self.settings[name] = Setting("", line.where)
            elif is_key and _is_citation(line, after=citation):
                citation = line
            elif is_key or _is_switch(name, rest):
                self._add_key_setting(name, line)
        # Only a whole force field tells its age. A ligand's file may lack anglep by choice.
        self.predates_anglep |= "opbend" in own and self.settings.get("opbendtype") != form
        for name, entries in own.items():
            # Tinker searches most of a parameter file from the top, and overwrites the rest.
            last_prevails = name != "multipole" and (is_key or _RECORDS[name].atoms == 1)
            self.entries[name][:0] = entries[::-1] if last_prevails else entries

    def _add_type(self, line: Line) -> None:
        """Its number, its class if that is another, its name, a description, and three numbers."""
        words = line.words[1:]
        place = words.index('""') if '""' in words else 0
        if place not in (2, 3) or not all(map(is_integer, words[: place - 1])):
            raise _malformed(line, "a type, a class, a name and a description in quotes")
        atomic_number, mass, _ = _numbers(line, words[place + 1 :], (3,))
        if int(words[0]) < 1 or not (
            atomic_number.is_integer() and 0 <= atomic_number <= 116 and mass >= 0
        ):
            raise _malformed(line, "a positive type, an atomic number and a mass")
        self.types[int(words[0])] = AtomType(int(words[place - 2]), int(atomic_number), mass)

    def _add_key_setting(self, name: str, line: Line) -> None:
        if name == "ewald":
            self.settings[name] = Setting("", line.where)
        elif name in keywords.KEY_NUMBERS or name in keywords.KEY_CHOICES:
            values = _numbers(line, line.words[1:], (1, 2, 3) if name == "pme-grid" else (1,))
            if min(values) <= 0:
                raise _malformed(line, "positive numbers")
            for each in keywords.CUTOFFS if name == "cutoff" else [name]:
                self.settings[each] = Setting(values[0], line.where)
            if name == "pme-grid":
                self.mesh = [int(each) for each in [*values, values[0], values[0]][:3]]
        elif name != "parameters" and name not in keywords.WITHOUT_EFFECT:
            raise ValueError(
                f"{line.where}: torchff does not support the keyword {line.words[0]}: put a #"
                " before it to go without"
            )


def _lines(path: Path) -> Iterator[Line]:
    for number, text in enumerate(files.stream_lines(path), 1):
        if words := _COMMENT.sub("", _QUOTED.sub(' "" ', text)).split():
            yield Line(f"{path}: line {number}", words, text.strip(), number)


def _is_citation(line: Line, after: Line | None) -> bool:
    """Poltype leaves one in its key files, with no # before it."""
    if after and line.number == after.number + 1:
        name = line.words[0].lower()
        is_words = all(word.rstrip(",.").isalpha() for word in line.words[:4])
        if len(line.words) >= 4 and is_words and not _is_switch(name, line.words[1:]):
            return name not in ("ewald", "solvate", "rattle", "freeze")
    return len(line.words) >= 4 and bool(_AUTHOR.fullmatch(line.words[0]))


def _makes_choice(name: str, rest: list[str]) -> bool:
    """A remark may follow the choice, but a sentence may start with two of these keywords."""
    if name in ("polarization", "penetration") and len(rest) > 1:
        return bool(_POLARIZATION.fullmatch(rest[0]))
    return bool(rest)


def _is_switch(name: str, rest: list[str]) -> bool:
    is_only = name.endswith("term") and "".join(rest[:1]).lower() == "only"
    return is_only or name in keywords.UNSUPPORTED_SWITCHES


def _looks_numeric(word: str) -> bool:
    """With a letter O for a zero, too."""
    return any(map(str.isdigit, word[:3])) and (not word[0].isalpha() or word[:2] in ("O.", "o."))


def _malformed(line: Line, expected: str) -> ValueError:
    return ValueError(f"{line.where} must hold {expected}, got {' '.join(line.text.split())!r}")


def _numbers(line: Line, words: Sequence[str], sizes: Sequence[int]) -> list[float]:
    """A remark may follow them."""
    found = list(takewhile(is_real, words))
    if any(map(_looks_numeric, words[len(found) : len(found) + 1])):
        raise _malformed(line, f"numbers such as -1.5, unlike {words[len(found)]}")
    if len(found) not in sizes:
        counts = " or ".join(map(str, sizes)) if len(sizes) < 9 else f"at least {sizes[0]}"
        raise _malformed(line, f"{counts} value{'s' * (sizes[-1] > 1)}")
    return [real(word) for word in found]


def _entry(name: str, line: Line, lines: Iterator[Line]) -> Entry:
    """It takes the lines that continue this one."""
    count, sizes = _RECORDS[name]
    atoms, words = line.words[1 : 1 + count], line.words[1 + count :]
    if len(atoms) < count or not all(map(is_integer, atoms)):
        raise _malformed(line, f"{count} types or classes")
    if min(map(int, atoms)) < 0:
        raise ValueError(f"{line.where}: torchff does not support {name} for single atoms")
    values = _numbers(line, words, sizes)

    def next_row(row_sizes: Sequence[int]) -> list[float]:
        if (row := next(lines, None)) is None:
            raise ValueError(f"{line.where}: the file ends within this {name}")
        return _numbers(row, row.words, row_sizes)

    if name == "multipole":
        if not all(map(is_integer, words[: len(values) - 1])) or is_integer(words[len(values) - 1]):
            raise _malformed(line, "types, and then a charge with a decimal point")
        values[-1:-1] = [0.0] * (4 - len(values))
        values += [value for size in _MULTIPOLE_ROWS for value in next_row((size,))]
    elif name == "polarize":
        if is_integer(words[1]) or not all(map(is_integer, words[2 : len(values)])):
            raise _malformed(line, "a polarizability and one Thole factor, unlike AMOEBA+'s two")
        if min(values[:2]) < 0:
            raise _malformed(line, "a polarizability and a Thole factor that are not negative")
    elif name == "tortors":
        while len(values) < 2 + 3 * values[0] * values[1]:
            values += next_row((3, 6, 9, 12))
    return Entry(tuple(map(int, atoms)), values, line.where)
