"""One table of every energy operator, with inputs for each of its forms."""

import pytest
import torch
from ops import (
    cases_bonded,
    cases_cmm,
    cases_ewald,
    cases_frames,
    cases_multipoles,
    cases_pairs,
    cases_solvent,
    cases_valence,
)
from ops.case import ROWS, SKIN, Case  # noqa: F401
from ops.cases_pairs import fused_clusters  # noqa: F401
from ops.compare import TOLERANCE
from ops.systems import CUTOFF, TYPES, index

from torchff.ops._rules import LAYOUTS

CASES = cases_bonded.CASES + cases_pairs.CASES + cases_ewald.CASES + cases_solvent.CASES
CASES += cases_valence.CASES + cases_cmm.CASES
CASES += cases_frames.CASES + cases_multipoles.CASES


def _from_schema(name):
    """Arguments for any energy operator, going by their names and types alone."""
    schema = getattr(torch.ops.torchff, name).default._schema.arguments
    names = [each.name for each in schema]

    def draw(inputs):
        known = inputs.geometry | {"cutoff": CUTOFF, "mesh": [8, 9, 10], "ewald_alpha": 4.1}
        known["waves"] = [2, 1, 3]
        known |= inputs.clusters() if "clusters" in names else {}
        known |= inputs.chains(names[1]) if names[1] in ("pairs", "angles", "torsions") else {}
        known |= inputs.tables()
        required = [each for each in schema if not each.has_default_value()]
        arguments = {each.name: known.get(each.name) for each in required}
        arguments["box"] = known["box"]
        for position, each in enumerate(required):
            if arguments[each.name] is not None:
                continue
            if str(each.type) != "Tensor":
                arguments[each.name] = {"float": 2.0, "int": 2, "bool": True}[str(each.type)]
                continue
            size = inputs.atoms if LAYOUTS[name].is_per_atom(position) else inputs.rows
            typed = "atom_types" in arguments and each.name != "charges"
            arguments |= inputs.draw((TYPES, TYPES) if typed else size, **{each.name: (0.2, 0.3)})
        return arguments | ({"per": index([2] * inputs.rows)} if "per" in names else {})

    return Case(name, None, draw, "from_schema")


# An operator is here as soon as it is registered, with no entry in the table above.
_IRREGULAR = {case.name: case for case in CASES if case.irregular}
_BUILT_IN = [name for name in LAYOUTS if not name.startswith("extension_")]
REGISTERED = [_IRREGULAR.get(name) or _from_schema(name) for name in _BUILT_IN]
CASE = {str(case): case for case in CASES}


def each_case(condition=None):
    return pytest.mark.parametrize("case", list(filter(condition, CASES)), ids=str)


def each_case_with(*names):
    """The cases whose operator has all of these arguments."""
    return each_case(lambda case: set(names) <= set(case.schema_names))


each_precision = pytest.mark.parametrize("dtype", TOLERANCE, ids=["float64", "float32"])
