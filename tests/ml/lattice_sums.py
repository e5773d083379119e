"""Slow sums that share no code with torchff, in float64 with a Coulomb constant of 1."""

import itertools
import math

import torch


def _steps(reach, dimensions):
    steps = itertools.product(range(-reach, reach + 1), repeat=dimensions)
    return torch.tensor(list(steps), dtype=torch.float64)


def _images(r, vectors, reach):
    return (r[:, None] + _steps(reach, len(vectors)) @ vectors).square().sum(-1).sqrt()


def _waves(vectors, reach):
    steps = _steps(reach, len(vectors))
    return math.tau * steps[steps.any(1)] @ torch.linalg.pinv(vectors).T


def crystal(r, vectors):
    """Ewald's potential of a unit charge with its background."""
    volume = vectors.det().abs()
    alpha = 2.0 / volume.item() ** (1 / 3)
    d, k = _images(r, vectors, 3), _waves(vectors, 4)
    k2 = k.square().sum(1)
    far = (torch.cos(r @ k.T) * torch.exp(-k2 / (4 * alpha**2)) / k2).sum(1)
    return (torch.erfc(alpha * d) / d).sum(1) + math.pi / volume * (4 * far - alpha**-2)


def slab(r, vectors):
    """Parry's, which tends to −2π|z|/A."""
    normal = torch.linalg.cross(*vectors)
    area = normal.norm()
    alpha = 2.0 / math.sqrt(area.item())
    d, waves, z = _images(r, vectors, 3), _waves(vectors, 4), r @ normal / area
    k = waves.norm(dim=1)
    sides = sum(
        torch.exp(k * h[:, None]) * torch.erfc(k / (2 * alpha) + alpha * h[:, None])
        for h in (z, -z)
    )
    mean = z * torch.erf(alpha * z) + torch.exp(-((alpha * z) ** 2)) / (alpha * math.sqrt(math.pi))
    far = (torch.cos(r @ waves.T) * sides / k).sum(1)
    return (torch.erfc(alpha * d) / d).sum(1) + math.pi / area * (far - 2 * mean)


def wire(r, vectors):
    """By brute force and Richardson's extrapolation. It tends to −(2/c)·ln(ρ/c)."""

    def chain(count):
        total = (1 / _images(r, vectors, count // 2)).sum(1)
        return total - 2 / vectors.norm() * math.log(count)

    return (9 * chain(363) - chain(121)) / 8


def potential(r, vectors, variances=None):
    """At r (P, 3) from a unit charge and its images along `vectors`, of which there may be none."""
    if not len(vectors):
        d = r.square().sum(-1).sqrt()
        return 1 / d if variances is None else torch.erf(d / (2 * variances).sqrt()) / d
    points = (wire, slab, crystal)[len(vectors) - 1](r, vectors)
    if variances is None:
        return points
    d = _images(r, vectors, 3)
    smeared = points - (torch.erfc(d / (2 * variances[:, None]).sqrt()) / d).sum(1)
    return smeared + math.tau * variances / vectors.det().abs() if len(vectors) == 3 else smeared


def between_atoms(coords, vectors, moments, widths=None):
    """The energy of all pairs of different atoms, by differentiating the potential of a charge."""
    i, j = torch.triu_indices(len(coords), len(coords), 1)
    r = coords[j] - coords[i]

    def slope(values):
        return torch.autograd.grad(values.sum(), r, create_graph=True)[0]

    energies = potential(r, vectors, None if widths is None else widths[i] ** 2 + widths[j] ** 2)
    for atoms, sign in (i, -1), (j, 1):
        charges, *higher = (each[atoms] for each in moments)
        first, energies = slope(energies) if higher else None, charges * energies
        if higher:
            energies = energies + sign * (higher[0] * first).sum(1)
        if len(higher) == 2:
            curvature = torch.stack([slope(each) for each in first.T], 1)
            mean = higher[1].diagonal(dim1=1, dim2=2).mean(1)[:, None, None]
            traceless = higher[1] - mean * torch.eye(3, dtype=r.dtype)
            energies = energies + (traceless * curvature).sum((1, 2))
    return energies.sum()
