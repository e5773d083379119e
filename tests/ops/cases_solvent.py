"""The cases of implicit solvent."""

import torch
from ops.case import Case, _neighbors
from ops.compare import evaluate, in_precision
from ops.systems import COULOMB

from torchff.ops.born import born

# Some spheres overlap their neighbors or hold them whole, and some have GBn2's negative radius.
SPHERES = {"weights": (0.5, 2), "radii": (0.05, 0.25), "scaled_radii": (-0.1, 0.5)}
NECK = {"d0": (0.25, 0.45), "m0": (0.1, 0.4)}


class BornCase(Case):
    def expected(self, arguments, cell="triclinic", side=4):
        arguments = in_precision(arguments, torch.float64)
        del arguments["clusters"]
        neighbors = _neighbors(cell, side, arguments["cutoff"])
        return evaluate(self.reference, arguments | {"neighbors": neighbors})

    @property
    def has_tables(self):
        return self.form == "table"


def _integrals(form, **constants):
    def draw(inputs):
        tables = inputs.tables(**NECK) if form == "table" else {}
        return inputs.clusters() | inputs.per_atom(**SPHERES) | tables

    name = "compute_born_integral_sum"
    return BornCase(name, born.born_integral_sum, draw, form, constants=constants, irregular=True)


CASES = [
    _integrals("", engulfed=True),
    _integrals("table", neck_reach=0.21, neck_width=0.12),
    BornCase(
        "compute_born_pair_energy",
        born.born_pair_energy,
        lambda inputs: (
            inputs.clusters() | inputs.per_atom(charges=(-0.4, 0.8), born_radii=(0.1, 0.6))
        ),
        constants={
            "coulomb_constant": COULOMB,
            "solute_dielectric": 2.0,
            "solvent_dielectric": 11.0,
            "kappa": 1.3,
            "shift": 0.7,
        },
    ),
]
