"""Times a pair formula that matches no built-in kernel: compiled, generic, and in OpenMM.

It is a soft-core Lennard-Jones term with a switch, among the atoms of a solvated protein. Each
call gives the energy and forces of the next frame of a simulation, so neighbor lists count.
"""

from __future__ import annotations

import time

import numpy as np
import openmm
import torch
from common import (
    chosen_protein,
    describe_machine,
    openmm_calculator,
    openmm_context,
    seconds_per_frame,
    torchff_calculator,
)
from forces import simulate

import torchff

SOFT_CORE = "4*lambda*sqrt(epsilon1*epsilon2)*x*(x-1); x=1/(0.5*(1-lambda)+(2*r/(sigma1+sigma2))^6)"
GENERIC_FRAMES, ROUNDS = 5, 3


def soft_core_system(whole: openmm.System) -> openmm.System:
    (plain,) = (each for each in whole.getForces() if isinstance(each, openmm.NonbondedForce))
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


def main() -> None:
    structure, pdb, whole = chosen_protein(__doc__)
    frames, system = simulate(openmm_context(whole), pdb.positions), soft_core_system(whole)
    box = torch.tensor([vector._value for vector in system.getDefaultPeriodicBoxVectors()])
    reference = openmm.Platform.getPlatform("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), reference)
    exact = openmm_calculator(context)(frames[0])

    start = time.perf_counter()
    compiled = torchff.from_openmm(system, compile_expressions=True)
    conversion = time.perf_counter() - start
    if not compiled.terms["custom_nonbonded"].is_compiled:
        raise SystemExit("The formula was not compiled, so there is nothing to compare.")
    tensors = [torch.tensor(frame, dtype=torch.float32) for frame in frames]
    generic = torchff.from_openmm(system)
    racers: dict[str, tuple] = {
        "compiled": (torchff_calculator(compiled, box), tensors),
        "generic": (torchff_calculator(generic, box), tensors[:GENERIC_FRAMES]),
        "OpenMM": (openmm_calculator(openmm_context(system)), frames),
    }
    rounds = [[seconds_per_frame(*racer) for racer in racers.values()] for _ in range(ROUNDS)]

    print(describe_machine())
    print(f"{structure}: {system.getNumParticles()} atoms, float32")
    print(f"from_openmm took {conversion:.1f} s, with the compile unless it was cached")
    print(f"{'':10}{'ms a frame':>12}{'force error':>14}")
    for (name, (calculator, own)), seconds in zip(racers.items(), np.min(rounds, 0), strict=True):
        error = np.linalg.norm(calculator(own[0]) - exact) / np.linalg.norm(exact)
        print(f"{name:10}{1000 * seconds:12.2f}{error:14.1e}")


if __name__ == "__main__":
    main()
