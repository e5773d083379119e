"""Checks what a simulation is given."""

from __future__ import annotations

import torch
from torch import Tensor

from ..model import Model
from ..site_kinds import SUM_TOLERANCE
from ..terms.inputs import check_types, find_offsets, shape_text
from .atoms import Atoms
from .integrators import Integrator, LangevinMiddle, MonteCarloBarostat, thermal_energies


def checked_frames(
    model: Model, coords: Tensor, box: Tensor | None
) -> tuple[Tensor, Tensor | None, Tensor]:
    """Coordinates (B, N, 3), boxes (B, 3, 3), and the masses in float64."""
    if not isinstance(model, Model):
        raise TypeError(f"model must be a torchff.Model, got {type(model).__name__}")
    if model.masses is None:
        raise ValueError("the model must have masses for dynamics, got none")
    check_types(model.masses, coords, box, None)
    find_offsets(coords, box, None, None)
    model._check_atoms(coords)
    if coords.device.type not in ("cpu", "cuda"):
        raise ValueError(f"the model must be on the CPU or CUDA for dynamics, got {coords.device}")
    if not coords.numel() or not (model.masses > 0).any():
        raise ValueError(f"coords must hold an atom with a mass, got shape {shape_text(coords)}")
    _check_sites(model)
    frames = model._without_sites(coords.detach()).reshape(-1, *coords.shape[-2:])
    if box is None:
        return frames, None, model.masses.double()
    check_box(box)
    return frames, box.detach().expand(len(frames), 3, 3), model.masses.double()


def _check_sites(model: Model) -> None:
    """Otherwise a site would depend on the origin, and wrapping would move it."""
    sites = model.virtual_sites
    if sites and len(rows := (sites.excess.abs() > SUM_TOLERANCE).nonzero()[:, 0]):
        raise ValueError(
            "a virtual site's weights must add up to 1 for dynamics, got"
            f" {1 + float(sites.excess[rows[0]]):.7g} for atom {int(sites.atoms[rows[0]])}"
        )


def check_box(box: Tensor) -> None:
    cells = box.detach().cpu().double()
    if not (torch.linalg.det(cells).abs() > 1e-6 * cells.norm(dim=-1).prod(-1)).all():
        raise ValueError(f"box must hold finite, independent lattice vectors, got {box.tolist()}")


def checked_vectors(
    name: str, values: Tensor, like: Tensor, is_atom: Tensor, detach: bool = True
) -> Tensor:
    """As (B, N, 3) in float64, from any precision. The rows of virtual sites become zero."""
    if not isinstance(values, Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(values).__name__}")
    if values.shape != like.shape:
        raise ValueError(f"{name} must have shape {shape_text(like)}, got {shape_text(values)}")
    frames = (values.detach() if detach else values).to(like).reshape(-1, *like.shape[-2:])
    frames = frames.where(is_atom[:, None], 0)
    if not frames.isfinite().all():
        replica, atom, axis = (~frames.isfinite()).nonzero()[0].tolist()
        place = f"atom {atom} of replica {replica}" if like.dim() == 3 else f"atom {atom}"
        raise ValueError(f"{name} must be finite, got {frames[replica, atom, axis]} for {place}")
    return frames


def check_integrator(integrator: Integrator) -> None:
    if not isinstance(integrator, Integrator):
        raise TypeError(
            f"integrator must be LangevinMiddle or VelocityVerlet, got {type(integrator).__name__}"
        )


def check_barostat(
    barostat: MonteCarloBarostat | None, integrator: Integrator, atoms: Atoms
) -> None:
    if barostat is None:
        return
    if not isinstance(barostat, MonteCarloBarostat):
        raise TypeError(
            f"barostat must be a MonteCarloBarostat or None, got {type(barostat).__name__}"
        )
    if atoms.model_box is None:
        raise ValueError("a barostat needs a box, got none")
    if not isinstance(integrator, LangevinMiddle):
        raise ValueError("a barostat needs the temperature of LangevinMiddle, got VelocityVerlet")
    if not thermal_energies(integrator.temperature, len(atoms.positions)).all():
        raise ValueError("a barostat needs a positive temperature, got 0")
    if atoms.fixed:
        raise ValueError(
            f"a barostat moves every atom, got atom {atoms.fixed[0]} with no mass:"
            " hold it with PositionRestraints instead"
        )
