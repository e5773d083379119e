"""What the custom terms over all pairs share."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ... import ops
from ...reference.geometry import safe_sqrt
from .. import arrays
from ..arrays import Array
from ..pairs import PairTerm
from ..systems import Interactions, Systems, owners_of, sum_by_system
from ..wrappers import is_vmapped
from .base import CustomTerm


class CustomPairTerm(CustomTerm, PairTerm):
    """Pairs come in chunks of `first` (P,), `second` (P,) and `shifts` (3, P), with first ≤ second.

    The atoms of frames are numbered through, as in `coords.flatten(0, -2)`.
    """

    chunk_size: int

    def __init__(
        self,
        num_atoms: int,
        cutoff: float | None,
        exclusions: Array,
        skin: float | None,
        periodic: bool | None,
    ) -> None:
        num_atoms = arrays.checked_count("num_atoms", num_atoms)
        super().__init__(num_atoms, cutoff, exclusions, skin, periodic)
        self.chunk_size = 1 << 17

    def _candidates(
        self, coords: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[list[Tensor]]:
        """The pairs within the cutoff, and perhaps some a rounding error beyond it."""
        if not torch.jit.is_scripting():
            refuse_vmap(coords, box)
        coords, box = coords.detach(), None if box is None else box.detach()
        clusters = self.clusters(coords, box, None, offsets)
        pairs, shifts = ops.pairs_within(coords, box, clusters, self.cutoff, offsets, True)
        return in_chunks([pairs, shifts], self.chunk_size)

    def _near(
        self, coords: Tensor, box: Tensor | None, offsets: Tensor | None, candidates: list[Tensor]
    ) -> list[Tensor]:
        pairs, shifts = candidates
        one, other = pairs[:, 0].contiguous(), pairs[:, 1].contiguous()
        steps = shifts.t().to(coords.dtype, memory_format=torch.contiguous_format)
        if self.cutoff < float("inf"):
            cell = None if box is None else box.detach()
            squares = self._squares(coords.detach(), cell, offsets, [one, other, steps])
            # A NaN stays, so that it reaches the energy.
            rows = (~(squares > self.cutoff**2)).nonzero()[:, 0]
            one, other = one.index_select(0, rows), other.index_select(0, rows)
            steps = steps.gather(1, rows.expand(3, -1))
        steps = steps * (1 - 2 * (one > other).to(steps.dtype))
        return [torch.minimum(one, other), torch.maximum(one, other), steps]

    def _squares(
        self, coords: Tensor, box: Tensor | None, offsets: Tensor | None, chunk: list[Tensor]
    ) -> Tensor:
        """Axis by axis, since PyTorch is slow along an axis of three."""
        first, second, shifts = chunk[0], chunk[1], chunk[2]
        owners = (
            self._owners(coords, offsets, first) if box is not None and box.dim() == 3 else None
        )
        squares: list[Tensor] = []
        for axis, column in enumerate(coords.reshape(-1, 3).t().contiguous().unbind()):
            step = column.index_select(0, second) - column.index_select(0, first)
            if box is not None:
                for k in range(3):
                    edge = box[..., k, axis]
                    edge = edge if owners is None else edge.index_select(0, owners)
                    step = torch.addcmul(step, shifts[k], edge)
            squares.append(step * step)
        return squares[0] + squares[1] + squares[2]

    def _distances(
        self, coords: Tensor, box: Tensor | None, offsets: Tensor | None, chunk: list[Tensor]
    ) -> Tensor:
        return safe_sqrt(self._squares(coords, box, offsets, chunk))

    def _owners(self, coords: Tensor, offsets: Tensor | None, atoms: Tensor) -> Tensor | None:
        if coords.dim() == 3:
            return torch.div(atoms, max(self.num_atoms, 1), rounding_mode="floor")
        return owners_of(atoms, offsets)

    def _in_frame(self, coords: Tensor, atoms: Tensor) -> Tensor:
        return atoms if coords.dim() == 2 else atoms % max(self.num_atoms, 1)

    def _total(
        self, coords: Tensor, offsets: Tensor | None, atoms: Tensor, energies: Tensor
    ) -> Tensor:
        count = coords.shape[0] if offsets is None else offsets.shape[0] - 1
        return sum_by_system(energies, self._owners(coords, offsets, atoms), count)

    def _listed_pairs(
        self, systems: Systems, chunks: Sequence[list[Tensor]], energies: Sequence[Tensor]
    ) -> Interactions:
        first, second, shifts = (torch.cat(each, -1) for each in zip(*chunks, strict=True))
        atoms = self._in_frame(systems.coords, torch.stack([first, second], 1))
        owners = systems.of_atoms().flatten()[first]
        return Interactions(atoms, torch.cat(list(energies)), owners, shifts.t().long())


def in_chunks(columns: list[Tensor], size: int) -> list[list[Tensor]]:
    """At least one. A compiled graph has only one, since it cannot loop over a varying size."""
    if not torch.jit.is_scripting():  # noqa: SIM102, since a script must not see the rest
        if torch.compiler.is_compiling():
            return [columns]
    chunks: list[list[Tensor]] = []
    for start in range(0, max(columns[0].shape[0], 1), size):
        chunks.append([each[start : start + size] for each in columns])
    return chunks


def sorted_keys(pairs: Tensor, num_atoms: int) -> Tensor:
    return (pairs.amin(1) * num_atoms + pairs.amax(1)).sort()[0]


def is_among(keys: Tensor, known: Tensor) -> Tensor:
    """`known` must be sorted."""
    return torch.searchsorted(known, keys, right=True) > torch.searchsorted(known, keys)


def refuse_vmap(coords: Tensor, box: Tensor | None) -> None:
    if not torch.compiler.is_compiling() and (is_vmapped(coords) or is_vmapped(box)):
        raise ValueError(
            "a custom term over pairs cannot run under vmap of the coords or the box, since each"
            " slice has its own number of pairs: pass frames (B, N, 3) instead"
        )


def pair_names(names: Sequence[str]) -> list[str]:
    """In the order of `pair_inputs`."""
    return ["r", *(name + suffix for name in names for suffix in "12")]


def pair_inputs(
    distance: Tensor, per_atom: list[Tensor], first: Tensor, second: Tensor, used: list[bool]
) -> list[Tensor]:
    """What the formula does not use is not gathered."""
    inputs = [distance]
    for values in per_atom:
        for atoms in [first, second]:
            inputs.append(values.index_select(0, atoms) if used[len(inputs)] else distance)
    return inputs
