"""Kernels for the devices that have no native ones, such as Apple's MPS.

Reals come from the PyTorch reference, on the device. Neighbor searches run on the CPU.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..reference.precision import widest
from ._derivatives import positions

NO_CUDA_KERNELS = (
    "torchff was built without its CUDA kernels, but got tensors on {device}. Install a CUDA wheel"
    " or conda package. Or, with nvcc on the PATH or under CUDA_HOME, build again from torchff's"
    " source: TORCHFF_CUDA=1 pip install --no-build-isolation --force-reinstall --no-deps ."
)


def common_device(operator: Any, args: Sequence[Any]) -> torch.device:
    names = (argument.name for argument in operator._schema.arguments)
    devices = {n: a.device for n, a in zip(names, args, strict=False) if isinstance(a, Tensor)}
    first, expected = next(iter(devices.items()))
    for argument, device in devices.items():
        if device != expected:
            raise ValueError(f"{argument} must be on {expected}, like {first}, got {device}")
    return expected


def _on_cpu(operator: Any, args: Sequence[Any]) -> list[Any]:
    """Copies of arguments that are on a device which these kernels serve."""
    device = common_device(operator, args)
    if device.type == "cuda" and torch.version.hip is None:  # ROCm's devices are called cuda too
        raise RuntimeError(NO_CUDA_KERNELS.format(device=device))
    if device.type == "cpu":
        raise NotImplementedError(f"{operator.name()} takes only dense, strided tensors")
    return [arg.detach().cpu() if isinstance(arg, Tensor) else arg for arg in args]


def _check(operator: Any, args: Sequence[Any]) -> None:
    """The reference would accept a bad index or a stale list. The CPU kernel refuses them, and
    takes a small part of the reference's time."""
    operator(*_on_cpu(operator, args))


def _copies(args: Sequence[Any]) -> list[Any]:
    return [arg.detach().clone() if isinstance(arg, Tensor) else arg for arg in args]


def _leaves(copies: Sequence[Any], bits: int) -> list[Tensor]:
    return [copies[i].requires_grad_() for i in positions(bits)]


def owned(results: Sequence[Tensor]) -> list[Tensor]:
    """Autograd may return views, and a result must own its memory."""
    return [each.detach().clone(memory_format=torch.contiguous_format) for each in results]


def value_kernel(operator: Any, reference: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def kernel(*args: Any) -> Tensor:
        _check(operator, args)
        return reference(*args)

    return kernel


def twin_kernel(twin: Any, reference: Callable[..., Tensor]) -> Callable[..., list[Tensor]]:
    def kernel(wanted: int, *args: Any) -> list[Tensor]:
        _check(twin, (wanted, *args))
        # This turns autograd back on, which is off in a kernel. Copies are free of inference mode.
        with torch.inference_mode(False), torch.enable_grad():
            copies = _copies(args)
            leaves = _leaves(copies, wanted)
            energy = reference(*copies)
            gradients = torch.autograd.grad(energy.sum(), leaves) if leaves else ()
        return owned([energy.to(widest(energy)), *gradients])

    return kernel


def tangents_kernel(operator: Any, reference: Callable[..., Tensor]) -> Callable[..., list[Tensor]]:
    def kernel(wanted: int, varied: int, tangents: list[Tensor], *args: Any) -> list[Tensor]:
        _check(operator, (wanted, varied, [each.detach().cpu() for each in tangents], *args))
        with torch.inference_mode(False), torch.enable_grad():
            copies = _copies(args)
            moved, leaves = _leaves(copies, varied), _leaves(copies, wanted)
            energy = reference(*copies)
            # Each system's slope is the derivative for its weight.
            weights = torch.ones_like(energy).requires_grad_()
            gradients = torch.autograd.grad(energy, moved, weights, create_graph=True)
            total = torch.stack(
                [(g * t).sum() for g, t in zip(gradients, _copies(tangents), strict=True)]
            ).sum()
            slope, *products = torch.autograd.grad(
                total, [weights, *leaves], materialize_grads=True
            )
        return owned([slope.to(widest(slope)), *products])

    return kernel


def forces_kernel(operator: Any, twin: Any) -> Callable[..., None]:
    shifts_energy = any(argument.name == "do_shift" for argument in twin._schema.arguments)

    def kernel(*args: Any) -> None:
        _check(operator, args)
        names = (argument.name for argument in operator._schema.arguments)
        given = dict(zip(names, args, strict=False))
        forces = given.pop("forces")
        if shifts_energy:  # which changes no force
            given["do_shift"] = False
        forces.sub_(twin(1, **given)[1])

    return kernel


def search_kernel(operator: Any, writes: int | None) -> Callable[..., Any]:
    def kernel(*args: Any) -> Any:
        copies, device = _on_cpu(operator, args), args[0].device
        results = operator(*copies)
        if writes is not None:
            args[writes].copy_(copies[writes])
        if isinstance(results, Tensor):
            return results.to(device)
        return tuple(result.to(device) for result in results)

    return kernel
