"""Times a pair formula that matches no built-in kernel: compiled, generic, and in OpenMM.

It is a soft-core Lennard-Jones term with a switch, among the atoms of a solvated protein. Each
call gives the energy and forces of the next frame of a simulation, so neighbor lists count.
"""

from __future__ import annotations

import openmm
from common import (
    OPENMM,
    best_times,
    describe_machine,
    nonbonded_force,
    openmm_calculator,
    openmm_context,
    openmm_forces,
    relative_error,
    torchff_forces,
)
from protein import chosen_protein
from section import Figures, Options, duration, scientific, times

import torchff

SOFT_CORE = "4*lambda*sqrt(epsilon1*epsilon2)*x*(x-1); x=1/(0.5*(1-lambda)+(2*r/(sigma1+sigma2))^6)"
GENERIC_FRAMES, OPENMM_FRAMES, ROUNDS = 3, 10, 3


def soft_core_system(whole: openmm.System) -> openmm.System:
    plain = nonbonded_force(whole)
    system, force = openmm.System(), openmm.CustomNonbondedForce(SOFT_CORE)
    system.setDefaultPeriodicBoxVectors(*whole.getDefaultPeriodicBoxVectors())
    force.addGlobalParameter("lambda", 0.7)
    force.addPerParticleParameter("sigma")
    force.addPerParticleParameter("epsilon")
    for atom in range(whole.getNumParticles()):
        system.addParticle(whole.getParticleMass(atom))
        _, sigma, epsilon = (each._value for each in plain.getParticleParameters(atom))
        force.addParticle([sigma if epsilon else 0.1, epsilon])  # a σ of zero would give NaN
    for row in range(plain.getNumExceptions()):
        force.addExclusion(*plain.getExceptionParameters(row)[:2])
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setCutoffDistance(0.9)
    force.setUseSwitchingFunction(True)
    force.setSwitchingDistance(0.8)
    system.addForce(force)
    return system


def measure(options: Options) -> Figures:
    villin = chosen_protein(Options())  # the generic form is too slow for a large structure
    frames, system = villin.frames(options), soft_core_system(villin.system)
    exact = openmm_calculator(openmm_context(system, "Reference"))(frames[0])
    compiled = torchff.from_openmm(system, compile_expressions=True)
    if not compiled.terms["custom_nonbonded"].is_compiled:
        raise RuntimeError("The formula was not compiled, so there is nothing to compare.")
    entrants = {
        "OpenMM": openmm_forces(openmm_context(system), frames[:OPENMM_FRAMES]),
        "Compiled": torchff_forces(system, frames, model=compiled),
        "Generic, in PyTorch": torchff_forces(system, frames[:GENERIC_FRAMES]),
    }
    best = best_times({name: each[0] for name, each in entrants.items()}, options.count(ROUNDS))
    table = [
        {
            villin.name: name,
            "Time": duration(best[name]),
            "Speed": times(best["OpenMM"] / best[name]),
            "Force error": scientific(relative_error(forces, exact)),
        }
        for name, (_, forces) in entrants.items()
    ]
    return Figures([table], describe_machine(OPENMM))
