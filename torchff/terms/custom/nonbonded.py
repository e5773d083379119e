"""A custom potential between all pairs of atoms."""

import math
from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn

from ...expressions.evaluate import Formula
from ...reference.geometry import cell_volume
from ...reference.precision import widest
from ...reference.vdw import switched
from .. import arrays
from ..arrays import Array
from ..systems import Interactions, Systems
from . import tail
from .base import Functions, Globals, Parameters, Values
from .pairs import CustomPairTerm, in_chunks, pair_inputs, pair_names

Group = tuple[Iterable[int], Iterable[int]]


class CustomNonbonded(CustomPairTerm):
    """An expression of `r` and the parameters of two atoms, such as `sigma1` and `sigma2`.

    Args:
        expression: In OpenMM's language. It should be symmetric in the two atoms.
        num_atoms: How many the system has.
        per_item: By name, a value for each atom, or one number for all.
        computed_values: By name, an expression of an atom's parameters and the globals, which
            then serves as one more parameter.
        switch_distance: Where the energy begins to fade, to reach zero at the cutoff.
        long_range_correction: Adds the energy beyond the cutoff, for a uniform fluid in the box.
        interaction_groups: Pairs of sets of atoms. If there are any, only the pairs that join a
            group's two sets interact, once for each such group.
    """

    memberships: Tensor  # (groups, 2, atoms): 1 for an atom that is in that set
    switch_distance: float | None
    _in_tail: list[int]  # the per-atom parameters that the energy depends on
    __jit_ignored_attributes__ = (*CustomPairTerm.__jit_ignored_attributes__, "computed_values")  # type: ignore[assignment]

    def __init__(
        self,
        expression: str,
        num_atoms: int,
        per_item: Parameters = None,
        *,
        globals: Globals = None,
        functions: Functions = None,
        computed_values: Mapping[str, str] | None = None,
        cutoff: float | None = None,
        switch_distance: float | None = None,
        long_range_correction: bool = False,
        exclusions: Array = (),
        interaction_groups: Sequence[Group] = (),
        skin: float | None = None,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        if long_range_correction and (cutoff is None or periodic is False):
            raise ValueError("long_range_correction needs a cutoff and a periodic box")
        super().__init__(num_atoms, cutoff, exclusions, skin, long_range_correction or periodic)
        if switch_distance is not None and not (cutoff and 0 <= switch_distance < cutoff):
            raise ValueError(
                f"switch_distance must be from 0 to below the cutoff, {cutoff},"
                f" got {switch_distance}"
            )
        self.switch_distance = None if switch_distance is None else float(switch_distance)
        self.long_range_correction = bool(long_range_correction)
        self.register_buffer("memberships", _memberships(interaction_groups, num_atoms))
        dtype = self._hold(expression, num_atoms, per_item, globals, functions, dtype)

        self.computed_values = dict(computed_values or {})
        names = self.per_item.names
        computed = [
            self._formula(Formula, self._parse(text), ["any atom", *names])
            for text in self.computed_values.values()
        ]
        self.computed = nn.ModuleList(computed)
        variables = pair_names([*names, *self.computed_values])
        self.formula = self._formula(Formula, self._parse(expression), variables)
        self._in_tail = [
            k
            for k in range(len(names))
            if any(self.formula.used[1 + 2 * k : 3 + 2 * k]) or any(f.used[1 + k] for f in computed)
        ]
        arrays.gather_on_device(self)
        self._quadrature = tail.quadrature(1)
        if long_range_correction:
            self._refine_quadrature()

    def _parts(
        self, coords: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[list[Tensor]]:
        """Chunks of candidates, then, for the correction, the memberships."""
        parts = self._candidates(coords, box, offsets)
        if self.long_range_correction:
            parts.append([self.memberships])
        return parts

    def _energy(
        self,
        coords: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
        values: Values,
        part: list[Tensor],
    ) -> Tensor:
        if len(part) == 1:
            assert box is not None
            return self._correction(coords, box, offsets, values, part[0])
        chunk = self._selected(coords, box, offsets, part)
        energies = self._pair_energies(coords, box, offsets, values, chunk)
        return self._total(coords, offsets, chunk[0], energies)

    def _selected(
        self, coords: Tensor, box: Tensor | None, offsets: Tensor | None, candidates: list[Tensor]
    ) -> list[Tensor]:
        """The pairs that interact. In a group, the first atom is from the first set."""
        if self.memberships.shape[0] == 0:
            return self._near(coords, box, offsets, candidates)
        chunks: list[list[Tensor]] = []
        one, other = self._in_frame(coords, candidates[0]).unbind(1)
        for sets in self.memberships.unbind():
            codes = (sets[0] + 2 * sets[1]).to(torch.uint8)
            reverse = (2 * sets[0] + sets[1]).to(torch.uint8)
            rows = (codes.index_select(0, one) & reverse.index_select(0, other)).nonzero()[:, 0]
            low, high, shifts = self._near(
                coords, box, offsets, [each[rows] for each in candidates]
            )
            stays = sets[0][self._in_frame(coords, low)] * sets[1][self._in_frame(coords, high)] > 0
            first, second = torch.where(stays, low, high), torch.where(stays, high, low)
            chunks.append([first, second, torch.where(stays, shifts, -shifts)])
        return [torch.cat([chunk[k] for chunk in chunks], -1) for k in range(3)]

    def _pair_energies(
        self,
        coords: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
        values: Values,
        chunk: list[Tensor],
    ) -> Tensor:
        r = self._distances(coords, box, offsets, chunk)
        first, second = self._in_frame(coords, chunk[0]), self._in_frame(coords, chunk[1])
        per_atom = self._with_computed(coords.new_empty(self.num_atoms), values)
        inputs = pair_inputs(r, per_atom, first, second, self.formula.used)
        energies = self.formula(inputs + values.shared, values.tables).expand_as(r)
        return switched(energies, r, self.switch_distance, self.cutoff)

    def _with_computed(self, like: Tensor, values: Values) -> list[Tensor]:
        inputs = [like] + values.per_item + values.shared  # noqa: RUF005, for TorchScript
        computed: list[Tensor] = []
        for formula in self.computed:
            computed.append(formula(inputs, values.tables).expand_as(like))
        return values.per_item + computed

    def _correction(
        self,
        coords: Tensor,
        box: Tensor,
        offsets: Tensor | None,
        values: Values,
        memberships: Tensor,
    ) -> Tensor:
        volume = cell_volume(box.to(widest(coords)))
        if offsets is None:
            total = self._integrals(values, memberships, volume).sum()
            return (total / volume).expand(coords.shape[:-2])
        ends: list[int] = offsets.tolist()
        totals = [volume.new_zeros(0)]
        for k in range(len(ends) - 1):
            start, end = ends[k], ends[k + 1]
            own = Values([v[start:end] for v in values.per_item], values.shared, values.tables)
            totals.append(self._integrals(own, memberships[..., start:end], volume).sum()[None])
        return torch.cat(totals) / volume

    def _integrals(self, values: Values, memberships: Tensor, like: Tensor) -> Tensor:
        """The correction times the volume, for each pair of classes of one system."""
        count = memberships.shape[-1]
        per_item = [each.to(like.dtype) for each in values.per_item]
        columns = [per_item[k] for k in self._in_tail]
        sets = list(memberships.flatten(0, 1).unbind())
        classes, sizes, examples = tail.classify(columns + sets, like.new_empty(count))
        wide = Values(
            [tail.class_values(each, classes, sizes, examples) for each in per_item],
            [each.to(like.dtype) for each in values.shared],
            [each.to(like.dtype) for each in values.tables],
        )
        per_class = self._with_computed(like.new_empty(sizes.shape), wide)
        first, second, counts = tail.count_pairs(sizes, memberships.index_select(-1, examples))
        unit = self._quadrature.to(like.dtype).to(like.device)
        radii, weights = tail.radial_rule(unit, self.cutoff, self.switch_distance)

        step = max(self.chunk_size // radii.shape[0], 1)
        integrals: list[Tensor] = []
        for chunk in in_chunks([first, second, counts], step):
            inputs = pair_inputs(radii[:, None], per_class, chunk[0], chunk[1], self.formula.used)
            energies = self.formula(inputs + wide.shared, wide.tables)
            integrals.append((weights[:, None] * energies).sum(0) * chunk[2])
        # OpenMM takes the mean over N·(N + 1)/2 pairs, for N²/2 of them.
        result = torch.cat(integrals) * (4 * math.pi * count / (count + 1))
        for column in columns:
            result = result + tail.without_curvature(column)
        return result

    @torch.no_grad()
    def _refine_quadrature(self) -> None:
        """Two panels serve a smooth tail. One with steps or tables takes more."""
        like = self.memberships.new_zeros((), dtype=widest(self.memberships))
        before = self._integrals(self._values(), self.memberships, like)
        for panels in (2, 4, 8, 16, 32, 64, 128):
            self._quadrature = tail.quadrature(panels)
            after = self._integrals(self._values(), self.memberships, like)
            change, size = (after - before).abs().sum(), after.abs().sum()
            if change <= 1e-9 * size:
                return
            before = after
        if not change <= 1e-3 * size:
            raise ValueError(
                "the long-range correction does not converge: the expression must be finite, and"
                " fall off faster than 1/r³"
            )

    def _interactions(self, systems: Systems) -> dict[str, Interactions]:
        coords, box, offsets = systems.coords, self.own_box(systems.box), systems.offsets
        values = self._values()
        candidates = self._candidates(coords, box, offsets)
        chunks = [self._selected(coords, box, offsets, each) for each in candidates]
        energies = [self._pair_energies(coords, box, offsets, values, each) for each in chunks]
        found = {"pairs": self._listed_pairs(systems, chunks, energies)}
        if self.long_range_correction:
            correction = self._energy(coords, box, offsets, values, [self.memberships])
            found["long_range_correction"] = systems.collective(correction)
        return found

    def _atom_energies(self, systems: Systems) -> Tensor:
        """The atoms of a system share its correction equally."""
        found = self._interactions(systems)
        shares = systems.split(found["pairs"])
        if self.long_range_correction:
            owners = systems.of_atoms()
            sizes = torch.bincount(owners.flatten())[owners]
            shares = shares + found["long_range_correction"].energies[owners] / sizes
        return shares

    def extra_repr(self) -> str:
        return f"{self.expression!r}, {super().extra_repr()}"


def _memberships(groups: Sequence[Group], num_atoms: int) -> Tensor:
    memberships = torch.zeros(len(groups), 2, num_atoms, dtype=torch.int64, device="cpu")
    for i, group in enumerate(groups):
        if len(group) != 2:
            raise ValueError(f"interaction group {i} must have two sets, got {len(group)}")
        for row, atoms in zip(memberships[i], group, strict=True):
            listed = list(atoms) if isinstance(atoms, set | frozenset) else atoms
            row[arrays.indices(f"interaction group {i}", listed, None, limit=num_atoms).cpu()] = 1  # type: ignore[arg-type]
    return memberships
