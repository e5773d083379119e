"""The potential, field and field gradient of the lattice sums, and torchff-lib's forms of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..reference.moments import pack_moments
from ._derivatives import tracked, with_tangents
from ._rules import register_composite, register_fake
from .ewald import multipole_ewald_energy
from .pme import multipole_pme_energy

_MOMENTS = 0b100  # their bit among a twin's arguments
_PME = torch.ops.torchff.compute_multipole_pme_energy_and_gradients
_EWALD = torch.ops.torchff.compute_multipole_ewald_energy_and_gradients


class Fields(NamedTuple):
    """At each atom, with its own self terms taken out. All are differentiable."""

    energy: Tensor
    potential: Tensor  # (N,)
    field: Tensor  # (N, 3)
    field_gradient: Tensor  # (N, 3, 3), without its trace


def _derivatives(
    twin: Any, width: int, coords: Tensor, box: Tensor, moments: Tensor, *rest: Any
) -> tuple[Tensor, Tensor]:
    """The energy, and at least `width` derivatives of the potential in the moments' order."""
    if moments.dim() >= 2 and moments.shape[-1] in (1, 4):  # the kernel refuses a bad shape
        moments = torch.nn.functional.pad(moments, [0, width - moments.shape[-1]])
    if coords.dim() == 3 and moments.dim() == 2:  # or the frames' fields would be summed
        moments = moments.expand(coords.shape[0], -1, -1)
    energy, derivatives = twin(_MOMENTS, coords, box, moments, *rest)
    return energy.to(coords.dtype), derivatives


def _fields(twin: Any, *args: Any) -> Fields:
    energy, derivatives = _derivatives(twin, 10, *args)
    xx, xy, xz, yy, yz, zz = derivatives[..., 4:].unbind(-1)
    curvature = torch.stack([xx, xy, xz, xy, yy, yz, xz, yz, zz], -1).unflatten(-1, (3, 3))
    return Fields(energy, derivatives[..., 0], -derivatives[..., 1:4], -curvature)


def multipole_pme_fields(
    coords: Tensor,
    box: Tensor,
    moments: Tensor,
    mesh: Sequence[int],
    alpha: float,
    order: int = 5,
    coulomb_constant: float = 1.0,
    max_spacing: float | None = None,
    amoeba_mesh: bool = True,
    offsets: Tensor | None = None,
) -> Fields:
    """`multipole_pme_energy` with its fields, whatever the rank. `order` is from 5 to 8."""
    options = order, coulomb_constant, max_spacing, amoeba_mesh, offsets
    return _fields(_PME, coords, box, moments, mesh, alpha, *options)


def multipole_ewald_fields(
    coords: Tensor,
    box: Tensor,
    moments: Tensor,
    waves: Sequence[int],
    alpha: float,
    coulomb_constant: float = 1.0,
    offsets: Tensor | None = None,
) -> Fields:
    """`multipole_ewald_energy` with its fields, whatever the rank."""
    return _fields(_EWALD, coords, box, moments, waves, alpha, coulomb_constant, offsets)


def _moduli_error(size: int, *moduli: Tensor) -> Tensor:
    """Zero for the moduli of order 6. Others raise, or give NaN if that would wait for a GPU."""
    fits = []
    for axis, given, count in zip("xyz", moduli, (size, size, size // 2 + 1), strict=True):
        if given.shape != (count,):
            raise ValueError(f"{axis}moduli must have shape ({count},), got {tuple(given.shape)}")
        angles = math.tau / size * torch.arange(count, dtype=torch.float32, device=given.device)
        expected = (66 + 52 * angles.cos() + 2 * (2 * angles).cos()) / 120
        fits.append(((given - expected).abs() < 1e-4).all())  # they are often made in float32
        if given.is_cpu and not fits[-1]:
            raise ValueError(
                f"{axis}moduli must be those of order 6, (66 + 52cos(2πn/K) + 2cos(4πn/K))/120,"
                " got other values"
            )
    return torch.where(torch.stack(fits).all(), 0.0, torch.nan).float()


# An operator of its own, so that a compiled graph makes the check too.
_library = torch.library.Library("torchff", "FRAGMENT")
_library.define("_moduli_error(int size, Tensor x, Tensor y, Tensor z) -> Tensor")
_library.impl("_moduli_error", _moduli_error, "CompositeExplicitAutograd")
register_fake("_moduli_error", lambda _, x, *__: x.new_empty((), dtype=torch.float32))


def _ewald_arguments(
    q: Tensor,
    p: Tensor | None,
    t: Tensor | None,
    k_max: int,
    alpha: float,
    offsets: Tensor | None = None,
) -> tuple[Any, ...]:
    return pack_moments(q, p, t), [k_max] * 3, alpha, 1.0, offsets


def _pme_arguments(
    q: Tensor,
    p: Tensor | None,
    t: Tensor | None,
    size: int,
    alpha: float,
    xmoduli: Tensor,
    ymoduli: Tensor,
    zmoduli: Tensor,
    offsets: Tensor | None = None,
) -> tuple[Any, ...]:
    moduli = xmoduli, ymoduli, zmoduli
    if size < 1:
        raise ValueError(f"K must be positive, got {size}")
    if tracked(moduli) or with_tangents(moduli):
        raise ValueError("the moduli have no gradient, but one was wanted")
    moments = pack_moments(q, p, t) + torch.ops.torchff._moduli_error(size, *moduli)
    return moments, [size] * 3, alpha, 6, 1.0, None, False, offsets


def _define(name: str, options: str, arguments: Any, energy: Any, twin: Any) -> None:
    def alone(coords: Tensor, box: Tensor, *rest: Any) -> Tensor:
        return energy(coords, box, *arguments(*rest))

    def with_fields(coords: Tensor, box: Tensor, *rest: Any) -> tuple[Tensor, Tensor, Tensor]:
        total, derivatives = _derivatives(twin, 4, coords, box, *arguments(*rest))
        return total, derivatives[..., 0].contiguous(), -derivatives[..., 1:4]

    schema = f"(Tensor coords, Tensor box, Tensor q, Tensor? p, Tensor? t, {options}"
    schema += ", Tensor? offsets=None)"
    register_composite(name, f"{schema} -> Tensor", alone)
    register_composite(f"{name}_all", f"{schema} -> (Tensor, Tensor, Tensor)", with_fields)


_define(
    "ewald_long_range", "int k_max, float alpha", _ewald_arguments, multipole_ewald_energy, _EWALD
)
_define(
    "pme_long_range",
    "int K, float alpha, Tensor xmoduli, Tensor ymoduli, Tensor zmoduli",
    _pme_arguments,
    multipole_pme_energy,
    _PME,
)
