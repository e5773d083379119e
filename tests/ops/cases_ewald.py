"""The cases of the plain Ewald sum, and of multipoles in reciprocal space."""

from ops.case import Case
from ops.cases_pairs import CHARGES
from ops.systems import COULOMB, real

from torchff.reference.ewald import ewald_energy, multipole_ewald_energy
from torchff.reference.pme import multipole_pme_energy

SUM = {"alpha": 4.1, "coulomb_constant": COULOMB}


def _multipoles(inputs):
    """The three ranks have similar energies, and the charges do not sum to zero."""
    sizes = real([1] + [0.1] * 3 + [0.02] * 6)
    moments = inputs.draw((inputs.atoms, 10), moments=(-0.8, 1))["moments"]
    return inputs.geometry | {"moments": moments * sizes}


CASES = [
    Case(
        "compute_ewald_energy",
        ewald_energy,
        lambda inputs: inputs.geometry | inputs.per_atom(**CHARGES),
        needs_box=True,
        constants={"waves": [2, 1, 3]} | SUM,
    ),
    Case(
        "compute_multipole_ewald_energy",
        multipole_ewald_energy,
        _multipoles,
        needs_box=True,
        constants={"waves": [2, 1, 2]} | SUM,
        irregular=True,
    ),
    Case(
        "compute_multipole_pme_energy",
        multipole_pme_energy,
        _multipoles,
        needs_box=True,
        constants={"mesh": [9, 14, 11]} | SUM,
        irregular=True,
    ),
]
