"""What residue templates and patches say about charges: which are alike, and what they sum to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from xml.etree.ElementTree import Element

from .document import Document, Slot

_ATOMS = ("Atom", "AddAtom", "ChangeAtom")
_ROUNDING = 1e-9  # e


def symmetry_classes(slots: Iterable[Slot]) -> dict[Slot, Hashable]:
    """A key for each slot that symmetry may make equal to others."""
    colors: dict[Element, dict[Element, int]] = {}
    classes: dict[Slot, Hashable] = {}
    for slot in slots:
        if (template := slot.template) is not None:
            if template not in colors:
                colors[template] = _colors(template)
            classes[slot] = template, colors[template][slot.element]
        elif slot.attribute in ("q11", "q22") and int(slot.element.get("kx") or 0) == 0:
            classes[slot] = slot.element, slot.value  # a frame with only a z axis
    return classes


def _colors(template: Element) -> dict[Element, int]:
    """Atoms are alike if their types and charges are, and those of their neighbors, and so on."""
    atoms = [each for each in template if each.tag in _ATOMS]
    names = [atom.attrib["name"] for atom in atoms]

    def end(bond: Element, by_name: str, by_index: str) -> str:
        return bond.get(by_name) or names[int(bond.attrib[by_index])]

    neighbors = defaultdict(list)
    for bond in template:
        if bond.tag in ("Bond", "AddBond"):
            first, second = end(bond, "atomName1", "from"), end(bond, "atomName2", "to")
            neighbors[first].append(second)
            neighbors[second].append(first)
        elif bond.tag == "ExternalBond":
            own = end(bond, "atomName", "from")
            neighbors[own].append(f"beyond {own}")
        elif bond.tag == "VirtualSite":
            parent = end(bond, "atomName1", "atom1")
            neighbors[end(bond, "siteName", "index")].append(parent)

    keys: list[Hashable] = [(each.get("type"), float(each.get("charge", 0))) for each in atoms]
    count = 0
    while len(numbers := {key: n for n, key in enumerate(dict.fromkeys(keys))}) > count:
        count = len(numbers)
        color = {name: str(numbers[key]) for name, key in zip(names, keys, strict=True)}
        keys = [(color[n], *sorted(color.get(each, each) for each in neighbors[n])) for n in names]
    return {atom: numbers[key] for atom, key in zip(atoms, keys, strict=True)}


def recharged_templates(
    document: Document, slots: list[Slot], values: Mapping[Slot, float]
) -> Iterator[str]:
    """The residues, bare or with one patch, whose net charge `values` would change."""
    charges = [slot for slot in slots if slot.kind.is_charge]
    by_element = {slot.element: slot for slot in charges}
    by_type = document.by_type(slot for slot in charges if slot.template is None)

    def changes(template: Element) -> dict[str, float]:
        atoms = (each for each in template if each.tag in _ATOMS)
        own = {a.attrib["name"]: by_type.get(a.attrib["type"]) or by_element.get(a) for a in atoms}
        return {name: values[s] - s.value for name, s in own.items() if s and s in values}

    patches = {each.get("name"): each for each in document.root.iterfind("Patches/Patch")}
    of_patches = {name: sum(changes(patch).values()) for name, patch in patches.items()}
    allowed = defaultdict(list)
    for name, patch in patches.items():
        for target in patch.iterfind("ApplyToResidue"):
            allowed[target.get("name")].append(name)
    for residue in document.root.iterfind("Residues/Residue") if charges else ():
        name, own = residue.attrib["name"], changes(residue)
        if abs(total := sum(own.values())) > _ROUNDING:
            yield f"{name} ({total:+.2g} e)"
            continue
        for key in allowed[name] + [each.get("name") for each in residue.iterfind("AllowPatch")]:
            if key in patches and (own or of_patches[key]):
                gone = (each for each in patches[key] if each.tag in ("ChangeAtom", "RemoveAtom"))
                total = of_patches[key] - sum(own.get(each.attrib["name"], 0) for each in gone)
                if abs(total) > _ROUNDING:
                    yield f"{name} with {key} ({total:+.2g} e)"
