"""Force-field files as one XML document, and the numbers in it that can be trained."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ...io import files
from ...io.atomic import atomic_writer
from ...io.extras import require
from ...io.files import FilePath
from ...io.forcefield.documents import SCRIPTS, read_documents
from .kinds import KINDS, Kind

# OpenMM reads only the first of each of these in a file, but every force.
_SECTIONS = ("Info", "AtomTypes", "Residues", "Patches")
_VERSION_CHECK = re.compile(
    r'\s*EXPECTED_VERSION = "\w+"\s+if hasattr\(self, "_charmm_ff_version"\):'
    r"\s+if [^\n]*\s+raise [^\n]*\s+else:\s+self._charmm_ff_version = EXPECTED_VERSION\s*"
)


@dataclass(eq=False)
class Slot:
    """One number of the document."""

    kind: Kind
    entry: str  # the name of its element
    name: str
    value: float
    element: Element
    attribute: str | int  # or else a place in the element's text
    template: Element | None = None  # the <Residue> or <Patch> that it is in
    copies: list[Element] = field(default_factory=list)  # other forces' entries that repeat it


class Document:
    def __init__(self, names: Sequence[FilePath]) -> None:
        documents = read_documents(names)
        self.names, self.paths = list(names), list(documents)
        self.title = ", ".join(map(str, names))
        self.root = _merged(documents.values())

    def slots(self, parameters: Collection[str]) -> list[Slot]:
        found: list[Slot] = []
        with files.blame(self.title):
            for kind in (each for each in KINDS if each.parameter in parameters):
                found += self._maps(kind) if not kind.attributes else self._attributes(kind)
        self._find_copies(found)
        return found

    def text(self, values: Mapping[Slot, float]) -> str:
        """With these values in place of the files' own."""
        changed = {element for slot in values for element in (slot.element, *slot.copies)}
        before = [(element, dict(element.attrib), element.text) for element in changed]
        words: dict[Element, list[str]] = {}
        try:
            for slot, value in values.items():
                if isinstance(slot.attribute, str):
                    for element in (slot.element, *slot.copies):
                        element.set(slot.attribute, repr(float(value)))
                    continue
                if slot.element not in words:
                    words[slot.element] = (slot.element.text or "").split()
                words[slot.element][slot.attribute] = repr(float(value))
            for element, numbers in words.items():
                element.text = " ".join(numbers)
            return ElementTree.tostring(self.root, encoding="unicode")
        finally:
            for element, attributes, text in before:
                element.attrib, element.text = attributes, text

    def forcefield(self, values: Mapping[Slot, float]) -> Any:
        text = StringIO(self.text(values))
        with files.blame(f"{self.title}: not a valid force field"):
            return require("openmm.app").ForceField(text)

    def write(self, path: Path, values: Mapping[Slot, float], inputs: Iterable[Path]) -> None:
        if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
            raise ValueError(f"{path}: this file is an input of the fit: choose another name")
        if bad := [slot for slot, value in values.items() if not math.isfinite(value)]:
            raise ValueError(
                f"{bad[0].kind.parameter} must be finite, got {values[bad[0]]} for {bad[0].name}"
            )
        with atomic_writer(path) as stream:
            stream.write(self.text(values) + "\n")

    def has_scripts(self) -> bool:
        return any(element.tag in SCRIPTS for element in self.root)

    def _attributes(self, kind: Kind) -> Iterator[Slot]:
        outer, _, tag = kind.path.rpartition("/")
        pattern = re.compile(kind.attributes)
        has_table = self.root.find("LennardJonesForce") is not None
        for parent in self.root.iterfind(outer):
            template = parent if parent.tag in ("Residue", "Patch") else None
            for element in parent.iterfind(tag):
                entry = _entry_name(parent, element)
                for match in filter(None, map(pattern.fullmatch, element.attrib)):
                    suffix = f" {kind.suffix.format(match[1])}" if match.lastindex else ""
                    value = float(element.attrib[match[0]])
                    slot = Slot(kind, entry, entry + suffix, value, element, match[0], template)
                    if not _is_placeholder(slot, has_table):
                        yield slot

    def _maps(self, kind: Kind) -> Iterator[Slot]:
        for number, element in enumerate(self.root.iterfind(kind.path)):
            words = (element.text or "").split()
            side, entry = math.isqrt(len(words)), f"Map {number}"
            for place, word in enumerate(words):
                psi, phi = (360 * steps / side for steps in divmod(place, side))
                name = f"{entry} phi={phi:g} psi={psi:g}"
                yield Slot(kind, entry, name, float(word), element, place)

    def _find_copies(self, slots: list[Slot]) -> None:
        """An implicit solvent lists the charges once more, and must follow them."""
        solvents = ("GBSAOBCForce", "CustomGBForce")
        repeats = [each for tag in solvents for each in self.root.iterfind(f"{tag}/Atom[@charge]")]
        charges = [slot for slot in slots if slot.attribute == "charge"]
        if not (repeats and charges):
            return
        by_type = self.by_type(slot for slot in charges if slot.template is None)
        for element in repeats:
            owners = {by_type.get(name) for name in self.types_of(element)}
            owner = owners.pop() if len(owners) == 1 else None
            if owner and owner.value == float(element.attrib["charge"]):
                owner.copies.append(element)

    def types_of(self, element: Element) -> list[str]:
        """The atom types that an entry for single atoms applies to."""
        if name := element.get("type"):
            return [name]
        wanted, types = element.get("class"), self.root.iterfind("AtomTypes/Type")
        return [each.attrib["name"] for each in types if wanted in ("", None, each.get("class"))]

    def by_type(self, slots: Iterable[Slot]) -> dict[str, Slot]:
        """As in OpenMM, the last entry for a type counts."""
        return {name: slot for slot in slots for name in self.types_of(slot.element)}


