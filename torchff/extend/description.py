"""What a term is made of, checked before any of it reaches a compiler."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_ROW_ATOMS = {"pair": 2, "bond": 2, "angle": 3, "torsion": 4, "vectors": None}
# For each source of a pair's parameter, the driver's sources of the numbers that it gives.
PAIR_SOURCES = {
    "table": ("kTable",),
    "ordered": ("kOrderedTable", "kMirroredTable"),
    "product": ("kProduct",),
    "mean": ("kMean",),
    "geometric": ("kGeometricMean",),
    "atom": ("kOwnAtom", "kOtherAtom"),
    "global": ("kMean",),
}
_ROW_SOURCES = ("row", "global")
TABLES = ("table", "ordered")

_MOST_ATOMS, _MOST_NUMBERS = 12, 32
_MOST_TANGENTS = 64  # the bits of kit::Tangents::live
# The drivers and the rules for batches know these arguments by name. A schema refuses the last two.
_RESERVED = re.compile(
    "coords|box|cutoff|offsets|shifts|atom_types|clusters|previous|leading|geometric|rows|pairs"
    "|angles|torsions|torsion_pairs|exclusions|wanted|varied|tangents|total|self|dtype"
    "|frames|Ellipsis|NoneType"
)


@dataclass(frozen=True)
class Description:
    name: str
    kind: str
    atoms: int
    parameters: dict[str, str]  # the source of each
    formula: str | None

    @property
    def is_pair(self) -> bool:
        return self.kind == "pair"

    @property
    def tables(self) -> list[str]:
        return [name for name, source in self.parameters.items() if source in TABLES]

    @property
    def numbers(self) -> list[str]:
        """The parameter behind each number that the formula gets."""
        if not self.is_pair:
            return list(self.parameters)
        return [name for name, source in self.parameters.items() for _ in PAIR_SOURCES[source]]

    @property
    def arguments(self) -> str:
        """The operator's, but for `offsets`."""
        own = ", ".join(f"Tensor {name}" for name in self.parameters)
        if not self.is_pair:
            return f"Tensor coords, Tensor rows, {own}, Tensor? box=None"
        types = "Tensor atom_types" if self.tables else "Tensor? atom_types=None"
        return f"Tensor coords, Tensor clusters, Tensor? box, {own}, float cutoff, {types}"

    def misplaced(self, arguments: Sequence[str]) -> str | None:
        """An objection, if a formula's argument has the name of a parameter that it is not."""
        geometry = self.atoms - 1 if self.kind == "vectors" else 1
        if len(arguments) == geometry + len(self.numbers):
            for name, parameter in zip(arguments[geometry:], self.numbers, strict=True):
                if name != parameter and name in self.parameters:
                    return (
                        f"would get the parameter {parameter} as its argument {name}: put its"
                        f" arguments in the order of `parameters`, {', '.join(self.parameters)}"
                    )
        return None


def describe(
    name: str,
    kind: str,
    parameters: Sequence[str] | Mapping[str, str],
    atoms: int | None,
    formula: str | None,
) -> Description:
    check_identifier("name", name)
    if formula is not None:
        check_identifier("formula", formula)
    if not isinstance(kind, str) or kind not in _ROW_ATOMS:
        raise ValueError(f"kind must be one of {', '.join(_ROW_ATOMS)}, got {kind!r}")
    found = Description(name, kind, _row_atoms(kind, atoms), _sources(kind, parameters), formula)
    most = _MOST_NUMBERS
    if kind == "vectors" and formula is None:
        most = min(most, _MOST_TANGENTS - 3 * (found.atoms - 1))
    if not 0 < len(found.numbers) <= most:
        raise ValueError(
            f"parameters must give the formula from 1 to {most} numbers, got {len(found.numbers)}"
        )
    return found


def default_name(stem: str) -> str:
    """For a header such as 12-6-4.h."""
    name = re.sub(r"[^A-Za-z0-9]", "_", stem)
    return (name if name[:1].isalpha() else f"term_{name}")[:64]


def check_identifier(what: str, name: object) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name)):
        raise ValueError(
            f"{what} must be a letter and then up to 63 letters, digits or underscores, all ASCII,"
            f" got {name!r}"
        )


def _row_atoms(kind: str, atoms: int | None) -> int:
    if (fixed := _ROW_ATOMS[kind]) is not None:
        if atoms not in (None, fixed):
            raise ValueError(f"atoms must be None or {fixed} for the kind {kind!r}, got {atoms!r}")
        return fixed
    if not (isinstance(atoms, int) and 2 <= atoms <= _MOST_ATOMS):
        raise ValueError(
            f"atoms must be from 2 to {_MOST_ATOMS} for the kind 'vectors', got {atoms!r}"
        )
    return atoms


def _sources(kind: str, parameters: Sequence[str] | Mapping[str, str]) -> dict[str, str]:
    if isinstance(parameters, str) or not isinstance(parameters, Sequence | Mapping):
        raise ValueError(
            f"parameters must be a list of names, or a dict of their sources, got {parameters!r}"
        )
    known = list(PAIR_SOURCES if kind == "pair" else _ROW_SOURCES)
    sources: dict[str, str] = {}
    for name in parameters:
        check_identifier("a parameter's name", name)
        if keyword.iskeyword(name) or _RESERVED.fullmatch(name):
            raise ValueError(f"a parameter cannot be called {name!r}, which has another meaning")
        if name in sources:
            raise ValueError(f"parameters must have different names, got {name!r} twice")
        sources[name] = parameters[name] if isinstance(parameters, Mapping) else known[0]
        if sources[name] not in known:
            raise ValueError(
                f"the source of {name} must be one of {', '.join(known)} for the kind {kind!r},"
                f" got {sources[name]!r}"
            )
    return sources
