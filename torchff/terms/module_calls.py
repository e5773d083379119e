"""What a foreign module takes, and whether autograd follows what it does with it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch._C import _functorch
from torch.autograd import forward_ad

from ..ops import _rules


def uncompiled(module: nn.Module) -> nn.Module:
    return getattr(module, "_orig_mod", module)


def module_name(module: nn.Module) -> str:
    return getattr(module, "original_name", type(uncompiled(module)).__name__)


def takes_box(module: nn.Module) -> bool:
    """A second parameter is the box, unless it has a default other than None."""
    signature, name = forward_signature(module), module_name(module)
    for arguments in (("coords", "box"), ("coords",)):
        try:
            bound = signature.bind(*arguments)
        except TypeError:
            continue
        last = signature.parameters[list(bound.arguments)[-1]]
        if len(arguments) == 1 or last.default is None or last.default is last.empty:
            return len(arguments) == 2
    raise TypeError(f"the forward of {name} must take (coords) or (coords, box), got {signature}")


def forward_signature(module: nn.Module) -> inspect.Signature:
    forward = getattr(uncompiled(module), "forward", None)
    if forward is None or getattr(forward, "__func__", None) is nn.Module.forward:
        raise TypeError(f"module must have a forward, got a {module_name(module)} with none")
    if not hasattr(forward, "schema"):
        return inspect.signature(forward)
    kind, none = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    return inspect.Signature(
        [
            inspect.Parameter(
                a.name, kind, default=a.default_value if a.has_default_value() else none
            )
            for a in forward.schema.arguments[1:]
        ]
    )


def is_transformed() -> bool:
    """Whether torch.autograd.grad would miss a level of derivatives, or cannot be called."""
    return torch.compiler.is_compiling() or _rules.is_transformed()


def may_be_differentiated(tensor: Tensor) -> bool:
    """By any of the transforms that are at work."""
    if torch.compiler.is_compiling():
        return tensor.requires_grad
    while not tensor.requires_grad and _functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    return tensor.requires_grad or forward_ad._current_level >= 0


def watch(tensor: Any, on_missing: Callable[[], None]) -> tuple[Any, Tensor | float]:
    """An input (or None) to give to the module, and a zero to add to its results.

    If a backward pass then arrives through the zero alone, it calls `on_missing`.
    """
    if tensor is None or not tensor.requires_grad:
        return tensor, 0.0
    return _Watch.apply(tensor, on_missing)


class _Watch(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor, on_missing: Callable[[], None]) -> Any:
        context.set_materialize_grads(False)
        context.on_missing = on_missing
        return tensor.clone(), tensor.new_zeros(())

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> Any:
        through_module, through_zero = gradients
        if through_module is None and through_zero is not None:
            context.on_missing()
        return through_module, None
