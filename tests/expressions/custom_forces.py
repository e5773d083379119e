"""Small systems with one custom force each, and OpenMM's answers for them."""

import numpy as np
import pytest
import torch

from torchff.io.converters.base import Conversion
from torchff.io.converters.custom import CONVERTERS

mm = pytest.importorskip("openmm")

ATOMS = 14
BOX = np.array([[2.1, 0, 0], [0.4, 2.2, 0], [-0.5, 0.6, 2.3]])
CUTOFF = 1.0


def coordinates(seed=0):
    """A compact cloud, in which no two atoms are very close."""
    grid = np.stack(np.unravel_index(np.arange(ATOMS), (3, 3, 2)), 1)
    return 0.33 * grid + np.random.default_rng(seed).uniform(-0.07, 0.07, (ATOMS, 3))


def scattered(seed=0):
    return coordinates(seed) + np.random.default_rng(seed).integers(-2, 3, (ATOMS, 3)) @ BOX


def system_of(force, atoms=ATOMS):
    system = mm.System()
    for k in range(atoms):
        system.addParticle(1.0 + k % 5)
    system.setDefaultPeriodicBoxVectors(*BOX)
    system.addForce(force)
    return system


def generic(system, dtype=torch.float64):
    """The term of its force, even if a native one would match."""
    force = system.getForce(0)
    return CONVERTERS[type(force).__name__].convert(force, Conversion(system, dtype, None))


def answers(system, coords, **parameters):
    """The energy and the forces."""
    platform = mm.Platform.getPlatformByName("Reference")
    context = mm.Context(system, mm.VerletIntegrator(0.001), platform)
    context.setPositions(coords)
    for name, value in parameters.items():
        context.setParameter(name, value)
    state = context.getState(getEnergy=True, getForces=True)
    return state.getPotentialEnergy()._value, state.getForces(asNumpy=True)._value


def _with_lambda(force):
    force.addGlobalParameter("lambda", 0.7)
    return force


def _listed(force, item, width, periodic, spread=True, among=ATOMS):
    rng = np.random.default_rng(1)
    for name in ("k", "or"):
        getattr(force, f"addPer{item}Parameter")(name)
    for _ in range(5):
        atoms = rng.permutation(among)[:width].tolist()
        getattr(force, f"add{item}")(*(atoms if spread else [atoms]), rng.uniform(0.5, 1.5, 2))
    if periodic:
        force.setUsesPeriodicBoundaryConditions(True)
    return _with_lambda(force)


def bond(periodic=False):
    text = "lambda*k*select(step(r-or/2), sqrt(r-or/2), (r-or)^3)"
    return _listed(mm.CustomBondForce(text), "Bond", 2, periodic)


def angle(periodic=False):
    return _listed(mm.CustomAngleForce("k*cos(or*theta)^2/lambda"), "Angle", 3, periodic)


def torsion(periodic=False):
    text = "k*min(d, 6.28-d)^2+lambda*theta; d=abs(theta-or)"
    return _listed(mm.CustomTorsionForce(text), "Torsion", 4, periodic)


def every_function(periodic=False):
    text = (
        "k*sqrt(u)*exp(-u)+log(u)*sin(theta)+cos(or*theta)+sec(v)+csc(u/3)+tan(v)+cot(u/3)"
        "+asin(v)*acos(v/2)+atan(theta)+atan2(theta,k-1)+sinh(v)*cosh(theta)+tanh(theta)"
        "+erf(theta)*erfc(u)+square(v)+cube(theta)/9+recip(u)+abs(theta-or)"
        "+floor(theta)*ceil(3*v)*u+min(theta,k)*max(v,0.1)+step(theta)*u+delta(floor(theta))*v"
        "+select(step(theta), log(theta), sqrt(-theta))+u^lambda+max(0,theta)^2.5+(v-1)^17/999"
        "+min(u,1/0); u=1+lambda*theta^2/9; v=theta/4"
    )
    return _listed(mm.CustomTorsionForce(text), "Torsion", 4, periodic)


def measures(periodic=False):
    """Its vectors do not follow the row, and some are taken both ways."""
    text = "wave(k)*distance(p1,p3)^3*angle(p2,p1,p4)+lambda*sin(dihedral(p4,p2,p3,p1)-or)"
    return _with_wave(_listed(mm.CustomCompoundBondForce(4, text), "Bond", 4, periodic, False))


def external(periodic=False):
    text = (
        "k*periodicdistance(x,y,z,or/3,0.3,0.2)^3*lambda" if periodic else "k*x*y^2+lambda*z^3/or"
    )
    return _listed(mm.CustomExternalForce(text), "Particle", 1, False)


def _geometry(p):
    return (
        f"k*distance({p}1,{p}3)*angle({p}2,{p}1,{p}4)+lambda*sin(dihedral({p}4,{p}2,{p}3,{p}1))"
        "+select(step(k-1), 1/pointdistance(x1,y1,z1,x2,y2,z2+or/9), x3*y4)"
        "+pointangle(x1,y1,z1,x2+0.1,y2,z2,x3,y3,z3)*wave(z2)"
        "+pointdihedral(x1,y1,z1,x2,y2,z2,x3,y3,z3,0.3,0.4,0.1)"
    )


def _with_wave(force):
    force.addTabulatedFunction("wave", mm.Continuous1DFunction([1, 3, 2, -1, 1], -0.2, 0.9, True))
    return force


