"""The parameters that can be trained: where a force-field file holds each, and its defaults."""

from __future__ import annotations

import math
from typing import NamedTuple

_ANY, _POSITIVE = (-math.inf, math.inf), (0.0, math.inf)


class Kind(NamedTuple):
    """Attributes of one sort of entry. The natural scale is `scale`, or a `share` of the value."""

    parameter: str
    path: str  # of the entries, below <ForceField>
    attributes: str  # a regular expression, whose group tells an entry's values apart
    unit: str
    scale: float
    share: float = 0.0
    limits: tuple[float, float] = _ANY
    suffix: str = "{}"  # of the name, for that group

    @property
    def is_epsilon(self) -> bool:
        return self.parameter.endswith(".epsilon")

    @property
    def is_charge(self) -> bool:
        return self.parameter.endswith(".charges")

    def natural_scale(self, value: float) -> float:
        return max(self.scale, self.share * abs(value))


def _kinds(parameter: str, paths: str, *fields: object, **named: object) -> list[Kind]:
    return [Kind(parameter, path, *fields, **named) for path in paths.split()]  # type: ignore[arg-type]


_BONDS = "HarmonicBondForce/Bond AmoebaBondForce/Bond"
_ANGLES, _AMOEBA_ANGLES = "HarmonicAngleForce/Angle", "AmoebaAngleForce/Angle"
_TORSIONS = "PeriodicTorsionForce/Proper PeriodicTorsionForce/Improper"
_CHARGES = (
    "NonbondedForce/Atom Residues/Residue/Atom Patches/Patch/AddAtom Patches/Patch/ChangeAtom"
)
_LENNARD_JONES = "NonbondedForce/Atom LennardJonesForce/Atom LennardJonesForce/NBFixPair"
_UREY_BRADLEY = "AmoebaUreyBradleyForce/UreyBradley"
_IMPROPERS = "CustomTorsionForce/Improper"
_RYCKAERT_BELLEMANS = "RBTorsionForce/Proper RBTorsionForce/Improper"
_OUT_OF_PLANE = "AmoebaOutOfPlaneBendForce/Angle"
_STRETCH_BEND = "AmoebaStretchBendForce/StretchBend"
_STRETCH_TORSION = "AmoebaStretchTorsionForce/Torsion"
_ANGLE_TORSION = "AmoebaAngleTorsionForce/Torsion"
_VDW = "AmoebaVdwForce/Vdw AmoebaVdwForce/Pair"
_MULTIPOLES, _POLARIZE = "AmoebaMultipoleForce/Multipole", "AmoebaMultipoleForce/Polarize"
_SOLVENT = "GBSAOBCForce/Atom"

KINDS = (
    *_kinds("bond.b0", _BONDS, "length", "nm", 0.002, 0, _POSITIVE),
    *_kinds("bond.k", _BONDS, "k", "kJ/mol/nm^2", 1000, 0.1, _POSITIVE),
    *_kinds("angle.theta0", _ANGLES, "angle", "rad", 0.05, 0, (0, math.pi)),
    *_kinds("angle.theta0", _AMOEBA_ANGLES, r"angle(\d)", "deg", 3, 0, (0, 180), "angle={}"),
    *_kinds("angle.k", _ANGLES, "k", "kJ/mol/rad^2", 10, 0.1, _POSITIVE),
    *_kinds("angle.k", _AMOEBA_ANGLES, "k", "kJ/mol/deg^2", 0.002, 0.1, _POSITIVE),
    *_kinds("torsion.k", _TORSIONS, r"k(\d+)", "kJ/mol", 1, 0.1, suffix="term={}"),
    *_kinds("torsion.phase", _TORSIONS, r"phase(\d+)", "rad", 0.3, suffix="term={}"),
    *_kinds("nonbonded.charges", _CHARGES, "charge", "e", 0.05),
    *_kinds("nonbonded.sigma", _LENNARD_JONES, "sigma(14)?", "nm", 0.01, 0, _POSITIVE, "1-4"),
    *_kinds(
        "nonbonded.epsilon", _LENNARD_JONES, "epsilon(14)?", "kJ/mol", 0.02, 0.2, _POSITIVE, "1-4"
    ),
    *_kinds("urey_bradley.b0", _UREY_BRADLEY, "d", "nm", 0.005, 0, _POSITIVE),
    *_kinds("urey_bradley.k", _UREY_BRADLEY, "k", "kJ/mol/nm^2", 500, 0.1),
    *_kinds("improper.k", _IMPROPERS, "k", "kJ/mol/rad^2", 5, 0.1, _POSITIVE),
    *_kinds("improper.psi0", _IMPROPERS, "theta0", "rad", 0.05),
    *_kinds("cmap.energies", "CMAPTorsionForce/Map", "", "kJ/mol", 1),
    *_kinds(
        "rb_torsion.coefficients", _RYCKAERT_BELLEMANS, r"c(\d)", "kJ/mol", 1, suffix="power={}"
    ),
    *_kinds("out_of_plane_bend.k", _OUT_OF_PLANE, "k", "kJ/mol/deg^2", 0.002, 0.1, _POSITIVE),
    *_kinds("pi_torsion.k", "AmoebaPiTorsionForce/PiTorsion", "k", "kJ/mol", 1, 0.1),
    *_kinds("stretch_bend.k", _STRETCH_BEND, r"(k\d)", "kJ/mol/nm/deg", 1, 0.1),
    *_kinds("stretch_torsion.k", _STRETCH_TORSION, r"(v\d\d)", "kJ/mol/nm", 10, 0.1),
    *_kinds("angle_torsion.k", _ANGLE_TORSION, r"(v\d\d)", "kJ/mol/rad", 1, 0.1),
    *_kinds("vdw.sigma", _VDW, "sigma", "nm", 0.01, 0, _POSITIVE),
    *_kinds("vdw.epsilon", _VDW, "epsilon", "kJ/mol", 0.02, 0.2, _POSITIVE),
    *_kinds("vdw.reductions", "AmoebaVdwForce/Vdw", "reduction", "", 0.02, 0, (0.01, 1)),
    *_kinds("multipoles.charges", _MULTIPOLES, "c0", "e", 0.05),
    *_kinds("multipoles.dipoles", _MULTIPOLES, r"(d\d)", "e nm", 0.002),
    *_kinds("multipoles.quadrupoles", _MULTIPOLES, r"(q\d\d)", "e nm^2", 5e-5),
    *_kinds(
        "multipoles.polarizabilities", _POLARIZE, "polarizability", "nm^3", 1e-5, 0.1, _POSITIVE
    ),
    *_kinds("multipoles.thole", _POLARIZE, "thole", "", 0.03, 0, _POSITIVE),
    # OBC takes 0.009 nm off each radius, and what is left must be positive.
    *_kinds("solvent.radii", _SOLVENT, "radius", "nm", 0.01, 0, (0.01, math.inf)),
    *_kinds("solvent.screening", _SOLVENT, "scale", "", 0.05, 0, _POSITIVE),
)
PARAMETERS = tuple(dict.fromkeys(kind.parameter for kind in KINDS))
