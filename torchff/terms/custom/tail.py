"""The long-range correction of a custom pair potential: what its classes and quadrature need."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...reference.vdw import switch
from .. import module_calls

ORDER = 32


def quadrature(panels: int) -> Tensor:
    """Gauss-Legendre points and weights for [0, 1] in equal panels: (2, panels·ORDER)."""
    points, weights = np.polynomial.legendre.leggauss(ORDER)
    points = (np.arange(panels)[:, None] + (points + 1) / 2).ravel() / panels
    with torch.inference_mode(False):
        return torch.from_numpy(np.stack([points, np.tile(weights, panels) / (2 * panels)]))


def radial_rule(
    unit: Tensor, cutoff: float, switch_distance: float | None
) -> tuple[Tensor, Tensor]:
    """Radii and weights for the integral of r²·f(r) over all that the pairs leave out.

    Beyond the cutoff the variable is cutoff/r, in which a power law is a polynomial.
    """
    t, weights = unit[0], unit[1]
    radii = cutoff / t
    beyond = weights * radii**4 / cutoff
    if switch_distance is None:
        return radii, beyond
    width = cutoff - switch_distance
    inner = switch_distance + width * t
    within = weights * width * inner**2 * (1 - switch(inner, switch_distance, cutoff))
    return torch.cat([radii, inner]), torch.cat([beyond, within])


def classify(columns: list[Tensor], like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Atoms that agree in all columns form a class: each atom's, and each class's size and atom."""
    classes = torch.zeros_like(like, dtype=torch.int64)
    for column in columns:
        codes = torch.unique(column.detach(), return_inverse=True)[1]
        classes = torch.unique(classes * like.shape[0] + codes, return_inverse=True)[1]
    sizes = torch.bincount(classes)
    return classes, sizes, classes.argsort()[sizes.cumsum(0) - 1]


def class_values(values: Tensor, classes: Tensor, sizes: Tensor, examples: Tensor) -> Tensor:
    """The value of each class, whose gradient its atoms share equally."""
    plain = values.detach()[examples]
    return plain + torch.zeros_like(plain).index_add(0, classes, values - values.detach()) / sizes


def count_pairs(sizes: Tensor, memberships: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The pairs of classes that interact, and how many pairs of atoms OpenMM counts for each.

    With no interaction groups, that includes each atom with itself.
    """
    counts = sizes[:, None] * sizes
    if memberships.shape[0] == 0:
        counts = (counts + counts.triu(1) + sizes.diag()).triu()
    else:
        counts = (counts + counts.triu(1) - sizes.diag()).triu()
        groups = torch.zeros_like(counts)
        for sets in memberships.unbind():
            joined = sets[0][:, None] * sets[1]
            groups = groups + torch.maximum(joined, joined.t())
        counts = counts * groups
    first, second = counts.nonzero().unbind(1)
    return first, second, counts[first, second] // 2


def without_curvature(values: Tensor) -> Tensor:
    """A zero with a zero gradient, and no second derivative.

    Classes give the right gradient for each atom's parameters, but not the right Hessian. Where
    nothing can raise, as in a script or under torch.func, it is NaN.
    """
    if not torch.jit.is_scripting():  # noqa: SIM102, since a script must not see the rest
        if not module_calls.is_transformed():
            return _Flat.apply(values)
    return (values - values.detach()).abs().pow(1.5).sum()


class _Flat(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        context.save_for_backward(values)
        return values.new_zeros(())

    @staticmethod
    def backward(context: Any, *_: Tensor) -> Tensor:
        return _Refusal.apply(*context.saved_tensors)


class _Refusal(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        return torch.zeros_like(values)

    @staticmethod
    def backward(context: Any, *_: Tensor) -> Tensor:
        raise RuntimeError(
            "the long-range correction of CustomNonbonded has no second derivative for two"
            " per-atom parameters"
        )
