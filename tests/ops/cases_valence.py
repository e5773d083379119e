"""The cases of AMOEBA's valence operators. tests/matching compares them with OpenMM."""

import numpy as np
import torch
from ops.case import Case
from ops.systems import index

from torchff import reference
from torchff.reference.geometry import links

SERIES = {"cubic": -0.7, "quartic": 0.2, "pentic": -0.1, "sextic": 0.3}
K, LENGTH, ANGLE, PHASE = (1, 5), (0.2, 0.3), (0.2, 0.5), (-np.pi, np.pi)


def _sine(u, v):
    return torch.linalg.cross(u, v).norm(dim=1) / (u.norm(dim=1) * v.norm(dim=1))


def _clear_of_plane(u, v, w):
    """Whether u and v span a plane, and w is neither in it nor along its normal."""
    tilt = _sine(torch.linalg.cross(u, v), w)
    return (_sine(u, v) > 0.4) & (tilt > 0.4) & (tilt < 0.99)


def _bends(a, b, c):
    return _clear_of_plane(a + b, c, b + c) & _clear_of_plane(a + b, c, a)


def _orbitals(a, b, c, d, e):
    return _clear_of_plane(a, b + c, c) & _clear_of_plane(c + d, e, c)


def _chiral(a, b, c, d, e):
    return _clear_of_plane(b, c, d + e)


def _rows(inputs, atoms, is_regular):
    """Rows that are far from where their coordinates lose digits, or jump."""
    system = inputs.system
    rows = system.chains(inputs.rng, 10 * inputs.rows + 40, atoms)
    distinct = (rows.sort().values.diff() > 0).all(1)
    rows = rows[distinct & is_regular(*links(system.coords, rows, system.box).unbind(1))]
    assert len(rows) >= inputs.rows
    return rows[: inputs.rows]


def _planar(name, atoms, is_regular, **ranges):
    return lambda inputs: (
        inputs.geometry
        | {name: _rows(inputs, atoms, is_regular)}
        | inputs.draw(inputs.rows, **ranges)
    )


def _coupled(**ranges):
    return lambda inputs: (
        inputs.chains("torsions", k1=K, k2=K, phase=PHASE, **ranges)
        | {"per": index(inputs.rng.integers(1, 4, size=inputs.rows))}
    )


def _grids(inputs):
    rows = _rows(inputs, 6, _chiral)
    rows[::3, 5] = rows[::3, 3]
    maps = {"torsion_pairs": rows, "maps": index(inputs.rng.integers(2, size=inputs.rows))}
    return inputs.geometry | maps | inputs.draw((2, 3 * 3 * 4), energies=(-2, 5))


def _case(name, draw, **constants):
    function = getattr(reference, f"{name}_energy")
    return Case(f"compute_{name}_energy", function, draw, constants=constants, irregular=True)


CASES = [
    _case("in_plane_angle", _planar("angles", 4, _bends, theta0=(1.2, 2.4), k=K), **SERIES),
    _case("out_of_plane_bend", _planar("angles", 4, _bends, k=K), **SERIES),
    _case("pi_torsion", _planar("torsions", 6, _orbitals, k=K)),
    _case(
        "stretch_bend",
        lambda inputs: inputs.chains("angles", k1=K, k2=K, b1=LENGTH, b2=LENGTH, theta0=ANGLE),
    ),
    _case("stretch_torsion", _coupled(k3=K, b1=LENGTH, b2=LENGTH, b3=LENGTH)),
    _case("angle_torsion", _coupled(theta1=ANGLE, theta2=ANGLE)),
    _case("torsion_torsion", _grids, limit=2.9),
]
