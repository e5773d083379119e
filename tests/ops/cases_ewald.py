"""The cases of the plain Ewald sum."""

from ops.case import Case
from ops.cases_pairs import CHARGES
from ops.systems import COULOMB

import torchff.ops.ewald  # noqa: F401
from torchff.reference.ewald import ewald_energy

CASES = [
    Case(
        "compute_ewald_energy",
        ewald_energy,
        lambda inputs: inputs.geometry | inputs.per_atom(**CHARGES),
        needs_box=True,
        constants={"waves": [2, 1, 3], "alpha": 4.1, "coulomb_constant": COULOMB},
    )
]
