"""Boils a compiler's output down to the user's own lines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .description import Description

# GCC and clang write file:line:column, and nvcc file(line).
_PLACE = re.compile(r"(?P<file>\S.*?)(?::(?P<line>\d+)(?::(?P<column>\d+))?|\((?P<at>\d+)\)): (.*)")
_ERROR = re.compile(r"(?:fatal |catastrophic )?error(?: #[\d\-D]+)?: (.*)")
_MOST_ERRORS, _MOST_CHARACTERS = 3, 300
_PLAIN_NAMES = [
    (r"(::)?torchff::\w+::(kit::)?|(?<![\w:])kit::", ""),
    (r"\bNumber<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>", "N"),
    (r"\bCondition<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>", "comparison"),
    (r"\bN::X\b", "N"),
    (r"\bN::Test\b", "comparison"),
    (r" \{aka '[^']*'\}| \(aka '[^']*'\)", ""),
    (r"^static.assert(ion)? failed( due to requirement '[^']*')?:? ", ""),
]
_TO_PLAIN = r"conver.*'(const )?N' to .*'(const )?(double|float|int)"
_NO_TYPE = r"'N' does not name a type|unknown type name 'N'"
# What an error says, what its line holds, and the remedy. The first that fits is given.
_HINTS = [
    ("__host__", "", "Mark each function TORCHFF_INLINE"),
    (r"stray '\\37[67]'|UTF-16", "", "Save the file as UTF-8"),
    ("local class", "^$", "A closing brace may be missing"),
    ("no matching function", "std::", "Call it without std::"),
    (
        r"operator\^|invalid operands|unary '\*'|indirection",
        r"\w.*\^|\*\*",
        "Write a power as pow(x, n)",
    ),
    ("to 'bool'", "", "Write select(x, a, b) in place of `if` or `?:`"),
    ("operand.*'comparison'", "", "A comparison is no number: write select(r < x, a, b)"),
    ("'(pi|PI|Pi)'", "", "Write kPi"),
    (
        f"{_TO_PLAIN}|no matching function",
        r"\b(fabs|fmin|fmax|fmod|cbrt|hypot|round|expm1|log1p|log10|log2|(exp|log|sqrt|pow)f)\b",
        "Of <cmath>, N has sqrt exp log pow abs min max floor ceil erf erfc, and the"
        " trigonometric and hyperbolic functions",
    ),
    (_TO_PLAIN, ".", "Give the type N to whatever depends on the arguments"),
    ("is ambiguous", "", "torchff may have that name too: use its own, or rename yours"),
]


class _Note(NamedTuple):
    file: str
    line: int
    column: int | None
    text: str


def summary(output: str, term: Description, header: Path, ours: list[Path]) -> str:
    """`ours` are the folders of torchff's own sources."""
    found: dict[tuple[str, int] | None, str] = {}
    for error, place in _errors(output, ours):
        text = error.text
        for pattern, plain in _PLAIN_NAMES:
            text = re.sub(pattern, plain, text)
        quoted = "" if place is None else _quoted(place)
        text = text[:_MOST_CHARACTERS] + _hint(text, quoted, term)
        if place is None:
            found.setdefault(None, f"{header}: {text}")
        else:
            found.setdefault(place[:2], f"{place.file}:{place.line}: {text}{quoted}")
    if len(found) > 1:  # those in torchff's own lines follow from the user's
        found.pop(None, None)
    last_lines = [line[:_MOST_CHARACTERS] for line in output.strip().splitlines()[-5:]]
    if re.search("multiple definition of|duplicate symbol", output):
        last_lines.append("Mark each function TORCHFF_INLINE, and each constant constexpr")
    return "\n".join(list(found.values())[:_MOST_ERRORS] or [f"{header}:", *last_lines])


def _errors(output: str, ours: list[Path]) -> Iterator[tuple[_Note, _Note | None]]:
    """Each error, and the line of the user's that led to it."""
    notes = [
        _Note(m["file"], int(m["line"] or m["at"]), int(m["column"] or 0) or None, m[5].strip())
        for m in map(_PLACE.fullmatch, output.splitlines())
        if m and not m["file"].startswith("In file included")
    ]

    def is_users(note: _Note) -> bool:
        path = Path(note.file)
        own = path.is_absolute() and not any(map(path.is_relative_to, ours))
        return own and "c++" not in path.parts

    starts = [i for i, note in enumerate(notes) if _ERROR.match(note.text)]
    for before, i, after in zip([-1, *starts], starts, [*starts[1:], len(notes)], strict=False):
        # GCC says how it got to an error before it, and clang after it.
        trail = [note for note in notes[before + 1 : i] if "required from" in note.text]
        trail = trail[::-1] + [note for note in notes[i + 1 : after] if "requested" in note.text]
        error = notes[i]._replace(text=_ERROR.sub(r"\1", notes[i].text, count=1))
        yield error, next(filter(is_users, [notes[i], *trail]), None)


def _quoted(place: _Note) -> str:
    try:
        line = Path(place.file).read_text("utf-8", "replace").split("\n")[place.line - 1]
    except (OSError, IndexError):
        return ""
    if len(line) > _MOST_CHARACTERS:
        return ""
    line = line.replace("\t", " ")
    return f"\n    {line}" + (f"\n    {'^':>{place.column}}" if place.column else "")


def _hint(text: str, line: str, term: Description) -> str:
    for in_text, in_line, hint in _HINTS:
        if re.search(in_text, text) and re.search(in_line, line):
            return f". {hint}"
    # An error in no line of the user's is in the call of their function.
    if term.formula is None and re.search(_NO_TYPE if line else r"\b(energy|N)\b", text):
        return f". It must define\n    template <class N> TORCHFF_INLINE N {_signature(term)}"
    return ""


def _signature(term: Description) -> str:
    single = {"pair": "r", "bond": "r", "angle": "theta", "torsion": "psi"}.get(term.kind)
    arguments = [f"N {single}"] if single else [f"Vec3<N> v{i}" for i in range(1, term.atoms)]
    for name in term.parameters:
        arguments += [f"N {name}"] if term.numbers.count(name) == 1 else [f"N {name}1, N {name}2"]
    return f"energy({', '.join(arguments)})"
