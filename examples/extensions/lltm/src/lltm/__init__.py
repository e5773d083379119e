"""An LLTM cell: an LSTM with no forget gate, and an ELU in place of the candidate's tanh."""

import importlib

import torch
from torch import Tensor, nn

__all__ = ["LLTMCell", "native_cell", "plain_cell"]

importlib.import_module("lltm._native")  # which registers torch.ops.lltm

State = tuple[Tensor, Tensor]


def native_cell(input: Tensor, hidden: Tensor, cell: Tensor, weight: Tensor, bias: Tensor) -> State:
    """The next hidden state and cell.

    `input` is (B, F), `hidden` and `cell` are (B, S), `weight` is (3S, F + S), and `bias` is (3S,).
    """
    return torch.ops.lltm.cell(input, hidden, cell, weight, bias)


def plain_cell(input: Tensor, hidden: Tensor, cell: Tensor, weight: Tensor, bias: Tensor) -> State:
    """The same in plain PyTorch."""
    gates = nn.functional.linear(torch.cat([input, hidden], 1), weight, bias)
    admit, emit, candidate = gates.chunk(3, 1)
    cell = cell + admit.sigmoid() * nn.functional.elu(candidate)
    return emit.sigmoid() * cell.tanh(), cell


class LLTMCell(nn.Module):
    """Called like `nn.LSTMCell`, on a batch. The state starts at zero."""

    def __init__(self, features: int, size: int) -> None:
        super().__init__()
        if features < 1 or size < 1:
            raise ValueError(f"features and size must be positive, got {features} and {size}")
        self.size, bound = size, size**-0.5
        self.weight = nn.Parameter(torch.empty(3 * size, features + size).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(3 * size).uniform_(-bound, bound))

    def forward(self, input: Tensor, state: State | None = None) -> State:
        if state is None:
            zeros = input.new_zeros(input.shape[0], self.size)
            state = zeros, zeros
        return native_cell(input, *state, self.weight, self.bias)
