"""What each of Tinker's keywords means to torchff."""

from __future__ import annotations

import math
from typing import NamedTuple


class Record(NamedTuple):
    """A line of parameters: some types or classes, and then as many values as one of `sizes`."""

    atoms: int
    sizes: range | tuple[int, ...] = range(100)


RECORDS = {
    "vdw": Record(1, (2, 3)),
    "vdwpair": Record(2, (2,)),
    "bond": Record(2, (2,)),
    "angle": Record(3, (2, 3, 4)),
    "anglep": Record(3, (2, 3, 4)),
    "strbnd": Record(3, (2,)),
    "ureybrad": Record(3, (2,)),
    "opbend": Record(4, (1,)),
    "torsion": Record(4, range(0, 19, 3)),
    "pitors": Record(2, (1,)),
    "strtors": Record(4, (9,)),
    "angtors": Record(4, (6,)),
    "tortors": Record(5, (2,)),
    "multipole": Record(1, (1, 2, 3, 4)),
    "polarize": Record(1, range(2, 100)),
}

# These are refused if a system has all of their types or classes.
UNSUPPORTED_BY_TYPE = {
    "charge": Record(1),
    **dict.fromkeys(["dipole", "dipole3", "dipole4", "dipole5", "polpair"], Record(2)),
}
UNSUPPORTED_BY_CLASS = {
    **dict.fromkeys(["angang", "vdw14", "piatom", "repulsion", "dispersion"], Record(1)),
    **dict.fromkeys(["chgpen", "chgtrn", "exchpol"], Record(1)),
    **dict.fromkeys(["bond3", "bond4", "bond5", "hbond", "pibond", "bndcflux"], Record(2)),
    **dict.fromkeys(["angle3", "angle4", "angle5", "anglef", "electneg", "angcflux"], Record(3)),
    **dict.fromkeys(["opdist", "improper", "imptors", "torsion4", "torsion5"], Record(4)),
}

ALIASES = {"vdwpr": "vdwpair", "x-axis": "a-axis", "y-axis": "b-axis", "z-axis": "c-axis"}

_DEGREE = math.pi / 180
_POWERS = ("cubic", "quartic", "pentic", "sextic")
ANGLE_SERIES = [f"angle-{power}" for power in _POWERS]
OPBEND_SERIES = [f"opbend-{power}" for power in _POWERS]

Value = float | str

# The settings of a force field, with Tinker's defaults but for polar-eps, where it has 1e-6.
FREE: dict[str, Value] = {
    **dict.fromkeys(["bond-cubic", "bond-quartic", *ANGLE_SERIES, *OPBEND_SERIES], 0.0),
    **dict.fromkeys(["torsionunit", "pitorsunit"], 1.0),
    "polar-eps": 1e-5,
    "polar-iter": 100.0,
    "polarization": "MUTUAL",
}

# Each has Tinker's default, and the values that can be reproduced.
CHOICES: dict[str, tuple[Value, tuple[Value, ...]]] = {
    "opbendtype": ("W-D-C", ("ALLINGER",)),
    "vdwtype": ("LENNARD-JONES", ("BUFFERED-14-7",)),
    "vdwindex": ("CLASS", ("CLASS", "TYPE")),
    "radiustype": ("R-MIN", ("R-MIN", "SIGMA")),
    "radiussize": ("RADIUS", ("RADIUS", "DIAMETER")),
    "radiusrule": ("ARITHMETIC", ("ARITHMETIC", "GEOMETRIC", "CUBIC-MEAN")),
    "epsilonrule": ("GEOMETRIC", ("ARITHMETIC", "GEOMETRIC", "HARMONIC", "HHG", "W-H")),
    "vdw-13-scale": (0.0, (0.0, 1.0)),
    "mpole-14-scale": (1.0, (0.4,)),
    "mpole-15-scale": (1.0, (0.8,)),
}
_ONLY_THE_DEFAULT: dict[str, Value] = {
    "bondtype": "HARMONIC",
    "angle-trigonal": "IN-PLANE",
    "penetration": "NONE",
    "exchange-polar": "NONE",
    **dict.fromkeys(["bondunit", "ureyunit", "strtorunit", "tortorunit", "dielectric"], 1.0),
    **dict.fromkeys(["angleunit", "opbendunit"], _DEGREE**2),
    **dict.fromkeys(["strbndunit", "angtorunit"], _DEGREE),
    **dict.fromkeys(["urey-cubic", "urey-quartic", "vdw-12-scale", "direct-11-scale"], 0.0),
    **dict.fromkeys(["mpole-12-scale", "mpole-13-scale", "polar-12-scale", "polar-13-scale"], 0.0),
    **dict.fromkeys(["polar-12-intra", "polar-13-intra"], 0.0),
    **dict.fromkeys(["vdw-14-scale", "vdw-15-scale", "polar-14-scale", "polar-15-scale"], 1.0),
    **dict.fromkeys([f"direct-1{n}-scale" for n in (2, 3, 4)], 1.0),
    **dict.fromkeys([f"mutual-1{n}-scale" for n in (1, 2, 3, 4)], 1.0),
    **dict.fromkeys([f"induce-1{n}-scale" for n in (2, 3, 4, 5)], 1.0),
    "polar-14-intra": 0.5,
    "polar-15-intra": 1.0,
    "gamma-halgren": 0.12,
    "delta-halgren": 0.07,
    "electric": 332.063713,
}
CHOICES |= {name: (value, (value,)) for name, value in _ONLY_THE_DEFAULT.items()}

