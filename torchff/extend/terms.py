"""The terms that `Extension.term` makes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from .. import ops
from ..terms import GlobalParameters, Term, arrays
from ..terms.arrays import Array
from ..terms.bonded import BondedTerm
from ..terms.near_pairs import from_atoms, near_pairs
from ..terms.pairs import PairTerm
from ..terms.systems import Interactions, Systems
from .description import TABLES

if TYPE_CHECKING:
    from .loading import Extension

# What a term's instances have, and its class has not.
_ATTRIBUTES = (
    "atoms",
    "extension",
    "globals",
    "num_atoms",
    "periodic",
    "skin",
    "training",
    "types",
)
_SAMPLE = 1000  # the pairs on which a formula is tried in both orders


class _Compiled(Term):
    """Its parameters are attributes, but for the global ones, which are in `globals`."""

    extension: Extension

    def arguments(self, coords: Tensor, box: Tensor | None, offsets: Tensor | None = None) -> Any:
        """Those of `extension.operator` for a call."""
        raise NotImplementedError

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        return self.extension._twin(int(gradient), *self.arguments(coords, box, offsets))

    def _interactions(self, systems: Systems) -> Interactions:
        raise NotImplementedError

    def _hold(self, extension: Extension, values: Mapping[str, Any], dtype: torch.dtype) -> None:
        self.extension, self._class_name = extension, extension.name
        shared = {name: values[name] for name in _named(extension, "global")}
        if shared:
            self.globals = GlobalParameters(shared, dtype)
        self.to(arrays.choose_device(*self.parameters(), *self.buffers()))

    def _values(self, size: int) -> list[Tensor]:
        """A global parameter is repeated for each of `size` atoms or rows, as a view."""
        values = []
        for name, source in self.extension.parameters.items():
            if source == "global":
                value = self.globals[name]
                values.append(value[..., None].expand(*value.shape, size))
            else:
                values.append(getattr(self, name))
        return values

    def __prepare_scriptable__(self) -> Term:
        raise RuntimeError(
            f"TorchScript cannot hold the compiled term {self.extension.name}: use torch.compile"
        )

    def extra_repr(self) -> str:
        return f"{self.extension.name}, {super().extra_repr()}"


class CompiledBonded(_Compiled, BondedTerm):
    """A compiled formula on each row of `atoms`. A parameter is (M,), or one number for all."""

    def __init__(
        self,
        extension: Extension,
        atoms: Array,
        *,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
        **values: Array,
    ) -> None:
        _check_given(extension, values)
        dtype = arrays.choose_dtype(dtype, *values.values())
        own = {name: values[name] for name in _named(extension, "row")}
        BondedTerm.__init__(self, atoms, extension.atoms, periodic, dtype, **own)
        self._hold(extension, values, dtype)

    def arguments(self, coords: Tensor, box: Tensor | None, offsets: Tensor | None = None) -> Any:
        return coords, self.atoms, *self._values(self.atoms.shape[0]), self.own_box(box), offsets

    def _interactions(self, systems: Systems) -> Interactions:
        """Each row becomes a frame of its own."""
        coords, rows, *values, box, _ = self.arguments(*systems)
        found = systems.listed(rows, coords.new_zeros(*coords.shape[:-2], len(rows)))
        width = rows.shape[1]
        energies = self.extension.operator(
            coords[..., rows, :].reshape(-1, width, 3),
            torch.arange(width, device=rows.device)[None],
            *(systems.for_frames(each).reshape(-1, 1) for each in values),
            box if box is None or box.dim() == 2 else box[found.systems],
        )
        return found._replace(energies=energies)


class CompiledPairs(_Compiled, PairTerm):
    """A compiled formula on all pairs within a cutoff."""

    atom_types: Tensor | None

    def __init__(
        self,
        extension: Extension,
        atom_types: Array | None = None,
        *,
        cutoff: float | None = None,
        exclusions: Array = (),
        skin: float | None = None,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
        **values: Array,
    ) -> None:
        _check_given(extension, values)
        dtype = arrays.choose_dtype(dtype, *values.values())
        tables = _named(extension, *TABLES)
        per_atom = _named(extension, "product", "mean", "geometric", "atom")
        if atom_types is not None:
            size = len(arrays.indices("atom_types", atom_types, None))
        elif tables:
            raise ValueError(f"atom_types must be given, since {tables[0]} is a table, got None")
        elif sized := [name for name in per_atom if arrays.axes(name, values[name])]:
            size = len(arrays.reals(sized[0], values[sized[0]], None, dtype=dtype))
        else:
            raise ValueError("atom_types must be given, since nothing else counts the atoms")
        PairTerm.__init__(self, size, cutoff, exclusions, skin, periodic)

        table = None
        for name in tables:
            is_symmetric = extension.parameters[name] == "table"
            table = arrays.type_table(name, values[name], table, dtype, is_symmetric)
            setattr(self, name, table)
        for name in per_atom:
            setattr(self, name, arrays.parameter(name, values[name], size, dtype=dtype))
            if extension.parameters[name] == "geometric":
                arrays.check_sign(name, getattr(self, name), allow_zero=True)
        types = None
        if table is not None and atom_types is not None:
            types = arrays.indices("atom_types", atom_types, None, limit=table.shape[-1])
        self.register_buffer("atom_types", types)
        self._hold(extension, values, dtype)
        if size > 1 and _named(extension, "atom", "ordered"):
            self._check_symmetry()

    def arguments(self, coords: Tensor, box: Tensor | None, offsets: Tensor | None = None) -> Any:
        box = self.own_box(box)
        clusters, values = self.clusters(coords, box, None, offsets), self._values(self.num_atoms)
        return coords, clusters, box, *values, self.cutoff, self.atom_types, offsets

    def _interactions(self, systems: Systems) -> Interactions:
        _, clusters, box, *values, _, _, _ = self.arguments(*systems)
        near = near_pairs(systems._replace(box=box), clusters, self.cutoff)
        if not len(near.atoms):
            return near.with_energies(near.distance)
        values = self._of_pairs(values, near.atoms, near.systems)
        return near.with_energies(_pair_energies(self.extension, near.distance, values))

    def _of_pairs(self, values: list[Tensor], atoms: Tensor, systems: Tensor) -> list[Tensor]:
        """For each pair, the values of its two atoms, or a table of their two types."""

        def of_pairs(each: Tensor, source: str) -> Tensor:
            if source not in TABLES:
                return from_atoms(each, atoms, systems)
            assert self.atom_types is not None
            own = from_atoms(self.atom_types, atoms, systems)
            entries = own[:, :, None], own[:, None, :]
            return each[entries if each.dim() == 2 else (systems[:, None, None], *entries)]

        return list(map(of_pairs, values, self.extension.parameters.values()))

    @torch.no_grad()
    def _check_symmetry(self) -> None:
        """The driver gives a pair in either order. This tries both, for a sample of the pairs."""
        values = self._values(self.num_atoms)
        drawn = np.random.default_rng(0).integers(self.num_atoms, size=(_SAMPLE, 2))
        atoms = torch.tensor(drawn[drawn[:, 0] != drawn[:, 1]], device=values[0].device)
        reach = self.cutoff if math.isfinite(self.cutoff) else 5.0
        r = reach * torch.linspace(0.05, 0.95, len(atoms), dtype=torch.float64, device="cpu")

        def energies(pairs: Tensor) -> Tensor:
            own = self._of_pairs(values, pairs, torch.zeros_like(pairs[:, 0]))
            return _pair_energies(self.extension, r, [each.cpu().double() for each in own])

        one, other = energies(atoms), energies(atoms.flip(1))
        # Where terms cancel, the two orders differ by the rounding of those terms.
        size = one.abs() + other.abs()
        differs = (one - other).abs() > 1e-4 * (size + size.nanmedian()) + 1e-10
        if differs.any():
            k = int(differs.nonzero()[-1])
            i, j = atoms[k].tolist()
            raise ValueError(
                f"the energy of {self.extension.name} must not change when its two atoms swap, but"
                f" at r = {r[k]:.3g} it is {one[k]:.7g} for the atoms {i} and {j} in one order,"
                f" and {other[k]:.7g} in the other"
            )


def _pair_energies(extension: Extension, distances: Tensor, values: list[Tensor]) -> Tensor:
    """Each pair becomes a frame of its own, with two atoms and two types."""
    coords = distances[:, None, None] * distances.new_tensor([[0, 0, 0], [1, 0, 0]])
    clusters = ops.cluster_list(coords.detach(), None, math.inf, 0.0)
    types = torch.arange(2, device=coords.device) if _named(extension, *TABLES) else None
    return extension.operator(coords, clusters, None, *values, math.inf, types)


def check_names(parameters: Mapping[str, str]) -> None:
    for name in parameters:
        if name in _ATTRIBUTES or hasattr(CompiledPairs, name) or hasattr(CompiledBonded, name):
            raise ValueError(f"a parameter cannot be called {name!r}, which every term has already")


def _named(extension: Extension, *sources: str) -> list[str]:
    return [name for name, source in extension.parameters.items() if source in sources]


def _check_given(extension: Extension, values: Mapping[str, Array]) -> None:
    if values.keys() != extension.parameters.keys():
        raise TypeError(
            f"the term {extension.name} takes the parameters {', '.join(extension.parameters)}"
            f" by name, got {', '.join(values) or 'none'}"
        )
