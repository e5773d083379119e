"""The cases of CMM's native operators."""

from ops.case import Case
from ops.cases_bonded import _weighted_sum
from ops.cases_multipoles import _moments

from torchff.reference import cmm

EXPONENTS = (8, 14)
# The switch, and the end of the damping, then fall among the nearest neighbors.
SWITCH = {"cutoff": 0.6, "switch_width": 0.25}
# A third of the bonds have their stiffness on its floor, and so do some of the angles' couplings.
BOND = {"req_0": (0.3, 0.45), "kb_0": (100, 400), "D": (2, 20)}
BOND |= {"dipole_deriv_1": (0.5, 1), "dipole_deriv_2": (-1, -0.5)}
BOND |= dict.fromkeys(("field_x", "field_y", "field_z"), (-25, 25))
ANGLE = {"theta_0": (1.2, 2.4), "k_theta": (10, 40), "r_eq_1": (0.3, 0.45), "r_eq_2": (0.3, 0.45)}
ANGLE |= {"k_bb": (-900, -400), "k_ba_1": (-90, -40), "k_ba_2": (40, 90)}

# The power of the unit of energy that each of these arguments holds.
POWERS = {
    "compute_cmm_bond_energy": dict.fromkeys(("kb_0", "D", "field_x", "field_y", "field_z"), 1),
    "compute_cmm_angle_energy": dict.fromkeys(
        ("k_theta", "k_bb", "k_ba_1", "k_ba_2", "ene_coupling_min"), 1
    ),
    "compute_cmm_overlap_energy": {"partners": 1},
    "compute_cmm_penetration_energy": {"shells": 1},
    "compute_cmm_induced_energy": {"induced": 0.5},
}


def _case(name, draw, **constants):
    reference = getattr(cmm, name)
    return Case(f"compute_cmm_{name}", reference, draw, constants=constants, irregular=True)


def _packed(inputs, **widths):
    return {name: _moments(inputs, width)["moments"] for name, width in widths.items()}


def _overlap(inputs):
    return inputs.pairs(b=EXPONENTS) | _packed(inputs, moments=10, partners=10)


def _penetration(inputs):
    atoms = inputs.per_atom(cores=(0.5, 2), b=EXPONENTS)
    return inputs.pairs(True) | _packed(inputs, shells=10, probes=4) | atoms


def _induced(inputs):
    return inputs.pairs(b=EXPONENTS) | _packed(inputs, induced=4)


def _transfer(inputs):
    atoms = inputs.per_atom(weights=(-1, 1), donors=(0.1, 1), acceptors=(-1, 1))
    return inputs.pairs(b=EXPONENTS, eps=(0.5, 2)) | atoms


CASES = [
    _weighted_sum("compute_length_sum", "pairs", cmm.lengths),
    _case("bond_energy", lambda inputs: inputs.chains("pairs", **BOND)),
    _case("angle_energy", lambda inputs: inputs.chains("angles", **ANGLE), ene_coupling_min=-0.5),
    _case("overlap_energy", _overlap, **SWITCH),
    _case("penetration_energy", _penetration, **SWITCH),
    _case("induced_energy", _induced, damping_cutoff=0.47, ewald_alpha=3.1),
    _case("transfer_sum", _transfer, **SWITCH),
    _case("dispersion_energy", lambda inputs: inputs.pairs(c6=(1, 2), b=EXPONENTS), **SWITCH),
]
