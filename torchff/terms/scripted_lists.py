"""Keeps a term's cluster list in TorchScript, with native operators alone.

Threads run a script at the same time, and reading an attribute while another thread replaces it
can free a tensor twice. TorchScript has no lock. Its only atomic counter is a tensor's version, so
two versions count the threads that have entered and left. A thread that is not alone does not wait:
it does without the kept list.
"""

from __future__ import annotations

import torch
from torch import Tensor


def new_sentinel() -> Tensor:
    with torch.inference_mode(False):
        return torch.empty(0, device="cpu")


def refuse_torch_func(sentinel: Tensor) -> None:
    """A script cannot ask whether a transform is at work, but grad and jvp refuse this write."""
    if not sentinel.is_inference():
        sentinel.zero_()  # torch.func cannot differentiate a script: give it the model


def _refuse_vmap(tensor: Tensor | None) -> None:
    """A list that vmap made must not be kept."""
    if tensor is not None:
        # torch.vmap cannot take a script: give it the model
        assert torch.ops.aten._has_compatible_shallow_copy_type(tensor, tensor)


def new_state() -> list[Tensor]:
    """Three counters, of entries, exits and stores. Then the list, and a sample of its dtype."""
    return [new_sentinel() for _ in range(5)]


def _count(counter: Tensor) -> int:
    return torch.ops.aten._version(counter)


def _enter_alone(state: list[Tensor]) -> bool:
    state[0].zero_()
    left = _count(state[1])  # first, so that a race can only overstate who is inside
    return (_count(state[0]) - left) % 4294967296 == 1


def _recall(state: list[Tensor], coords: Tensor) -> Tensor | None:
    previous: Tensor | None = None
    # Loading resets the counters, which discards a list that another version may have written.
    if _enter_alone(state) and _count(state[2]) > 0:
        kept = state[3]
        cannot_be_saved = kept.is_inference() and torch.is_grad_enabled()
        if kept.device == coords.device and state[4].dtype == coords.dtype and not cannot_be_saved:
            previous = kept
    state[1].zero_()
    return previous


def _store(state: list[Tensor], clusters: Tensor, coords: Tensor) -> None:
    sample = torch.empty(0, dtype=coords.dtype)
    if _enter_alone(state):
        state[3] = clusters
        state[4] = sample
        state[2].zero_()
    state[1].zero_()


def scripted_cluster_list(
    state: list[Tensor],
    coords: Tensor,
    box: Tensor | None,
    cutoff: float,
    skin: float,
    exclusions: Tensor,
    leading: Tensor | None,
    offsets: Tensor | None,
) -> Tensor:
    _refuse_vmap(coords)
    _refuse_vmap(box)
    has_counters = not state[0].is_inference()  # as in a script loaded in inference mode
    previous = _recall(state, coords) if has_counters else None
    fresh = torch.ops.torchff.refresh_cluster_list(
        coords, box, cutoff, skin, exclusions, previous, leading, offsets
    )
    if previous is not None and fresh.numel() == 0:
        return previous
    if has_counters:
        _store(state, fresh, coords)
    return fresh
