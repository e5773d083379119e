"""The neighbor list of a graph network: its edges, with differentiable vectors and distances."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..terms.inputs import find_offsets


class Neighbors(NamedTuple):
    """For each pair (i, j), the vector x[j] − x[i] + shift @ box and its length."""

    pairs: Tensor  # (P, 2), int64
    shifts: Tensor  # (P, 3), int64
    vectors: Tensor  # (P, 3)
    distances: Tensor  # (P,)


def neighbor_list(
    coords: Tensor,
    box: Tensor | None,
    cutoff: float,
    # TorchScript refuses keyword-only arguments that have defaults.
    batch: Tensor | None = None,
    systems: int | None = None,
    periodic: bool | list[bool] | Tensor = True,
    full: bool = True,
) -> Neighbors:
    """Every pair and periodic image within `cutoff`, an atom's own images included.

    `coords` is (N, 3), and need not be wrapped. `batch` (N,) gives the system of each atom, in
    rising order, and `systems` their number. Frames (B, N, 3) take no `batch`, and their atoms are
    numbered through. `box` is None, (3, 3) or (B, 3, 3), with lattice vectors as rows. `periodic`
    is one flag, three, or (B, 3); the vectors that it turns off may hold anything. Each pair comes
    in both directions if `full`, and otherwise once, with i ≥ j. Systems come in order.

    The vectors and distances are differentiable in `coords` and `box`, to any order, in any mode.
    """
    offsets = find_offsets(coords, box, batch, systems)
    pairs, shifts, vectors, distances = torch.ops.torchff.build_measured_neighbor_list(
        coords, box, cutoff, _flags(periodic, coords), full, offsets
    )
    return Neighbors(pairs, shifts, vectors, distances)


def _flags(periodic: bool | list[bool] | Tensor, coords: Tensor) -> Tensor | None:
    if isinstance(periodic, bool):
        return None if periodic else torch.zeros(3, dtype=torch.bool, device=coords.device)
    if isinstance(periodic, Tensor):
        flags = periodic.to(coords.device)
    elif torch.jit.is_scripting():
        flags = torch.tensor(periodic, dtype=torch.bool, device=coords.device)
    else:
        flags = _from_values(periodic, coords)
    return flags.expand(3) if flags.dim() == 0 else flags


@torch.jit.unused
def _from_values(periodic: Any, coords: Tensor) -> Tensor:
    """From nested sequences or NumPy's arrays, as ASE's `pbc` is."""
    if isinstance(periodic, list | tuple) and any(hasattr(row, "tolist") for row in periodic):
        periodic = [row.tolist() if hasattr(row, "tolist") else row for row in periodic]
    try:
        return torch.tensor(periodic, device=coords.device)
    except (TypeError, ValueError, RuntimeError):
        raise ValueError(
            f"periodic must be one bool, three, or (B, 3) of them, got {periodic!r}"
        ) from None
