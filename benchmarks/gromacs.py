"""GROMACS as a peer in dynamics. ParmEd writes its topology from the OpenMM system."""

from __future__ import annotations

import math
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import openmm
import torch
from common import FRICTION, TEMPERATURE, TIMESTEP
from processes import Racer
from protein import CUTOFF, Protein, create_system


def _run(gmx: str, folder: Path, *words: str) -> str:
    done = subprocess.run([gmx, *words], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"gmx {words[0]} failed:\n{done.stderr[-2000:]}")
    return done.stdout + done.stderr


def _field(report: str, name: str) -> str:
    found = re.search(rf"^{name}:\s+(\S+)", report, re.MULTILINE)
    if found is None:
        raise RuntimeError(f"gmx reported no {name}:\n{report[-2000:]}")
    return found[1]


def _settings(alpha: float, mesh: Sequence[int], steps: int) -> str:
    """The list's buffer and lifetime, and the spline's order, are left to GROMACS."""
    settings = {
        "integrator": "md",
        "dt": TIMESTEP,
        "nsteps": steps,
        "constraints": "h-bonds",
        "rvdw": CUTOFF,
        "dispcorr": "EnerPres",
        "coulombtype": "PME",
        "rcoulomb": CUTOFF,
        "ewald-rtol": math.erfc(alpha * CUTOFF),
        **{f"fourier-n{axis}": size for axis, size in zip("xyz", mesh, strict=True)},
        "tcoupl": "v-rescale",
        "tc-grps": "System",
        "tau-t": 1 / FRICTION,
        "ref-t": TEMPERATURE,
        "gen-vel": "yes",
        "gen-temp": TEMPERATURE,
        "gen-seed": 1,
    }
    return "".join(f"{name} = {value}\n" for name, value in settings.items())


def gromacs_steps(
    gmx: str, folder: Path, protein: Protein, alpha: float, mesh: Sequence[int], steps: int
) -> tuple[Racer, str]:
    """A racer in NVT, and the program's version. A round runs twice the steps, and GROMACS's own
    clock times the second half."""
    import parmed

    # GROMACS makes its constraints from the bonds, so the system must have them all.
    flexible = create_system(protein.topology, rigid=False)
    positions = protein.coords * openmm.unit.nanometer
    structure = parmed.openmm.load_topology(protein.topology, flexible, xyz=positions)
    structure.save(str(folder / "topol.top"))
    structure.save(str(folder / "conf.gro"))
    (folder / "grompp.mdp").write_text(_settings(alpha, mesh, 2 * steps))
    _run(gmx, folder, "grompp", "-maxwarn", "1")  # for a net charge

    def one_round() -> float:
        report = _run(
            gmx, folder, "mdrun", "-nt", str(torch.get_num_threads()), "-ntmpi", "1", "-nb", "cpu",
            "-resethway", "-noconfout", "-nobackup",
        )  # fmt: skip
        return 86.4 * TIMESTEP / float(_field(report, "Performance"))  # from ns/day

    about = _run(gmx, folder, "--version")
    version, simd = _field(about, "GROMACS version"), _field(about, "SIMD instructions")
    return one_round, f"GROMACS {version} ({simd})"
