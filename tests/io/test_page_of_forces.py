"""docs/openmm.md says what `from_openmm` does."""

import re
from pathlib import Path

import openmm

from torchff.io.converters import CONVERTERS, WITHOUT_ENERGY, custom

PAGE = (Path(__file__).parents[2] / "docs" / "openmm.md").read_text(encoding="utf-8")
SECTIONS = {part.split()[0].rstrip(","): part for part in PAGE.split("\n## ")[1:]}


def classes(section):
    return set(re.findall(r"`(\w+(?:Force|stat|Remover))`", SECTIONS[section]))


def test_each_force_is_under_its_heading():
    assert classes("Native") == CONVERTERS.keys() - custom.CONVERTERS.keys()
    assert classes("Generic") == custom.CONVERTERS.keys()
    assert classes("Accepted") == WITHOUT_ENERGY
    assert not classes("Refused") & {*CONVERTERS, *WITHOUT_ENERGY}


def test_no_force_is_left_out():
    kinds = {
        n for n, c in vars(openmm).items() if isinstance(c, type) and issubclass(c, openmm.Force)
    }
    listed = set().union(*map(classes, ("Native", "Generic", "Accepted", "Refused")))
    # A later OpenMM may have more, and an earlier one fewer.
    if openmm.__version__.startswith("8.6"):
        assert listed == kinds - {"Force"}
    assert {*CONVERTERS} <= listed & kinds


def test_the_names_of_the_terms():
    for kind, converter in CONVERTERS.items():
        assert re.search(rf"^\| `{kind}` \| \[?`{converter.name}`", PAGE, re.MULTILINE), kind