def _merged(roots: Iterable[Element]) -> Element:
    merged = Element("ForceField")
    sections = {tag: ElementTree.SubElement(merged, tag) for tag in _SECTIONS}
    for root in roots:
        for tag, section in sections.items():
            section.extend(root.findall(f"{tag}[1]/*"))
        merged.extend(each for each in root if each.tag not in _SECTIONS)
    # CHARMM's files run code only to check that they go together, and `load` refuses any code.
    checks = [each for each in merged if _VERSION_CHECK.fullmatch(each.text or "")]
    if len({(each.text or "").strip() for each in checks}) > 1:
        checks = []  # OpenMM says what is wrong
    for element in checks + [each for each in sections.values() if not len(each)]:
        merged.remove(element)
    ElementTree.indent(merged, " ")
    return merged


def _entry_name(parent: Element, element: Element) -> str:
    if parent.tag in ("Residue", "Patch"):
        return f"{parent.tag} {parent.get('name')} {element.get('name')}"
    keys = (f"{key}{place}" for place in ("", *"12345") for key in ("class", "type"))
    sides = [(key.rstrip("12345"), element.attrib[key]) for key in keys if key in element.attrib]
    sides += [(key, element.attrib[key]) for key in ("kz", "kx", "ky") if element.get(key)]
    return " ".join([element.tag, *(f"{key}={name}" if name else "*" for key, name in sides)])


def _is_placeholder(slot: Slot, has_table: bool) -> bool:
    """A number that stands for no value, or that the symmetry of a local frame fixes."""
    parameter = slot.kind.parameter
    if slot.kind.path == "NonbondedForce/Atom" and not slot.kind.is_charge:
        return has_table and float(slot.element.get("epsilon", 0)) == 0
    if parameter == "vdw.reductions":
        return slot.value in (0, 1)
    return parameter in ("multipoles.dipoles", "multipoles.quadrupoles") and slot.value == 0
