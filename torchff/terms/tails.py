"""What the terms with a dispersion correction share."""

from torch import Tensor

from .systems import Systems


def tail_box(coords: Tensor, box: Tensor | None) -> Tensor:
    """A tail's operator knows of frames by their boxes."""
    if box is None:
        raise ValueError("box must have shape (3, 3) for the dispersion correction, got None")
    return box.expand(coords.shape[0], 3, 3) if coords.dim() == 3 else box


def share_table(systems: Systems, atom_types: Tensor, energies: Tensor) -> Tensor:
    """Divides each system's (T, T) energies of pairs of types equally among their atoms."""
    by_type = (0.5 * (energies.sum(-1) + energies.sum(-2))).flatten()
    kinds = systems.of_atoms() * energies.shape[-1] + atom_types
    ones = systems.coords.new_ones(kinds.numel())
    counts = ones.new_zeros(by_type.shape).index_add(0, kinds.flatten(), ones)
    return by_type[kinds] / counts[kinds]
