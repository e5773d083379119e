"""Loads the kernels, and gives the operators their rules, for which the stable ABI has no place.

Each backward pass is made of these same operators, so it can be differentiated in turn.
"""

from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor


def _load(name: str) -> bool:
    if spec := find_spec(f"{__package__}.{name}"):
        torch.ops.load_library(spec.origin)
    return spec is not None


if not _load("_cpu"):
    raise ImportError("linear_layer is not built: run `pip install --no-build-isolation .`")
_load("_cuda")
_native = torch.ops.linear_layer


def matmul(a: Tensor, b: Tensor, *, tiled: bool = True) -> Tensor:
    """The product of two matrices, by the tiled kernel or the naive one."""
    return _native.matmul(a, b, tiled)


def transpose(a: Tensor) -> Tensor:
    """A transposed copy of a matrix."""
    return _native.transpose(a)


def add_bias(a: Tensor, bias: Tensor) -> Tensor:
    """Adds `bias` to each row of a matrix."""
    return _native.add_bias(a, bias)


def sum_axis(a: Tensor, axis: int) -> Tensor:
    """Sums a matrix over axis 0 or 1."""
    return _native.sum_axis(a, axis)


def _run_kernel(operator: Any, *arguments: Any) -> Tensor:
    with torch._C._AutoDispatchBelowAutograd():  # or the call would come back to its rule
        return operator(*arguments)


class _Matmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, tiled: bool) -> Tensor:
        ctx.save_for_backward(a, b)
        ctx.tiled = tiled
        return _run_kernel(_native.matmul, a, b, tiled)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        a, b = ctx.saved_tensors
        d_a = matmul(d_out, transpose(b), tiled=ctx.tiled) if ctx.needs_input_grad[0] else None
        d_b = matmul(transpose(a), d_out, tiled=ctx.tiled) if ctx.needs_input_grad[1] else None
        return d_a, d_b, None


class _Transpose(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor) -> Tensor:
        return _run_kernel(_native.transpose, a)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> Tensor:
        return transpose(d_out)


class _AddBias(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, bias: Tensor) -> Tensor:
        return _run_kernel(_native.add_bias, a, bias)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor | None]:
        return d_out, sum_axis(d_out, 0) if ctx.needs_input_grad[1] else None


class _SumAxis(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, axis: int) -> Tensor:
        ctx.shape, ctx.axis = a.shape, axis
        return _run_kernel(_native.sum_axis, a, axis)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None]:
        return d_out.unsqueeze(ctx.axis).expand(ctx.shape), None


_library = torch.library.Library("linear_layer", "IMPL")


def _register(name: str, rule: type[torch.autograd.Function], shape: Any) -> None:
    def empty_result(a: Tensor, *rest: Any) -> Tensor:
        # This also gets the calls that mix real tensors with meta ones.
        if any(isinstance(each, Tensor) and each.device != a.device for each in rest):
            raise RuntimeError("every tensor must be on the first argument's device")
        return a.new_empty(shape(a, *rest))

    # Under torch.library.register_autograd, forward mode would give zero. A Function raises.
    _library.impl(name, rule.apply, "Autograd")
    torch.library.register_fake(f"linear_layer::{name}", empty_result, lib=_library)


_register("matmul", _Matmul, lambda a, b, tiled: (a.shape[0], b.shape[1]))
_register("transpose", _Transpose, lambda a: a.shape[::-1])
_register("add_bias", _AddBias, lambda a, bias: a.shape)
_register("sum_axis", _SumAxis, lambda a, axis: (a.shape[1 - axis],))
