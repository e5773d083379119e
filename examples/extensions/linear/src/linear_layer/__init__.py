"""A linear layer, Y = XW + b, whose forward and backward passes run on its own kernels."""

import torch
from torch import Tensor, nn

from .operators import add_bias, matmul, sum_axis, transpose

__all__ = ["Linear", "add_bias", "linear", "matmul", "sum_axis", "transpose"]


def linear(input: Tensor, weight: Tensor, bias: Tensor, *, tiled: bool = True) -> Tensor:
    """`input` is (B, I), `weight` is (I, O) and `bias` is (O,)."""
    return add_bias(matmul(input, weight, tiled=tiled), bias)


class Linear(nn.Module):
    """Like `nn.Linear` on a batch of rows. Its weight is the transpose of that one's."""

    def __init__(self, inputs: int, outputs: int, *, tiled: bool = True) -> None:
        super().__init__()
        if inputs < 1 or outputs < 1:
            raise ValueError(f"inputs and outputs must be positive, got {inputs} and {outputs}")
        self.tiled, bound = tiled, inputs**-0.5
        self.weight = nn.Parameter(torch.empty(inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias, tiled=self.tiled)
