"""The cases of multipoles and induced dipoles in real space."""

from ops.case import Case
from ops.cases_solvent import BornCase
from ops.systems import COULOMB

from torchff.reference import amoeba, multipoles, screened

CONSTANTS = {"coulomb_constant": COULOMB, "ewald_alpha": 3.1}
# Each rank's share of the energy is then about the same.
SIZES = [0.5] + [0.1] * 3 + [0.02] * 6
VARIANCES = {"variances": (0.001, 0.02)}


def _moments(inputs, width):
    moments = inputs.draw((inputs.atoms, width), moments=(-1, 1))["moments"]
    return {"moments": moments * moments.new_tensor(SIZES[:width])}


def _permanent(form, width, scaled=False, shifts=False, **constants):
    def draw(inputs):
        scales = {"scales": (0, 1)} if scaled else {}
        return inputs.pairs(shifts, **scales) | _moments(inputs, width)

    name, reference = "compute_multipole_pair_energy", multipoles.multipole_pair_energy
    return Case(name, reference, draw, form, constants=CONSTANTS | constants, irregular=True)


def _induced(form, sets, width, scaled=False, **constants):
    def draw(inputs):
        drawn = inputs.pairs() | inputs.draw((inputs.atoms, 3 * sets), induced=(-0.1, 0.1))
        drawn |= _moments(inputs, width) if width else {"moments": None}
        drawn |= inputs.draw((inputs.rows, sets), scales=(0, 1)) if scaled else {}
        return drawn | inputs.per_atom(volumes=(0.002, 0.02), thole=(0.2, 0.5))

    name, reference = "compute_induced_pair_energy", amoeba.induced_pair_energy
    return Case(name, reference, draw, form, constants=CONSTANTS | constants, irregular=True)


def _screened(form, smeared=False, **constants):
    def draw(inputs):
        return inputs.clusters() | inputs.per_atom(
            charges=(-0.4, 0.8), **VARIANCES if smeared else {}
        )

    name, reference = "compute_screened_charge_energy", screened.screened_charge_energy
    return BornCase(name, reference, draw, form, constants=CONSTANTS | constants)


def _gaussians(form, width, shifts=False, **constants):
    def draw(inputs):
        return inputs.pairs(shifts) | _moments(inputs, width) | inputs.per_atom(**VARIANCES)

    name, reference = "compute_gaussian_multipole_energy", screened.gaussian_multipole_energy
    return Case(name, reference, draw, form, constants=CONSTANTS | constants, irregular=True)


CASES = [
    _screened("points"),
    _screened("direct", ewald_alpha=0.0),
    _screened("gaussians", smeared=True),
    _gaussians("quadrupoles", 10, shifts=True),
    _permanent("dipoles", 4, shifts=True, ewald_alpha=0.0),
    _permanent("scaled", 10, scaled=True),
    _induced("one_set", 1, 0),
    _induced("scaled", 2, 10, scaled=True),
]