# Refused in a parameter file too, where any other word may be prose.
UNSUPPORTED_SWITCHES = frozenset(
    [
        *(f"{term}term" for term in ("bond", "angle", "strbnd", "urey", "opbend", "torsion")),
        *(f"{term}term" for term in ("pitors", "strtor", "angtor", "tortor", "vdw")),
        *(f"{term}term" for term in ("mpole", "multipole", "polarize")),
        *(f"{term}term" for term in ("ureybrad", "valence", "nonbond")),
        *("d-equals-p", "external-field", "reactionfield"),
    ]
)

# Only a key file sets these.
CELL = ("a-axis", "b-axis", "c-axis", "alpha", "beta", "gamma")
CUTOFFS = ("cutoff", "vdw-cutoff", "mpole-cutoff", "ewald-cutoff")
KEY_NUMBERS = (*CELL, *CUTOFFS, "ewald-alpha", "pme-grid")
KEY_CHOICES: dict[str, tuple[Value, ...]] = {
    **dict.fromkeys(["pme-order", "ppme-order"], (5.0,)),
    "vdw-taper": (0.9,),
}

# They bear on speed, output, dynamics, minimization or fitting, or on terms that AMOEBA lacks.
WITHOUT_EFFECT = frozenset(
    """
    forcefield biotype solute verbose debug digits echo printout writeout overwrite archive
    noarchive no-archive noversion dcd-archive save-cycle save-force save-induced save-uinduce
    save-velocity unwrap-coords exit-pause openmp-threads cuda-device cuda-precision gpu-package
    fft-package neighbor-list vdw-list mpole-list charge-list disp-list list-buffer lights
    usolve-list usolve-buffer usolve-cutoff usolve-diag usolve-diagonal usolve-accel polar-predict
    polar-alg polar-algshort polar-print pcg-guess pcg-noguess pcg-precond pcg-noprecond pcg-peek
    integrator integrate thermostat barostat tau-temperature tau-pressure friction friction-scaling
    collision compress volume-move volume-scale volume-trial aniso-pressure pressure respa-inner
    beeman-mixing randomseed remove-inertia degrees-freedom rattle-eps maxiter steepest-descent
    lbfgs-vectors stepmax stepmin fctmin cappa slopemax angmax intmax hguess nextiter newhess
    hessian-cutoff hess-cutoff enforce-chirality nosymmetry spacegroup charge-cutoff chg-cutoff
    dipole-cutoff disp-cutoff repuls-cutoff chgtrn-cutoff dpl-cutoff no-symmetry nocoord nodyn
    wrap-coords exc-moment save-only save-defield save-tefield save-ucharge save-udirect
    save-ustatic save-usystem save-vsystem isoratio resp-weight resptype fix-monopole fix-dipole
    fix-quadrupole fix-atom-dipole target-dipole target-quadrupole potential-atoms potential-factor
    potential-fit potential-offset potential-shells potential-spacing
    """.split()  # noqa: SIM905
)
