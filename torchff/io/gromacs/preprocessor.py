"""GROMACS's preprocessor: #include, #define and #ifdef. It only ever replaces text."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .. import files

_COMMAND = re.compile(r"#\s*(\w*)\s*(.*)")
_INCLUDED = re.compile(r'"([^"]+)"|<([^>]+)>')
_WORD = re.compile(r"\w+")
# Files or macros that repeat each other would otherwise fill the stack or the memory.
_DEEPEST = 50
_MOST_INCLUDES = 10_000
_LONGEST_LINE = 1_000_000


class Line(NamedTuple):
    path: Path
    number: int
    text: str

    def error(self, cause: str) -> ValueError:
        return ValueError(f"{self.path}: line {self.number}: {cause}")


def installed_folders() -> list[Path]:
    """Where GROMACS keeps its force fields. Its program is looked for, but never run."""
    folders = [Path(each) for each in os.environ.get("GMXLIB", "").split(os.pathsep) if each]
    if data := os.environ.get("GMXDATA"):
        folders.append(Path(data, "top"))
    programs = filter(None, map(shutil.which, ("gmx", "gmx_mpi", "gmx_d")))
    prefixes = [Path(program).resolve().parent.parent for program in programs]
    return folders + [
        each / "share/gromacs/top" for each in (*prefixes, Path("/usr/local/gromacs"))
    ]


class Preprocessor:
    def __init__(self, folders: Sequence[Path], defines: Mapping[str, str]) -> None:
        for folder in folders:
            if not folder.is_dir():
                raise FileNotFoundError(f"{folder}: no such folder for included files")
        self.folders, self.defines = list(folders), dict(defines)
        self.opened: list[Path] = []
        self.tested: set[str] = set()  # the macros that the files have asked about or used

    def lines(self, path: Path, parents: tuple[Path, ...] = ()) -> Iterator[Line]:
        """Those that apply, without comments and with macros replaced."""
        self.opened.append(path)
        conditions: list[tuple[bool, bool, Line]] = []  # whether it holds, whether after #else
        for line in _joined_lines(path):
            applies = all(holds for holds, _, _ in conditions)
            if not (match := _COMMAND.match(line.text)):
                if applies:
                    yield line._replace(text=self._expanded(line))
                continue
            command, argument = match.groups()
            if command in ("ifdef", "ifndef"):
                self.tested.add(name := _name(line, argument))
                conditions.append(((name in self.defines) == (command == "ifdef"), False, line))
            elif command in ("else", "endif"):
                if not conditions or (command == "else" and conditions[-1][1]):
                    raise line.error(f"this #{command} belongs to no #ifdef")
                holds, _, opening = conditions.pop()
                conditions += [(not holds, True, opening)] * (command == "else")
            elif command in ("if", "elif") or applies:
                yield from self._obey(line, command, argument, (*parents, path))
        if conditions:
            raise conditions[-1][2].error("this has no #endif: the file may be truncated")

    def _obey(
        self, line: Line, command: str, argument: str, parents: tuple[Path, ...]
    ) -> Iterator[Line]:
        if command == "include":
            if len(parents) > _DEEPEST or len(self.opened) > _MOST_INCLUDES:
                raise line.error("files include each other without end")
            yield from self.lines(self._locate(line, argument, parents[0]), parents)
        elif command == "define":
            name = _name(line, argument)
            self.defines[name] = argument[len(name) :].strip()
        elif command == "undef":
            self.defines.pop(_name(line, argument), None)
        elif command == "error":
            raise line.error(line.text)
        else:
            raise line.error(f"GROMACS has no #{command}")

    def _locate(self, line: Line, argument: str, top: Path) -> Path:
        if not (match := _INCLUDED.fullmatch(argument)):
            raise line.error(f"#include needs a name in quotes, got {argument!r}")
        name = (match[1] or match[2]).replace("\\", "/")
        for folder in (line.path.parent, top.parent, *self.folders, *installed_folders()):
            for candidate in (folder / name, folder / f"{name}.gz"):
                if candidate.is_file():
                    return candidate
        raise FileNotFoundError(
            f"{name} (included by {line.path}, line {line.number}): no such file: name its folder"
            " in include_dirs (--include-dir) or GMXLIB"
        )

    def _expanded(self, line: Line) -> str:
        text = line.text
        for _ in range(_DEEPEST):
            used = [word for word in _WORD.findall(text) if self.defines.get(word)]
            if not used:
                return text
            if len(text) + sum(len(self.defines[word]) for word in used) > _LONGEST_LINE:
                break
            self.tested.update(used)
            text = _WORD.sub(lambda word: self.defines.get(word[0]) or word[0], text)
        raise line.error("macros repeat each other without end")


def _name(line: Line, argument: str) -> str:
    if not argument:
        raise line.error(f"{line.text} needs a name")
    return argument.split()[0]


def _joined_lines(path: Path) -> Iterator[Line]:
    parts: list[str] = []
    for number, text in enumerate(files.read_text(path).split("\n"), 1):
        text = text.partition(";")[0].strip()
        parts.append(text.removesuffix("\\"))
        if not text.endswith("\\"):
            if joined := " ".join(parts).strip():
                yield Line(path, number - len(parts) + 1, joined)
            parts = []
