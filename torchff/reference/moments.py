"""Multipole moments in packed form: (..., K), with K = 1, 4 or 10 for rank 0, 1 or 2.

The order is q, px, py, pz, Qxx, 2Qxy, 2Qxz, Qyy, 2Qyz, Qzz. A site's potential is
(q − p·∇ + Q:∇∇)(1/r), so Q is OpenMM's quadrupole, and a third of Buckingham's.
"""

import torch
from torch import Tensor


def pack_moments(q: Tensor, p: Tensor | None = None, t: Tensor | None = None) -> Tensor:
    """From charges (...), dipoles (..., 3) and Buckingham quadrupoles (..., 3, 3)."""
    if p is None:
        if t is not None:
            raise ValueError("p must be given with t, got None")
        return q.unsqueeze(-1)
    shape = list(q.shape)
    if list(p.shape) != shape + [3]:  # noqa: RUF005, since TorchScript cannot unpack
        raise ValueError(f"p must have three values for each of q {shape}, got {list(p.shape)}")
    if t is None:
        return torch.cat([q.unsqueeze(-1), p], -1)
    if list(t.shape) != shape + [3, 3]:  # noqa: RUF005
        raise ValueError(f"t must have a 3 × 3 matrix for each of q {shape}, got {list(t.shape)}")
    return torch.cat([q.unsqueeze(-1), p, pack_quadrupoles(t / 3)], -1)


def pack_quadrupoles(quadrupoles: Tensor) -> Tensor:
    """The last six moments, from Q (..., 3, 3)."""
    xx, xy, xz, yx, yy, yz, zx, zy, zz = quadrupoles.flatten(-2).unbind(-1)
    return torch.stack([xx, xy + yx, xz + zx, yy, yz + zy, zz], -1)


def unpack_moments(moments: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """q, p, and Q without its trace. Those above the rank are zero."""
    full = torch.nn.functional.pad(moments, [0, 10 - moments.shape[-1]])
    xx, xy, xz, yy, yz, zz = full[..., 4:].unbind(-1)
    mean, xy, xz, yz = (xx + yy + zz) / 3, xy / 2, xz / 2, yz / 2
    entries = torch.stack([xx - mean, xy, xz, xy, yy - mean, yz, xz, yz, zz - mean], -1)
    return full[..., 0], full[..., 1:4], entries.unflatten(-1, [3, 3])


def dipole_moments(dipoles: Tensor) -> Tensor:
    """Dipoles (..., 3) with no charge, packed."""
    return torch.nn.functional.pad(dipoles, [1, 0])
