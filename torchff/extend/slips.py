"""Finds the mistakes in a header that compile, and would give wrong numbers in silence."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from .description import Description

# The preprocessor's mark of the next line's place. The flag 3 means a system header.
_MARK = re.compile(r'# (?P<line>\d+) "(?P<file>(?:[^"\\]|\\.)*)"(?P<flags>[ \d]*)')
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
_WHOLE = r"\d{1,18}(?![\w.'])"
# From the start of a product, since `k * 1 / 2` is right and `1 / 2 * k` is not.
_START = r"(?:[(,=?:{<>]|\breturn\b|[\w.)\]]\s*(?<![\d.][eE])[-+])[\s+-]*"
_QUOTIENT = re.compile(rf"{_START}(?=(?P<top>{_WHOLE})\s*/\s*(?P<bottom>{_WHOLE}))")
_CARET = re.compile(rf"(?<![\w.']){_WHOLE}\s*\^\s*-?{_WHOLE}")
_STATIC = re.compile(r"\bstatic\s+(?:const\s+)?N\s+(?P<name>\w+)\s*[={]")
_DEFINITION = re.compile(r"\benergy\s*\((?P<arguments>[^()]*)\)\s*(?:noexcept\s*|->\s*\w+\s*)*\{")


def find(preprocessed: str, term: Description, ours: Sequence[Path]) -> list[str]:
    """A message for each. `ours` are the folders of torchff's own sources."""
    lines = list(_users_lines(preprocessed, ours))
    code = "\n".join(text for _, text in lines)
    found = [*_whole_numbers(code), *_statics(code), *_misplaced(code, term)]
    places = [place for place, _ in lines]
    return [places[code.count("\n", 0, at)] + ": " + message for at, message in sorted(found)]


def _users_lines(preprocessed: str, ours: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """Each line's place, and its code without comments or strings."""
    file, line, is_users = "", 0, False
    for text in preprocessed.split("\n"):
        if mark := _MARK.fullmatch(text.rstrip()):
            escaped = os.fsencode(mark["file"])
            file = os.fsdecode(codecs.decode(escaped, "unicode_escape").encode("latin-1"))
            is_users = "3" not in mark["flags"] and not any(map(Path(file).is_relative_to, ours))
            line = int(mark["line"])
            continue
        if is_users:
            yield f"{file}:{line}", _QUOTED.sub('""', text)
        line += 1


def _whole_numbers(code: str) -> Iterator[tuple[int, str]]:
    for match in _QUOTIENT.finditer(code):
        top, bottom = int(match["top"]), int(match["bottom"])
        if bottom and top % bottom:
            message = f"{top}/{bottom} is {top // bottom} in C++. Write {top}.0/{bottom}"
            yield match.start("top"), message
    for match in _CARET.finditer(code):
        yield match.start(), f"{match[0]} is no power in C++. Write a power as pow(x, n)"


def _statics(code: str) -> Iterator[tuple[int, str]]:
    for match in _STATIC.finditer(code):
        yield match.start(), f"{match['name']} would keep its first value. Leave out `static`"


def _misplaced(code: str, term: Description) -> Iterator[tuple[int, str]]:
    for match in _DEFINITION.finditer(code) if term.formula is None else ():
        names = [re.split(r"\W", each.strip())[-1] for each in match["arguments"].split(",")]
        if objection := term.misplaced(names):
            yield match.start(), f"energy {objection}"
