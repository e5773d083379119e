"""The virial and the stress, from the gradients for the coordinates and the box."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from ..reference.geometry import cell_volume
from ..reference.precision import widest
from .systems import Systems

Evaluate = Callable[[Tensor, Tensor | None, bool, Tensor | None], list[Tensor]]  # evaluate_batch


def keeps_graph(create_graph: bool) -> bool:
    """torch.func would take a result with no graph for a constant, and give a silent zero."""
    return create_graph or torch._C._are_functorch_transforms_active()


def energy_gradient_virial(
    evaluate: Evaluate, systems: Systems, create_graph: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The virial is −∂E/∂ε for a symmetric strain ε. It and the energy are in float64."""
    coords, box, offsets = systems
    with torch.set_grad_enabled(keeps_graph(create_graph)):
        # Expanded, so that each system has a gradient of its own.
        vectors = [coords] if box is None else [coords, box.expand(*systems.shape, 3, 3)]
        # The transforms hide tensors from torch.autograd, and a compiled graph cannot call it.
        if torch._C._are_functorch_transforms_active() or torch.compiler.is_compiling():
            energy, pull_back = torch.func.vjp(
                lambda x, cell=None: evaluate(x, cell, False, offsets)[0], *vectors
            )[:2]
            gradients = pull_back(torch.ones_like(energy))
        elif box is None:
            energy, *gradients = evaluate(coords, None, True, offsets)
        else:
            energy, *gradients = _with_box_gradient(
                evaluate, coords, vectors[1], offsets, create_graph
            )
        slope = systems.sum_atoms(_moments(coords, gradients[0]))
        if box is not None:
            slope = slope + _moments(vectors[1], gradients[1]).sum(-3)
        # The clone leaves behind a graph that was built for the box gradient alone.
        return energy.clone(), gradients[0], -0.5 * (slope + slope.mT)


def stress_from_virial(virial: Tensor, box: Tensor) -> Tensor:
    return -virial / cell_volume(box.to(virial.dtype))[..., None, None]


def _moments(vectors: Tensor, gradient: Tensor) -> Tensor:
    """In float64, since the atoms' large contributions mostly cancel."""
    wide = widest(vectors)
    return vectors.to(wide)[..., :, None] * gradient.to(wide)[..., None, :]


def _with_box_gradient(
    evaluate: Evaluate, coords: Tensor, box: Tensor, offsets: Tensor | None, create_graph: bool
) -> tuple[Tensor, Tensor, Tensor]:
    with torch.inference_mode(False), torch.enable_grad():
        if coords.is_inference():
            coords = coords.clone()
        if offsets is not None and offsets.is_inference():
            offsets = offsets.clone()
        # Unlike detach(), adding keeps the caller's graph and forward-mode tangents.
        box = box + torch.zeros(box.shape, dtype=box.dtype, device=box.device, requires_grad=True)
        energy, gradient = evaluate(coords, box, True, offsets)
        if not energy.requires_grad:  # no term uses the box
            return energy, gradient, torch.zeros_like(box)
        (box_gradient,) = torch.autograd.grad(
            energy.sum(), box, create_graph=create_graph, materialize_grads=True
        )
    return energy, gradient, box_gradient
