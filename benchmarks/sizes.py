"""The costs that scaling.py measures, beside OpenMM's, from ten thousand atoms to a million."""

from __future__ import annotations

from common import OPENMM, describe_machine
from scaling import HUNDRED_THOUSAND, MILLION, cells, costs, with_openmm, with_torchff
from section import Figures, Options, rounded, times

TILES = [(2, 2, 4), (3, 4, 4), HUNDRED_THOUSAND, (8, 8, 8), MILLION]


def measure(options: Options) -> Figures:
    table = []
    for tiles in TILES[: options.count(len(TILES))]:
        ours, theirs = costs([(with_torchff, tiles), (with_openmm, tiles)], options)
        peer = {"OpenMM, µs": rounded(theirs.microseconds), "OpenMM, bytes": f"{theirs.bytes:,.0f}"}
        table.append(cells(ours) | peer | {"Speed": times(theirs.microseconds / ours.microseconds)})
    return Figures([table], describe_machine(OPENMM))
