"""The cases of the bonded operators."""

import numpy as np
from ops.case import Case
from ops.systems import index

from torchff import reference
from torchff.reference.cmap import cmap_energy
from torchff.reference.torsion import rb_torsion_energy

BOND = {"b0": (0.3, 0.45), "k": (100, 400)}
ANGLE = {"theta0": (1.2, 2.4), "k": (100, 400)}


def _bonded(name, rows, ranges, forces=False, **constants):
    return Case(
        f"compute_{name}_energy",
        getattr(reference, f"{name}_energy"),
        lambda inputs: inputs.chains(rows, **ranges),
        forces=f"compute_{name}_forces" if forces else None,
        constants=constants,
    )


def _weighted_sum(name, rows, measure):
    return Case(
        name,
        lambda weights, **geometry: (weights * measure(**geometry)).sum(),
        lambda inputs: inputs.chains(rows, weights=(0.5, 2)),
    )


def _periodic_torsions(inputs):
    arguments = inputs.chains("torsions", fc=(1, 5), phase=(-np.pi, np.pi))
    return arguments | {"per": index(inputs.rng.integers(1, 7, size=inputs.rows))}


def _cmap(inputs):
    pairs = inputs.system.chains(inputs.rng, 2 * inputs.rows, 4).reshape(-1, 8)
    rows = {"torsion_pairs": pairs, "maps": index(inputs.rng.integers(2, size=inputs.rows))}
    return inputs.geometry | rows | inputs.draw((2, 5 * 5), energies=(-2, 5))


CASES = [
    _bonded("harmonic_bond", "pairs", BOND, forces=True),
    _bonded("amoeba_bond", "pairs", BOND, cubic=-2.1, quartic=4.3),
    _bonded("morse_bond", "pairs", BOND | {"d": (2, 20)}, forces=True),
    _weighted_sum("compute_angle_sum", "angles", reference.angles),
    _bonded("harmonic_angle", "angles", ANGLE, forces=True),
    _bonded("amoeba_angle", "angles", ANGLE, cubic=-0.7, quartic=0.2, pentic=-0.1, sextic=0.3),
    _bonded("cosine_angle", "angles", ANGLE, forces=True),
    _weighted_sum("compute_torsion_sum", "torsions", reference.torsions),
    Case(
        "compute_periodic_torsion_energy",
        reference.periodic_torsion_energy,
        _periodic_torsions,
        forces="compute_periodic_torsion_forces",
    ),
    _bonded("harmonic_torsion", "torsions", {"psi0": (-7, 7), "k": (1, 5)}),
    Case(
        "compute_harmonic_torsion_energy",
        reference.harmonic_torsion_energy,
        lambda inputs: inputs.chains("torsions", psi0=(-7, 7), k=(1, 5)),
        "unwrapped",
        constants={"wrap": False},
    ),
    Case(
        "compute_rb_torsion_energy",
        rb_torsion_energy,
        lambda inputs: inputs.chains("torsions", **{f"c{n}": (-2, 5) for n in range(6)}),
    ),
    Case("compute_cmap_energy", cmap_energy, _cmap, irregular=True),
]
