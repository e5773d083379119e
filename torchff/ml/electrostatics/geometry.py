"""Fixed positions, at which any moments can be summed without a new search."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from . import corrections, inputs
from .cells import Cells, as_numpy, survey
from .choice import Method, Plan, plans
from .errors import float32_error
from .group import Group, as_rows, sum_by_system

_Method = TypeVar("_Method", bound=Callable[..., Any])

_FINEST_IN_FLOAT32 = 1e-7  # the rounding of the result
_RANKS: dict[tuple[int, ...], int] = {(): 0, (4,): 1, (10,): 2}  # by the shape of an atom's moments


class Fields(NamedTuple):
    """The energy and its derivatives for each atom's moments. All are differentiable."""

    energy: Tensor
    potential: Tensor  # ∂E/∂charges
    field: Tensor  # −∂E/∂dipoles
    field_gradient: Tensor | None  # −∂E/∂quadrupoles, if those were given


class _Shapes:
    """A batch's cells, and their plans as they are asked for."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.least_spacing = float(cells.spacings[cells.dimensions > 0].min(initial=np.inf))
        self.plans = functools.lru_cache(maxsize=8)(functools.partial(plans, cells))


def _shapes(
    boxes: bytes, periodic: bytes, counts: tuple[int, ...], coords: np.ndarray | None = None
) -> _Shapes:
    rows, axes = np.frombuffer(boxes).reshape(-1, 3, 3), np.frombuffer(periodic, dtype=bool)
    axes = np.full((len(counts), 3), axes.reshape(-1, 3) if axes.size != 1 else axes)
    return _Shapes(survey(rows, axes, np.array(counts, dtype=np.int64), coords))


# For molecules and crystals, these values are all that a plan depends on.
_known_shapes = functools.lru_cache(maxsize=16)(_shapes)


def _uncompiled(method: _Method) -> _Method:
    """The choice of a method reads values, so torch.compile must leave it out of its graph."""
    disabled = torch._disable_dynamo(method)  # unlike the public form, it imports nothing yet

    @functools.wraps(method)
    def either(*args: Any, **options: Any) -> Any:
        return (disabled if torch.compiler.is_compiling() else method)(*args, **options)

    return cast(_Method, either)


class Geometry:
    """Made by `Electrostatics.at`. Results are differentiable for the tensors that it was given,
    which must not be changed in place while it is in use."""

    @_uncompiled
    def __init__(
        self,
        coords: Tensor,
        box: Tensor | None,
        *,
        batch: Tensor | None,
        systems: int | None,
        periodic: inputs.Periodic,
        widths: float | Tensor | None,
        accuracy: float,
        coulomb_constant: float,
        self_energy: bool,
    ) -> None:
        counts = inputs.atom_counts(coords, box, batch, systems)
        self._batched = batch is not None or coords.dim() == 3
        boxes = inputs.box_values(box, coords, len(counts), self._batched)
        axes = inputs.periodic_axes(periodic, box, len(counts))
        key = boxes.tobytes(), axes.tobytes(), counts
        if axes.ndim and (axes.sum(-1) % 3).any():
            self._shapes = _shapes(*key, as_numpy(coords).reshape(-1, 3))
        else:
            self._shapes = _known_shapes(*key)
        self._widths, self._widest = None, 0.0
        if widths is not None:
            self._widths, self._widest = inputs.checked_widths(widths, coords, self_energy)
        elif self_energy:
            raise ValueError("widths must be given with self_energy=True, got None")
        self._widened = False
        if coords.dtype == torch.float32:
            accuracy = max(accuracy, _FINEST_IN_FLOAT32)
            rounding = float32_error(self._widest / self._shapes.least_spacing)
            self._widened = rounding > accuracy and not coords.is_mps
        self._coords, self._box, self._self_energy = coords, box, self_energy
        self._accuracy, self._constant = accuracy, coulomb_constant
        self._groups: dict[int, list[Group]] = {}
        self._versions = self._current_versions()

    @_uncompiled
    def methods(self, rank: int = 0) -> list[Method]:
        """What each system is summed by, for moments up to charges (0), dipoles (1) or
        quadrupoles (2)."""
        if rank not in _RANKS.values():
            raise ValueError(f"rank must be 0, 1 or 2, got {rank!r}")
        found = {s: plan.method for plan in self._plans(rank) for s in plan.systems.tolist()}
        return [found[system] for system in range(len(found))]

    def energy(
        self,
        charges: Tensor | None,
        dipoles: Tensor | None = None,
        quadrupoles: Tensor | None = None,
    ) -> Tensor:
        """Of shape (), or (B,) for a batch."""
        return self._sum(*self._packed(charges, dipoles, quadrupoles), with_gradient=False)[0]

    def potential(
        self,
        charges: Tensor | None,
        dipoles: Tensor | None = None,
        quadrupoles: Tensor | None = None,
    ) -> Tensor:
        """∂E/∂charges. For charges alone it is several times as fast as `fields`."""
        moments, rank = self._packed(charges, dipoles, quadrupoles)
        gradient = self._sum(moments, rank, with_gradient=True)[1]
        return gradient[..., 0] if rank else gradient

    def fields(
        self,
        charges: Tensor | None,
        dipoles: Tensor | None = None,
        quadrupoles: Tensor | None = None,
    ) -> Fields:
        moments, rank = self._packed(charges, dipoles, quadrupoles)
        if rank == 0:
            moments = torch.nn.functional.pad(moments[:, None], [0, 3])
        energy, gradient = self._sum(moments, rank, with_gradient=True)
        field_gradient = None
        if rank == 2:
            field_gradient = -gradient[..., [4, 5, 6, 5, 7, 8, 6, 8, 9]].unflatten(-1, (3, 3))
        return Fields(energy, gradient[..., 0], -gradient[..., 1:4], field_gradient)

    def _packed(self, *given: Tensor | None) -> tuple[Tensor, int]:
        """The moments, and their highest rank."""
        moments = inputs.packed_moments(self._coords, *given)
        return moments, _RANKS[moments.shape[1:]]

    def _plans(self, rank: int) -> list[Plan]:
        return self._shapes.plans(self._accuracy, rank, self._widest)

    def _current_versions(self) -> list[int]:
        given = self._coords, self._box, self._widths
        return [each._version for each in given if each is not None and not each.is_inference()]

    @_uncompiled
    def _sum(self, moments: Tensor, rank: int, with_gradient: bool) -> list[Tensor]:
        if self._current_versions() != self._versions:
            raise ValueError(
                "coords, box and widths must not change after Electrostatics.at, got one that was"
                " changed in place: call it again"
            )
        coords, box, cells = self._coords, self._box, self._shapes.cells
        if coords.dim() == 3:
            coords = coords.flatten(0, 1)
        if self._widened:
            coords, moments = coords.double(), moments.double()
            box = None if box is None else box.double()
        if rank not in self._groups:
            self._groups[rank] = [
                Group(plan, cells, coords, self._constant, self._accuracy)
                for plan in self._plans(rank)
            ]
        widths = self._widths
        if widths is not None:
            widths = widths.to(coords).expand(self._coords.shape[:-1]).flatten()
        variances = None if widths is None else widths.square()

        groups = self._groups[rank]
        parts = [group(coords, box, moments, variances, with_gradient) for group in groups]
        if len(groups) == 1:
            energy, *gradient = parts[0]
        elif groups:
            systems = torch.cat([group.systems for group in groups])  # type: ignore[misc]
            energy = torch.cat([part[0].reshape(-1) for part in parts])[systems.argsort()]
            gradient = []
            if with_gradient:
                atoms = torch.cat([group.atoms for group in groups])  # type: ignore[misc]
                gradient = [moments.index_copy(0, atoms, torch.cat([part[1] for part in parts]))]
        else:
            energy, gradient = coords.sum(1) + moments.sum(), [moments]

        if self._self_energy and widths is not None:
            own = self._constant * corrections.own_gaussians(as_rows(moments), widths)
            owners = np.arange(len(cells.counts)).repeat(cells.counts)
            energies = (as_rows(moments) * own).sum(1).to(energy.dtype) / 2
            energy = energy + sum_by_system(
                energies, torch.as_tensor(owners, device=own.device), len(cells.counts)
            )
            gradient = [each + own.view_as(each) for each in gradient]
        shape = (len(cells.counts),) if self._batched else ()
        if energy.shape != shape:
            energy = energy.reshape(shape)
        if self._coords.dim() == 3:
            gradient = [each.unflatten(0, self._coords.shape[:2]) for each in gradient]
        return [each.to(self._coords.dtype) for each in (energy, *gradient)]


def retraced(
    geometry: Geometry, coords: Tensor, box: Tensor | None, widths: Tensor | None
) -> Geometry:
    """With the same lists, but differentiable for these tensors. They must hold the values that
    `geometry` was made with, as views and detached copies do."""
    other = copy.copy(geometry)
    other._coords, other._box, other._widths = coords, box, widths
    other._versions = other._current_versions()
    return other
