"""Writes the package of a new term, with a formula that works for its author to replace."""

from __future__ import annotations

import json
import keyword
import os
import re
import shutil
import sys
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from string import Template

_TEMPLATES = Path(__file__).with_name("scaffold_templates")
_FILES = {
    "README.md": "README.md.in",
    "pyproject.toml": "pyproject.toml.in",
    ".gitignore": "gitignore.in",
    "src/{name}/__init__.py": "__init__.py.in",
    "src/{name}/{name}.h": "energy.h.in",
    "src/{name}/reference.py": "reference.py.in",
    "tests/test_{name}.py": "test.py.in",
}
_LONGEST_NAME = 64
_CPP_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires return
    short signed sizeof static static_assert static_cast struct switch template this thread_local
    throw true try typedef typeid typename union unsigned using virtual void volatile wchar_t while
    xor xor_eq
"""
# The package's own test imports these, though they may not be installed yet.
_NEEDED = ("pytest", "setuptools", "pip", "torchff")
# Links of 0.3, at right angles, with a dihedral of +π/2.
_COORDS = [[0.3, 0.0, 0.0], [0.0, 0.0, 0.0], [0.0, 0.0, 0.3], [0.0, 0.3, 0.3]]


@dataclass(frozen=True)
class _Start:
    """The formula that a package of one kind starts with."""

    subject: str
    atoms: int
    geometry: tuple[str, ...]
    known: str  # the geometry's values at _COORDS
    values: dict[str, float]
    native: str
    python: str


STARTS = {
    "pair": _Start(
        "one pair of atoms at the distance r: here a screened repulsion",
        2,
        ("r",),
        "torch.tensor(0.3)",
        {"A": 100.0, "B": 5.0},
        "A * exp(-B * r) / r",
        "A * torch.exp(-B * r) / r",
    ),
    "bond": _Start(
        "one bond of length r: here a quartic well",
        2,
        ("r",),
        "torch.tensor(0.3)",
        {"k": 1e6, "r0": 0.15},
        "0.25 * k * square(r * r - r0 * r0)",
        "0.25 * k * torch.square(r * r - r0 * r0)",
    ),
    "angle": _Start(
        "one angle theta, in radians: here a well that stiffens",
        3,
        ("theta",),
        "torch.tensor(torch.pi / 2)",
        {"k": 400.0, "theta0": 1.9},
        "k * (cosh(theta - theta0) - 1)",
        "k * (torch.cosh(theta - theta0) - 1)",
    ),
    "torsion": _Start(
        "one dihedral psi, from -pi to pi: here a single periodic well",
        4,
        ("psi",),
        "torch.tensor(torch.pi / 2)",
        {"depth": 5.0, "psi0": 1.0},
        "-depth * exp(cos(psi - psi0) - 1)",
        "-depth * torch.exp(torch.cos(psi - psi0) - 1)",
    ),
    "vectors": _Start(
        "three atoms, from the vectors along their chain: here a spring between its ends",
        3,
        ("a", "b"),
        "*coords.diff(dim=0)",
        {"k": 1000.0, "d0": 0.25},
        "0.5 * k * square(norm(a + b) - d0)",
        "0.5 * k * (torch.linalg.vector_norm(a + b, dim=-1) - d0) ** 2",
    ),
}


def _is_installed(name: str) -> bool:
    """As a module, or as a distribution, which pip would replace."""
    try:
        metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return name in sys.modules or find_spec(name) is not None
    return True


def _objection(name: str) -> str | None:
    if not re.fullmatch(r"[A-Za-z](\w*[A-Za-z0-9])?", name, re.ASCII):
        return "use ASCII letters, digits and inner underscores, and start with a letter"
    if len(name) > _LONGEST_NAME:
        return f"it has more than {_LONGEST_NAME} characters"
    if keyword.iskeyword(name):
        return "it is a keyword of Python"
    if name in _CPP_KEYWORDS.split():
        return "it is a keyword of C++"
    # Some file systems ignore case.
    if name.lower() in map(str.lower, sys.stdlib_module_names):
        return "it would hide a module of Python's standard library"
    if name.lower() in _NEEDED or _is_installed(name):
        return "it would hide an installed package"
    return None


def _fields(name: str, kind: str) -> dict[str, str]:
    start = STARTS[kind]
    geometry_type = "Vec3<N>" if kind == "vectors" else "N"
    typed = [f"{geometry_type} {each}" for each in start.geometry]
    numbers = ", ".join(f"{key}={value}" for key, value in start.values.items())
    if kind == "pair":
        tables = ", ".join(f"{key}=[[{value}]]" for key, value in start.values.items())
        term_arguments = f"[0, 0], {tables}, cutoff=1.0"
    else:
        term_arguments = f"{[list(range(start.atoms))]}, {numbers}"
    return {
        "name": name,
        "subject": start.subject,
        "native": start.native,
        "python": start.python,
        "arguments": ", ".join([*start.geometry, *start.values]),
        "native_arguments": ", ".join(typed + [f"N {each}" for each in start.values]),
        "options": f'kind="{kind}"' + (f",\n    atoms={start.atoms}" if kind == "vectors" else ""),
        "parameters": json.dumps(list(start.values)),
        "values": json.dumps(start.values),
        "numbers": numbers,
        "coords": str(_COORDS[: start.atoms]),
        "known": start.known,
        "term_arguments": term_arguments,
    }


def write_package(name: str, kind: str, parent: Path) -> list[Path]:
    """Makes the folder `name` in `parent`, whole or not at all, and returns its files."""
    folder = parent / name
    # Before the other objections: Python may take a folder here for an installed package.
    if name.isidentifier() and os.path.lexists(folder):
        raise ValueError(f"{folder} exists already, and will not be overwritten")
    if objection := _objection(name):
        raise ValueError(f"{name!r} cannot name a term: {objection}")
    fields = _fields(name, kind)
    texts = {
        folder / path.format(name=name): Template((_TEMPLATES / template).read_text("utf-8"))
        for path, template in _FILES.items()
    }
    folder.mkdir()
    try:
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text.substitute(fields), "utf-8")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return list(texts)
