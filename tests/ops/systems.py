"""Atoms in a cell: the sample systems of torchff.testing."""

from torchff.testing._systems import (  # noqa: F401
    CELLS,
    CUTOFF,
    ROWS,
    TRICLINIC,
    TYPES,
    as_numpy,
    grid,
    index,
    make_system,
    real,
)

COULOMB = 138.93545764438198  # OpenMM's, in kJ·nm/(mol·e²)
