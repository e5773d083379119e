"""Batches made of single systems, whose results are known from calls on each."""

import torch
from ops.cases import SKIN
from ops.compare import real_names
from ops.systems import index, make_system

from torchff import ops
from torchff.testing._batches import Batch, varied

CELLS = ("triclinic", "orthorhombic", "unreduced")
WHOLE = ("pairs", "angles", "torsions", "torsion_pairs", "clusters")
PER_ATOM = ("moments", "induced", "scales", "local", "weights")  # two-dimensional, but no tables
PER_ATOM += ("partners", "shells", "probes")


def _with_list(arguments, exclusions):
    if "clusters" not in arguments:
        return arguments
    geometry = {name: arguments.get(name) for name in ("coords", "box", "cutoff", "offsets")}
    return arguments | {"clusters": ops.cluster_list(**geometry, skin=SKIN, exclusions=exclusions)}


def frames(case, count=3, shared=True, cell="triclinic", dtype=torch.float64, rows=21):
    """With `shared`, the frames differ only in the first argument."""
    base, exclusions = case.arguments(cell, dtype, rows=rows), make_system(cell).exclusions
    reals = real_names(base)
    own = case.schema_names[:1] if shared else reals
    singles = [_with_list(varied(base, own, step), exclusions) for step in range(count)]
    if not shared:
        own = [name for name, value in base.items() if torch.is_tensor(value) and name not in WHOLE]
    stacked = {name: torch.stack([each[name] for each in [base, *singles]])[1:] for name in own}
    join = {name: torch.stack if name in own else sum for name in reals}
    return Batch(_with_list(base | stacked, exclusions), singles, join)


def concatenated(case, shared=True, cells=CELLS, dtype=torch.float64, sides=(4, 3, 5)):
    """With `shared`, the systems have the same tables of types."""
    sizes = [side**3 for side in sides]
    starts = [sum(sizes[:s]) for s in range(len(sizes) + 1)]
    singles = [
        case.arguments(cell, dtype, side, rows=5 + 9 * s)
        for s, (cell, side) in enumerate(zip(cells, sides, strict=True))
    ]
    tables = [n for n in real_names(singles[0]) if singles[0][n].dim() == 2]
    tables = [name for name in tables if name not in ("coords", "box", *PER_ATOM)]
    for step, each in enumerate(singles):
        each |= {name: singles[0][name] * (1 + 0.02 * step * (not shared)) for name in tables}

    arguments, join = singles[0] | {"offsets": index(starts)}, {}
    for name, first in singles[0].items():
        parts = [each[name] for each in singles]
        if name == case.rows_name:
            arguments[name] = torch.cat([rows + starts[s] for s, rows in enumerate(parts)])
        elif name == "frames":
            moves = [index([0, 1, 1, 1]) * start for start in starts]
            arguments[name] = torch.cat([r + (r >= 0) * moves[s] for s, r in enumerate(parts)])
        elif name in tables and shared:
            join[name] = sum
        elif torch.is_tensor(first) and name != "clusters":
            join[name] = torch.stack if name in (*tables, "box") else torch.cat
            arguments[name] = join[name](parts)
    exclusions = [make_system(*each).exclusions for each in zip(cells, sides, strict=True)]
    exclusions = torch.cat([rows + starts[s] for s, rows in enumerate(exclusions)])
    join = {name: join[name] for name in real_names(singles[0])}
    return Batch(_with_list(arguments, exclusions), singles, join)
