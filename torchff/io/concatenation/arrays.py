"""The arrays of a joined term: those of the systems one after another, or a table for each."""

from __future__ import annotations

import itertools

import torch
from torch import Tensor

from ...model import Model
from ...reference.vdw import lorentz_berthelot
from ...terms import CustomTerm, GeneralizedBorn, Nonbonded, PolarizableMultipoles, Term
from ...terms.amoeba_vdw import AmoebaVdw
from ...terms.cmm import CMMWater
from ...terms.pairs import PairTerm
from ...terms.solved import SolvedTerm
from ..saving.kinds import Kind
from .amoeba_vdw import join_amoeba_vdw
from .cmm import join_cmm_water
from .options import agreed

_ATOM_TABLES = (
    "atoms", "exclusions", "excluded_pairs", "scaled_pairs", "exception_pairs", "constraint_pairs",
    "site_atoms", "site_links", "parents",
)  # fmt: skip
_PER_ATOM = ("atom_types", "charges", "sigma", "epsilon")
# What switches a pair term off. Its other parameters are then 1, which no formula divides by zero.
_OFF_AT_ZERO = ("atom_types", "charges", "epsilon", "c12", "c6", "c4", "A")

Arrays = dict[str, Tensor]


def join_arrays(kind: Kind, terms: dict[int, Term], sizes: list[int]) -> Arrays:
    if kind.cls is CMMWater:
        return join_cmm_water(kind, terms, len(sizes))
    starts = [0, *itertools.accumulate(sizes)]
    own = {i: _read(kind, term, i, starts[i], sizes[i]) for i, term in terms.items()}
    if kind.cls is AmoebaVdw:
        return join_amoeba_vdw(own, starts)
    if kind.cls is Model:
        if len(own) < len(sizes) or any("masses" not in each for each in own.values()):
            own = {i: {k: v for k, v in each.items() if k != "masses"} for i, each in own.items()}
    else:
        if kind.cls is Nonbonded and any("atom_types" in each for each in own.values()):
            own = {i: _as_tables(each) for i, each in own.items()}
        if kind.cls is PolarizableMultipoles:
            own = _in_the_widest_form(own)
        agreed("the set of arrays", {i: sorted(each) for i, each in own.items()})
    if issubclass(kind.cls, PairTerm):
        own = _for_every_system(kind, own, sizes)
    maps = 0
    for each in own.values():
        if "maps" in each:
            each["maps"], maps = each["maps"] + maps, maps + len(each["energies"])
    names = dict.fromkeys(name for each in own.values() for name in each)
    return {n: _join(kind, n, {i: a[n] for i, a in own.items() if n in a}) for n in names}


def _read(kind: Kind, term: Term, i: int, start: int, size: int) -> Arrays:
    present = (name for name in kind.arrays if getattr(term, name) is not None)
    arrays = {name: getattr(term, name).detach().cpu() for name in present}
    for name, values in arrays.items():
        if _is_table(kind, values) and values.dim() == 3:
            raise ValueError(f"model {i} must be of one system, got a table {name} for each")
        if name == "frames":
            axes = values[:, 1:]
            arrays[name] = torch.cat([values[:, :1], torch.where(axes < 0, axes, axes + start)], 1)
        if name in _ATOM_TABLES and values.numel():
            if (last := int(values.max())) >= size:
                raise ValueError(f"{name} of model {i} must be among its {size} atoms, got {last}")
            arrays[name] = values + start
    return arrays


def _is_table(kind: Kind, values: Tensor) -> bool:
    typed = issubclass(kind.cls, PairTerm) and not issubclass(kind.cls, SolvedTerm)
    return typed and values.dim() > 1 and values.is_floating_point()


def _in_the_widest_form(own: dict[int, Arrays]) -> dict[int, Arrays]:
    """If any system has two sets of dipoles, or volumes of its own, all get them."""
    sets = max(each["induction_scales"].shape[1] for each in own.values())
    has_volumes = any("volumes" in each for each in own.values())
    return {
        i: ({"volumes": each["polarizabilities"]} if has_volumes else {})
        | each
        | {"induction_scales": each["induction_scales"].expand(-1, sets)}
        for i, each in own.items()
    }


def _as_tables(arrays: Arrays) -> Arrays:
    """Turns each distinct σ and ε of the atoms into a type."""
    if "atom_types" in arrays:
        return arrays
    kinds, types = torch.stack([arrays["sigma"], arrays["epsilon"]], 1).unique(
        dim=0, return_inverse=True
    )
    each = torch.arange(len(kinds))
    sigma, epsilon = lorentz_berthelot(kinds[:, 0], kinds[:, 1], each[:, None], each)
    return arrays | {"atom_types": types, "sigma": sigma, "epsilon": epsilon}


def _for_every_system(kind: Kind, own: dict[int, Arrays], sizes: list[int]) -> dict[int, Arrays]:
    """A system that lacks a pair term gets arrays with which its atoms do not interact."""
    lacking = [i for i in range(len(sizes)) if i not in own]
    if lacking and issubclass(kind.cls, CustomTerm | GeneralizedBorn | SolvedTerm):
        raise ValueError(
            f"a {kind.cls.__name__} must be in every model or in none, got none in model"
            f" {lacking[0]}"
        )

    def idle(name: str, values: Tensor, atoms: int) -> Tensor:
        shape = (atoms,) if name in _PER_ATOM else (0, *values.shape[1:])
        shape = (1, 1) if _is_table(kind, values) else shape
        return values.new_full(shape, int(name not in _OFF_AT_ZERO))

    sample = next(iter(own.values()))
    filled = {i: {n: idle(n, v, sizes[i]) for n, v in sample.items()} for i in lacking}
    return dict(sorted((own | filled).items()))


def _join(kind: Kind, name: str, parts: dict[int, Tensor]) -> Tensor:
    values = list(parts.values())
    if _is_table(kind, values[0]):
        size, fill = max(map(len, values)), float(name not in _OFF_AT_ZERO)
        pad = torch.nn.functional.pad
        return torch.stack([pad(v, (0, size - len(v)) * 2, value=fill) for v in values])
    axis = 2 if name == "memberships" else 0
    shapes = {i: (*each.shape[:axis], *each.shape[axis + 1 :]) for i, each in parts.items()}
    agreed(f"the shape of each entry of {name}", shapes)
    return torch.cat(values, axis)
