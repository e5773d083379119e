"""A custom term over all sets of three or more atoms that are near each other."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from ...expressions.tree import substitute
from .. import arrays
from ..arrays import Array
from ..systems import Interactions, Systems
from .base import Functions, Globals, Parameters, Values
from .contents import check_distinct
from .geometry import (
    MEASURES,
    POINT_MEASURES,
    GeometricFormula,
    compound_vocabulary,
    position,
    with_geometry,
)
from .pairs import CustomPairTerm, in_chunks, is_among, sorted_keys

MAX_SIZE = 6


class CustomManyParticle(CustomPairTerm):
    """An expression as in `CustomCompoundBond`, whose parameters have the suffixes 1, 2, ….

    A set counts once, in its nearest images, if no two of its atoms are excluded or beyond the
    cutoff. The expression should be symmetric in the atoms that can change places.

    Args:
        expression: In OpenMM's language.
        size: The number of atoms in a set.
        num_atoms: How many the system has.
        per_item: By name, a value for each atom, or one number for all.
        central: Each atom of a set is `p1` in turn, and only distances from it have the cutoff.
        filters: For a place in the set, counted from 0, the atoms that may take it.
    """

    allowed: Tensor  # (size, atoms): 1 where an atom may take a place
    _orders: list[list[int]]

    def __init__(
        self,
        expression: str,
        size: int,
        num_atoms: int,
        per_item: Parameters = None,
        *,
        globals: Globals = None,
        functions: Functions = None,
        central: bool = False,
        filters: Mapping[int, Array] | None = None,
        cutoff: float | None = None,
        exclusions: Array = (),
        skin: float | None = None,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(num_atoms, cutoff, exclusions, skin, periodic)
        if not 2 <= size <= MAX_SIZE:
            raise ValueError(f"size must be from 2 to {MAX_SIZE}, got {size}")
        self.size, self.central = size, bool(central)
        allowed = torch.ones(size, num_atoms, dtype=torch.int64, device="cpu")
        for place, atoms in (filters or {}).items():
            if place not in range(size):
                raise ValueError(f"filters must be for places from 0 to {size - 1}, got {place}")
            allowed[place] = 0
            allowed[place, arrays.indices("filters", atoms, None, limit=num_atoms).cpu()] = 1
        self.register_buffer("allowed", allowed)
        self._orders = list(_permutations(list(range(size)), int(self.central)))
        self._hold(expression, num_atoms, per_item, globals, functions, dtype)

        variables, labels, measures = compound_vocabulary(size, "p")
        suffixed = [f"{name}{k + 1}" for name in self.per_item.names for k in range(size)]
        check_distinct([*variables, *suffixed, *self.globals.names])
        root = with_geometry(self._parse(expression, MEASURES | POINT_MEASURES), labels, measures)
        inputs = [*map(position, range(size)), *suffixed]
        self.formula = self._formula(GeometricFormula, substitute(root, variables), inputs)
        self._conserves_momentum = not self.formula.reads_positions()
        arrays.gather_on_device(self)

    def _parts(
        self, coords: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[list[Tensor]]:
        """Each has some places in the sorted keys of the near pairs, and all those keys."""
        count = coords.numel() // 3
        found: list[Tensor] = []
        for candidates in self._candidates(coords, box, offsets):
            low, high, _ = self._near(coords, box, offsets, candidates)
            found.append((low * count + high)[low != high])
            if self.central:
                found.append((high * count + low)[low != high])
        keys = torch.unique(torch.cat(found))
        places = torch.arange(keys.shape[0], device=keys.device)
        step = max(self.chunk_size // int(32 ** (self.size - 2)), 1)
        _check_sets(torch.div(keys, max(count, 1), rounding_mode="floor"), step, self.size - 2)
        return [[chunk[0], keys] for chunk in in_chunks([places], step)]

    def _sets(self, coords: Tensor, places: Tensor, keys: Tensor) -> Tensor:
        """Grows each pair into sets, by the later neighbors of its first atom."""
        count = max(coords.numel() // 3, 1)
        sets = torch.stack([torch.div(keys[places], count, rounding_mode="floor"), keys[places]], 1)
        sets = sets % count
        excluded = sorted_keys(self.exclusions, self.num_atoms)
        for _ in range(self.size - 2):
            later = torch.searchsorted(keys, (sets[:, 0] + 1) * count) - places - 1
            rows = torch.repeat_interleave(later)
            steps = (
                torch.arange(rows.shape[0], device=keys.device) - (later.cumsum(0) - later)[rows]
            )
            sets, places = sets[rows], places[rows] + 1 + steps
            others, added = sets[:, 1:], (keys[places] % count)[:, None]
            fits = ~is_among(
                self._in_frame(coords, others) * self.num_atoms + self._in_frame(coords, added),
                excluded,
            )
            if not self.central:
                fits = fits & is_among(others * count + added, keys)
            rows = fits.all(1).nonzero()[:, 0]
            sets, places = torch.cat([sets, added], 1)[rows], places[rows]
        return self._in_order(coords, sets)

    def _in_order(self, coords: Tensor, sets: Tensor) -> Tensor:
        """Each set in the first order that the filters allow, if there is one."""
        places = torch.arange(self.size, device=sets.device)
        ordered: list[Tensor] = []
        for order in self._orders:
            trial = torch.stack([sets[:, k] for k in order], 1)
            fits = (self.allowed[places, self._in_frame(coords, trial)] > 0).all(1)
            ordered.append(trial[fits])
            sets = sets[~fits]
        return torch.cat(ordered)

    def _energy(
        self,
        coords: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
        values: Values,
        part: list[Tensor],
    ) -> Tensor:
        sets = self._sets(coords, part[0], part[1])
        energies = self._set_energies(coords, box, offsets, values, sets)
        return self._total(coords, offsets, sets[:, 0], energies)

    def _set_energies(
        self,
        coords: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
        values: Values,
        sets: Tensor,
    ) -> Tensor:
        inputs = [coords.reshape(-1, 3).index_select(0, column) for column in sets.unbind(1)]
        for each in values.per_item:
            inputs += each[self._in_frame(coords, sets)].unbind(1)
        context: list[Tensor] | None = None
        if box is not None:
            owners = self._owners(coords, offsets, sets[:, 0])
            context = [box if box.dim() == 2 or owners is None else box[owners]]
        return self.formula(inputs + values.shared, values.tables, context).expand(sets.shape[0])

    def _interactions(self, systems: Systems) -> Interactions:
        coords, box, offsets = systems.coords, self.own_box(systems.box), systems.offsets
        sets = torch.cat([self._sets(coords, *part) for part in self._parts(coords, box, offsets)])
        energies = self._set_energies(coords, box, offsets, self._values(), sets)
        owners = systems.of_atoms().flatten()[sets[:, 0]]
        return Interactions(self._in_frame(coords, sets), energies, owners)

    def extra_repr(self) -> str:
        return f"{self.expression!r}, sets of {self.size}, {super().extra_repr()}"


def _check_sets(first_atoms: Tensor, pairs: int, added: int) -> None:
    """Each of a chunk's `pairs` gains `added` neighbors of its first atom, in every way."""
    if not torch.jit.is_scripting():  # noqa: SIM102, since a script must not see the rest
        if torch.compiler.is_compiling():
            return
    neighbors = int(torch.bincount(first_atoms, minlength=1).max())
    sets = float(min(pairs, first_atoms.shape[0]))
    for k in range(added):
        sets = sets * max(neighbors - 1 - k, 0) / (k + 1)
    if sets > 2.0**25:
        raise ValueError(
            f"cutoff must leave at most 2^25 sets for a chunk of pairs, got {neighbors} neighbors"
            " of one atom: shorten it or lower chunk_size, and check the units of coords"
        )


def _permutations(order: list[int], fixed: int) -> Iterator[list[int]]:
    """Those that keep the first `fixed` places, by swaps: the sequence that OpenMM tries."""
    if fixed == len(order):
        yield order
    for k in range(fixed, len(order)):
        swapped = list(order)
        swapped[fixed], swapped[k] = order[k], order[fixed]
        yield from _permutations(swapped, fixed + 1)
