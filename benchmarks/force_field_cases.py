"""A system for each kind of force field, from the structures that come with OpenMM."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import openmm
from common import VILLIN_IN_WATER, nonbonded_force
from openmm import app

PME = {"nonbondedMethod": app.PME, "nonbondedCutoff": 0.9}
AMBER = ["amber14-all.xml", "amber14/tip3p.xml"]
CHARMM = ["charmm36.xml", "charmm36/water.xml"]


class Case(NamedTuple):
    system: openmm.System
    coords: np.ndarray


def _build(modeller: app.Modeller, files: list[str], **options: Any) -> Case:
    forcefield = app.ForceField(*files)
    modeller.addExtraParticles(forcefield)
    system = forcefield.createSystem(modeller.topology, constraints=app.HBonds, **options)
    return Case(system, np.array(modeller.positions.value_in_unit(openmm.unit.nanometer)))


def _structure(name: str = VILLIN_IN_WATER.name) -> app.Modeller:
    pdb = app.PDBFile(str(VILLIN_IN_WATER.with_name(name)))
    return app.Modeller(pdb.topology, pdb.positions)


def _four_villins() -> app.Modeller:
    """Without solvent, and side by side: as many atoms as a protein of 140 residues."""
    one = _structure()
    one.delete([each for each in one.topology.residues() if each.name in ("HOH", "Cl", "CL")])
    one.topology.setPeriodicBoxVectors(None)
    four = app.Modeller(one.topology, one.positions)
    for x, y in ((3.2, 0), (0, 3.2), (3.2, 3.2)):
        shift = openmm.Vec3(x, y, 0) * openmm.unit.nanometer
        four.add(one.topology, [position + shift for position in one.positions])
    return four


def _beside(nonbonded: openmm.NonbondedForce, expression: str) -> openmm.CustomNonbondedForce:
    """A custom force over the same pairs."""
    force = openmm.CustomNonbondedForce(expression)
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setCutoffDistance(nonbonded.getCutoffDistance())
    force.setUseLongRangeCorrection(True)
    for row in range(nonbonded.getNumExceptions()):
        force.addExclusion(*nonbonded.getExceptionParameters(row)[:2])
    return force


def _with_nbfix() -> Case:
    """With sodium in place of chloride, since CHARMM36 corrects its pairs with carboxylates."""
    modeller = _structure()
    for residue in modeller.topology.residues():
        if len(residue) == 1:
            (ion,) = residue.atoms()
            residue.name, ion.name, ion.element = "NA", "NA", app.element.sodium
    return _build(modeller, CHARMM, **PME)


def _with_12_6_4() -> Case:
    """Villin's ions get an r⁻⁴ attraction to all other atoms, in the form that a prmtop gives."""
    case = _build(modeller := _structure(), AMBER, **PME)
    force = _beside(nonbonded_force(case.system), "-c4(type1, type2)/r^4")
    force.addTabulatedFunction("c4", openmm.Discrete2DFunction(2, 2, [0, 0.01, 0.01, 0]))
    force.addPerParticleParameter("type")
    for atom in modeller.topology.atoms():
        force.addParticle([len(atom.residue) == 1])
    case.system.addForce(force)
    return case


def _in_the_form_of_opls() -> Case:
    """AMBER's values in the forces that a GROMACS topology of OPLS gives: Lennard-Jones by the
    geometric rule in a custom force, and torsions as powers of the cosine."""
    case = _build(_structure(), AMBER, **PME)
    nonbonded = nonbonded_force(case.system)
    pairs = _beside(nonbonded, "A1*A2/r^12 - C1*C2/r^6")
    pairs.addPerParticleParameter("A")
    pairs.addPerParticleParameter("C")
    for atom in range(nonbonded.getNumParticles()):
        charge, sigma, epsilon = (each._value for each in nonbonded.getParticleParameters(atom))
        pairs.addParticle([2 * epsilon**0.5 * sigma**6, 2 * epsilon**0.5 * sigma**3])
        nonbonded.setParticleParameters(atom, charge, 1, 0)

    place = list(map(type, case.system.getForces())).index(openmm.PeriodicTorsionForce)
    periodic = case.system.getForce(place)
    torsions = openmm.RBTorsionForce()
    for row in range(periodic.getNumTorsions()):
        *atoms, n, phase, k = periodic.getTorsionParameters(row)
        series = np.zeros(6)
        series[0], series[n] = 1, (-1) ** n * np.cos(phase._value)
        powers = np.polynomial.chebyshev.cheb2poly(series)
        torsions.addTorsion(*atoms, *k._value * np.pad(powers, (0, 6 - len(powers))))
    case.system.removeForce(place)
    case.system.addForce(pairs)
    case.system.addForce(torsions)
    return case


def _villin(files: list[str], **options: Any) -> Callable[[], Case]:
    return lambda: _build(_structure(), files, **PME | options)


def _water(model: str, **options: Any) -> Callable[[], Case]:
    return lambda: _build(_structure(f"{model}.pdb"), [f"{model}.xml"], **options)


def _implicit(*files: str) -> Callable[[], Case]:
    return lambda: _build(_four_villins(), list(files))


# The kind and the system, as the page names them.
CASES: list[tuple[str, str, Callable[[], Case]]] = [
    ("AMBER ff14SB", "Villin in water", _villin(AMBER)),
    ("CHARMM36", "The same", _villin(CHARMM)),
    ("With NBFIX", "The same, with sodium", _with_nbfix),
    (
        "Switched, 1.0 to 1.2 nm",
        "Villin in water",
        _villin(CHARMM, nonbondedCutoff=1.2, switchDistance=1.0),
    ),
    ("ff19SB with OPC", "The same", _villin(["amber19-all.xml", "amber19/opc.xml"])),
    ("OPLS's form", "The same, with AMBER's values", _in_the_form_of_opls),
    ("12-6-4 ions", "The same", _with_12_6_4),
    ("TIP5P", "Water", _water("tip5p", **PME)),
    ("Ewald, 1 nm", "Water", _water("tip3p", nonbondedMethod=app.Ewald)),
    ("LJPME, 1 nm", "Water", _water("tip3p", nonbondedMethod=app.LJPME)),
    ("OBC, no cutoff", "Four villins", _implicit("amber99sb.xml", "amber99_obc.xml")),
    ("GBn2, no cutoff", "The same", _implicit("amber14-all.xml", "implicit/gbn2.xml")),
]
