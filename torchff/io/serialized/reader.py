"""Reads what OpenMM's XmlSerializer wrote, without trusting it.

OpenMM's reader unpickles a PythonForce, builds whatever class a `type` names and casts it blindly,
and reads a number that it cannot parse as zero. So it gets only checked text, and what it made
of that is checked too.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from .. import files
from ..converters import CONVERTERS, WITHOUT_ENERGY
from ..extras import require
from ..frames import Frame, checked_values

_FUNCTION = re.compile(r"(Continuous|Discrete)[123]DFunction")
_DEEPEST = 10  # a System needs 7 levels, and OpenMM's reader recurses
_WIDEST_BOND = 100_000
_VERSIONS = ("version", "openmmVersion")
_CONTROL_CHARACTERS = str.maketrans("\t\n\r", "   ")  # OpenMM does not decode their entities


def read_system(path: Path) -> Any:
    root, serializer = files.read_xml(path), require("openmm").XmlSerializer
    with files.blame(path):
        _check_classes(root)
    with files.blame(f"{path}: not a valid serialised System"):
        system = serializer.deserializeSystem(ElementTree.tostring(root, encoding="unicode"))
        if not system.getNumParticles():
            raise ValueError("it has no particles")
        _check_all_read(root, ElementTree.fromstring(serializer.serialize(system)), "System")
    return system


def _check_classes(root: Element) -> None:
    if root.get("type") != "System":
        raise ValueError(f"expected <System type='System'>, got the type {root.get('type')!r}")
    unsupported, level = [], [root]
    for _ in range(_DEEPEST):
        for parent in level:
            parent.text = parent.tail = None
            parent.attrib = {k: v.translate(_CONTROL_CHARACTERS) for k, v in parent.items()}
            for child in parent:
                kind = child.get("type")
                if parent.tag == "Forces":
                    is_known = kind in CONVERTERS or kind in WITHOUT_ENERGY
                    _check_widths(child)
                elif parent.tag == "Functions":
                    is_known = kind is None or bool(_FUNCTION.fullmatch(kind))
                else:
                    is_known = kind is None or kind.isdecimal()
                if not is_known:
                    unsupported.append(kind or f"<{child.tag}> without a type")
        if unsupported:
            raise ValueError(f"torchff does not support {', '.join(dict.fromkeys(unsupported))}")
        level = [child for parent in level for child in parent]
    if level:
        raise ValueError(f"its elements must nest at most {_DEEPEST} deep")


def _check_widths(force: Element) -> None:
    """OpenMM allocates this much before it reads a bond."""
    for name in ("particles", "groups"):
        if not ((text := force.get(name, "0")).isdecimal() and int(text) <= _WIDEST_BOND):
            raise ValueError(f"a bond must have at most {_WIDEST_BOND} {name}, got {text!r}")


def _check_all_read(given: Element, read: Element, where: str) -> None:
    """A newer OpenMM may write more than the file holds, but never less."""
    if given.get("type") in WITHOUT_ENERGY:
        return
    for name, text in given.items():
        if name not in _VERSIONS and not _is_same(name, text, read.get(name)):
            raise ValueError(f"OpenMM would skip or misread {name}={text!r} in {where}")
    counterparts = defaultdict(list)
    for child in reversed(read):
        counterparts[child.tag].append(child)
    for child in given:
        if not counterparts[child.tag]:
            raise ValueError(f"OpenMM would skip <{child.tag}> in {where}")
        name = child.attrib["type"] if child.tag == "Force" else child.tag
        _check_all_read(child, counterparts[child.tag].pop(), f"{where}/{name}")


def _is_same(name: str, given: str, read: str | None) -> bool:
    if name in ("name", "energy", "expression", "parameter"):
        return given == read
    try:
        number = float(given)
    except ValueError:
        return given == read
    return read is not None and math.isfinite(number) and math.isclose(number, float(read))


def read_state(path: Path) -> tuple[Frame, dict[str, float]]:
    """With the values of the global parameters."""
    root = files.read_xml(path)

    def vectors(elements: list[Element]) -> np.ndarray:
        return np.array([[float(each.attrib[axis]) for axis in "xyz"] for each in elements])

    with files.blame(f"{path}: not a valid serialised State"):
        if not (positions := root.findall("Positions/*")):
            raise ValueError("it has no positions: make it with getState(positions=True)")
        sides = [each for side in "ABC" for each in root.findall(f"PeriodicBoxVectors/{side}")]
        if len(sides) != 3:
            raise ValueError(f"it must have 3 box vectors, got {len(sides)}")
        coords, box = vectors(positions), vectors(sides)
        listed = (item for each in root.findall("Parameters") for item in each.items())
        parameters = {name: float(value) for name, value in listed}
        for name, value in parameters.items():
            if not math.isfinite(value):
                raise ValueError(f"the parameter {name} must be finite, got {value}")
    return checked_values(path, coords, box), parameters
