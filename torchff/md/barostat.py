"""Monte Carlo moves of the volume (Åqvist and others, 2004). Molecules move as rigid bodies."""

from __future__ import annotations

import numpy as np
import torch

from ..ops.md import draw_normals
from ..units import BAR
from .atoms import Atoms, Stream
from .forces import Forces
from .integrators import MonteCarloBarostat

_FIRST_REACH, _MOST_REACH = 0.01, 0.3
# After this many trials of a kind, its reach is changed if too few or too many were accepted.
_TRIALS_TO_TUNE, _FEW, _MANY, _TUNING = 10, 0.25, 0.75, 1.1
# The power of the volume's ratio that scales each axis, for each kind of move.
_ISOTROPIC = np.array([[1 / 3, 1 / 3, 1 / 3]])
_SEMI_ISOTROPIC = np.array([[1 / 2, 1 / 2, 0], [0, 0, 1]])


def new_tuning(replicas: int) -> np.ndarray:
    """For each replica and kind of move: the widest change of ln V, the trials, the successes."""
    return np.tile([_FIRST_REACH, 0, 0], (replicas, len(_SEMI_ISOTROPIC), 1))


def try_volume(
    barostat: MonteCarloBarostat, thermal: np.ndarray, tuning: np.ndarray, atoms: Atoms,
    forces: Forces, step: int,
) -> bool:  # fmt: skip
    """One trial for each replica. True if any was accepted."""
    powers = _SEMI_ISOTROPIC if barostat.semi_isotropic else _ISOTROPIC
    choice, direction, chance = _uniforms(atoms.seed, step, len(thermal))
    kinds = np.minimum(choice * len(powers), len(powers) - 1).astype(int)
    own = np.arange(len(thermal)), kinds
    growth = tuning[own][:, 0] * (2 * direction - 1)

    positions, box = atoms.positions.clone(), atoms.box
    assert box is not None
    box = box.clone()
    scales = positions.new_tensor(np.exp(growth[:, None] * powers[kinds]))[:, None]
    moved = positions + atoms.molecules.centres(positions) * (scales - 1)
    before = forces.energy()
    accepted = np.zeros(len(thermal), bool)
    try:
        atoms.place(moved, box * scales)
        work = (forces.energy() - before).cpu().numpy()
        volume = np.abs(np.linalg.det(box.cpu().numpy()))
        work += barostat.pressure * BAR * volume * np.expm1(growth)
        # The one more is for steps that are even in ln V.
        work -= (atoms.molecules.count + 1) * thermal * growth
        accepted = work < -thermal * np.log(chance)
    finally:
        keep = torch.as_tensor(accepted, device=box.device)[:, None, None]
        atoms.place(moved.where(keep, positions), (box * scales).where(keep, box))
    tuning[own] = _tuned(tuning[own], accepted)
    return bool(accepted.any())


def _uniforms(seed: int, step: int, replicas: int) -> np.ndarray:
    normals = torch.empty(replicas, 4, 1, dtype=torch.float32, device="cpu")
    draw_normals(normals, torch.tensor(step, device="cpu"), seed, int(Stream.BAROSTAT))
    return torch.special.ndtr(normals[:, :3, 0].double()).numpy().T


def _tuned(rows: np.ndarray, accepted: np.ndarray) -> np.ndarray:
    reach, trials, successes = rows[:, 0], rows[:, 1] + 1, rows[:, 2] + accepted
    rate = successes / trials
    change = (trials >= _TRIALS_TO_TUNE) * ((rate > _MANY).astype(int) - (rate < _FEW))
    reach = np.minimum(reach * _TUNING**change, _MOST_REACH)
    return np.stack([reach, trials * (change == 0), successes * (change == 0)], 1)