def compound(periodic=False):
    force = mm.CustomCompoundBondForce(4, _geometry("p"))
    return _with_wave(_listed(force, "Bond", 4, periodic, spread=False))


def centroid(periodic=False):
    force = mm.CustomCentroidBondForce(4, _geometry("g"))
    for group in ([0, 1, 2], [3], [4, 9, 2], [13, 6]):
        force.addGroup(group)
    force.addGroup([7, 8, 10], [0.5, 2.0, 1.0])
    return _with_wave(_listed(force, "Bond", 4, periodic, spread=False, among=5))


def _over_pairs(force, method):
    for name in ("type", "sigma", "epsilon"):
        force.addPerParticleParameter(name)
    for k in range(ATOMS):
        force.addParticle([k % 2, 0.2 + 0.02 * (k % 3), 0.5 * (k % 4)])
    for pair in [(0, 1), (5, 2), (7, 13)]:
        force.addExclusion(*pair)
    force.setNonbondedMethod(method)
    force.setCutoffDistance(CUTOFF if method == 2 else 0.6)
    force.addTabulatedFunction("mix", mm.Discrete2DFunction(2, 2, [1, 0.5, 0.5, 2]))
    return _with_lambda(force)


def nonbonded(method=0, switch=False, tail=False, groups=(), extra=""):
    force = mm.CustomNonbondedForce(
        f"4*sqrt(epsilon1*epsilon2)*x*(x-1)+mix(type1,type2)*exp(-3*r){extra};"
        " x=1/(0.5*(1-lambda)+(2*r/(size1+size2))^6)"
    )
    force.addComputedValue("size", "sigma*(1+lambda*type/5)")
    force.setUseSwitchingFunction(switch)
    force.setSwitchingDistance(0.45)
    force.setUseLongRangeCorrection(tail)
    for group in groups:
        force.addInteractionGroup(*group)
    return _over_pairs(force, method)


def lopsided(method=0, cutoff=CUTOFF):
    force = mm.CustomNonbondedForce("sigma1*skew(type2,type1)/r^2+exp(epsilon2)*mix(type1,type2)/r")
    force.addTabulatedFunction("skew", mm.Discrete2DFunction(3, 2, [1, 2, 3, 4, 5, 6]))
    _over_pairs(force, method).setCutoffDistance(cutoff)
    return force


def gb(method=0):
    force = mm.CustomGBForce()
    text = "select(step(r-sigma1-0.15), log(r-sigma1-0.1)*sigma2/r, mix(type1,type2)*r)"
    force.addComputedValue(
        "I", text, force.ParticlePair if method else force.ParticlePairNoExclusions
    )
    force.addComputedValue("B", "sigma+tanh(I/9)^2*lambda+sin(x*y+z)^2/20", force.SingleParticle)
    force.addEnergyTerm("epsilon/B+lambda*z*I/9", force.SingleParticle)
    force.addEnergyTerm("epsilon1*epsilon2/sqrt(r^2+B1*B2*exp(-r^2))", force.ParticlePair)
    force.addEnergyTerm("lambda*(I1+I2)*r/50", force.ParticlePairNoExclusions)
    return _over_pairs(force, method)


def hbond(method=0):
    force = mm.CustomHbondForce(
        "k*q*distance(d1,a1)*cos(angle(d2,d1,a1)-or)+lambda*wave(dihedral(d2,d1,a1,a2))"
    )
    force.addPerDonorParameter("k")
    force.addPerDonorParameter("or")
    force.addPerAcceptorParameter("q")
    for k in range(3):
        force.addDonor(2 * k, 2 * k + 1, -1, [1 + k, 0.3 * k])
    for k in range(3, 7):
        force.addAcceptor(2 * k, 2 * k + 1, -1, [0.2 * k])
    force.addExclusion(1, 0)
    force.setNonbondedMethod(method)
    force.setCutoffDistance(0.7)
    return _with_wave(_with_lambda(force))


def many(method=0, size=3, central=True):
    """The expression is not symmetric, so the order of each set counts."""
    force = mm.CustomManyParticleForce(
        size, f"lambda*sigma1*epsilon2*angle(p2,p1,p3)/distance(p1,p{size})*mix(type1,type3)+z2/9"
    )
    force.setPermutationMode(force.UniqueCentralParticle if central else force.SinglePermutation)
    _over_pairs(force, method)
    force.setCutoffDistance(0.6)
    for k in range(ATOMS):
        force.setParticleParameters(k, force.getParticleParameters(k)[0], k % 3)
    force.setTypeFilter(0, {1, 2})
    force.setTypeFilter(2, {0, 1})
    return force


GROUPS = [(range(6), range(3, 12)), ([13, 4, 5], [0, 1, 2, 3, 4])]

# One of each class, with all that it can do.
PERIODIC = {
    "bond": lambda: bond(True),
    "angle": lambda: angle(True),
    "torsion": lambda: torsion(True),
    "external": lambda: external(True),
    "compound": lambda: compound(True),
    "centroid": lambda: centroid(True),
    "nonbonded": lambda: nonbonded(2, switch=True, tail=True, groups=GROUPS),
    "gb": lambda: gb(2),
    "hbond": lambda: hbond(2),
    "many": lambda: many(2),
}
