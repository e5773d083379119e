"""What every term, and a model of several, can do."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .hessian import MAX_ATOMS, check_size, dense_hessian
from .strain import energy_gradient_virial, keeps_graph, stress_from_virial


@dataclass(frozen=True, eq=False)
class ParameterTypes:
    """Where a parameter's values came from: value m is of the type `names[index[m]]`."""

    names: tuple[str, ...]
    index: Tensor


def add_up(parts: Iterable[list[Tensor]]) -> list[Tensor]:
    """Sums results of `Term.evaluate`."""
    return [sum(column[1:], column[0]) for column in zip(*parts, strict=True)]


class Term(nn.Module):
    """An energy function of coordinates and a box.

    `periodic` says what becomes of the box that a call passes: None uses it if there is one, True
    requires it, and False ignores it. `types` maps a parameter's name to the force-field types of
    its values, where the term was loaded from force-field files.
    """

    def __init__(self, periodic: bool | None = None) -> None:
        super().__init__()
        self.periodic = periodic
        self.types: dict[str, ParameterTypes] = {}

    def evaluate(self, coords: Tensor, box: Tensor | None, gradient: bool) -> list[Tensor]:
        """For one frame: the energy in float64, then, if `gradient`, its gradient for coords."""
        raise NotImplementedError

    def forward(self, coords: Tensor, box: Tensor | None = None) -> Tensor:
        """The energy: () for coords (N, 3), or (B,) for frames (B, N, 3) and boxes (B, 3, 3)."""
        return self._over_frames(coords, box, False)[0].to(coords.dtype)

    def energy_and_forces(
        self, coords: Tensor, box: Tensor | None = None, create_graph: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Both from one pass. They can be differentiated only if `create_graph`."""
        with torch.set_grad_enabled(keeps_graph(create_graph)):
            energy, gradient = self._over_frames(coords, box, True)
            return energy.to(coords.dtype), -gradient

    def virial(
        self, coords: Tensor, box: Tensor | None = None, create_graph: bool = False
    ) -> Tensor:
        """−∂E/∂ε for a strain ε of the coordinates and the box: (3, 3), or (B, 3, 3) for frames."""
        return self._with_virial(coords, box, create_graph)[2].to(coords.dtype)

    def stress(self, coords: Tensor, box: Tensor, create_graph: bool = False) -> Tensor:
        """(1/V)·∂E/∂ε, positive under tension as in ASE: (3, 3), or (B, 3, 3) for frames."""
        return self.energy_forces_and_stress(coords, box, create_graph)[2]

    def energy_forces_and_stress(
        self, coords: Tensor, box: Tensor, create_graph: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """All three from one pass. They can be differentiated only if `create_graph`."""
        if box is None:
            raise ValueError("box must have shape (3, 3) for a stress, got None: use virial")
        energy, gradient, virial = self._with_virial(coords, box, create_graph)
        with torch.set_grad_enabled(keeps_graph(create_graph)):
            stress = stress_from_virial(virial, box)
            return energy.to(coords.dtype), -gradient, stress.to(coords.dtype)

    def hessian(
        self, coords: Tensor, box: Tensor | None = None, *, max_atoms: int = MAX_ATOMS
    ) -> Tensor:
        """∂²E/∂x² for one frame, (3N, 3N) in the order of `coords.flatten()`. It has no graph."""
        self.check_inputs(coords, box)
        check_size(coords, max_atoms)
        return dense_hessian(self, coords, box)

    def own_box(self, box: Tensor | None) -> Tensor | None:
        if self.periodic and box is None:
            raise ValueError(
                f"box must have shape (3, 3), since {type(self).__name__} is periodic, got None"
            )
        return None if self.periodic is False else box

    def check_inputs(self, coords: Tensor, box: Tensor | None) -> None:
        if not isinstance(coords, Tensor):
            raise TypeError(f"coords must be a tensor, got {type(coords).__name__}")
        if not isinstance(box, Tensor | None):
            raise TypeError(f"box must be a tensor or None, got {type(box).__name__}")
        shape = tuple(coords.shape)
        if len(shape) not in (2, 3) or shape[-1] != 3:
            raise ValueError(f"coords must have shape (N, 3) or (B, N, 3), got {shape}")
        if box is not None and box.shape not in ((3, 3), (*shape[:-2], 3, 3)):
            expected = "(3, 3)" if len(shape) == 2 else f"({shape[0]}, 3, 3) or (3, 3)"
            raise ValueError(f"box must have shape {expected}, got {tuple(box.shape)}")
        own = next(self.parameters(), coords)
        for name, tensor in (("coords", coords), ("box", box)):
            if tensor is not None and (tensor.dtype, tensor.device) != (own.dtype, own.device):
                raise ValueError(
                    f"{name} must be {own.dtype} on {own.device}, like the parameters,"
                    f" got {tensor.dtype} on {tensor.device}"
                )

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Term:
        """Moves the types' indices like buffers. They are not buffers, to stay out of the state."""
        shared = set(self.types.values())
        moved = {types: ParameterTypes(types.names, fn(types.index)) for types in shared}
        self.types = {name: moved[types] for name, types in self.types.items()}
        return super()._apply(fn, recurse)

    def _with_virial(
        self, coords: Tensor, box: Tensor | None, create_graph: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        self.check_inputs(coords, box)
        return energy_gradient_virial(self._over_frames, coords, box, create_graph)

    def _over_frames(self, coords: Tensor, box: Tensor | None, gradient: bool) -> list[Tensor]:
        self.check_inputs(coords, box)
        if coords.dim() == 2:
            return self.evaluate(coords, box, gradient)
        if len(coords) == 0:
            return [coords.sum((1, 2)), coords][: 1 + gradient]
        boxes = [box] * len(coords) if box is None or box.dim() == 2 else box.unbind()
        frames = [self.evaluate(x, cell, gradient) for x, cell in zip(coords, boxes, strict=True)]
        return [torch.stack(column) for column in zip(*frames, strict=True)]
