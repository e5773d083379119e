"""Puts the kernel behind torchff's operator, for this device alone.

torchff's rules for autograd sit above the device's key, so they stay.
"""

from collections import Counter
from typing import Any

import torch
from torch import Tensor

import torchff.ops  # noqa: F401, since importing defines the operators

from . import bonds
from .device import DEVICE, KEY, as_array, from_array

ENERGY = "torchff::compute_harmonic_bond_energy"
TWIN = f"{ENERGY}_and_gradients"  # which models call, and every backward pass relies on

calls: Counter[str] = Counter()  # how many went to the "kernel", and how many to the "fallback"

# What torchff runs on a device without kernels. It must be fetched before it is replaced.
_fallback = torch.library.get_kernel(TWIN, KEY)


def energy_and_gradients(
    keys: torch.DispatchKeySet,
    wanted: int,
    coords: Tensor,
    pairs: Tensor,
    b0: Tensor,
    k: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> list[Tensor]:
    tensors = coords, pairs, b0, k, box
    if offsets is None and all(each is None or _is_readable(each) for each in tensors):
        arrays: list[Any] = [None if each is None else as_array(each) for each in tensors]
        if bonds.can_run(wanted, *arrays):
            calls["kernel"] += 1
            return [from_array(each) for each in bonds.energy_and_gradients(wanted, *arrays)]
    # It has batches and slanted boxes, and refuses bad input in torchff's own words.
    calls["fallback"] += 1
    return _fallback.call_boxed(keys, wanted, *tensors, offsets)


def _is_readable(tensor: Tensor) -> bool:
    return tensor.device == DEVICE and tensor.dtype in (torch.float32, torch.int64)


def energy(keys: torch.DispatchKeySet, *arguments: Any) -> Tensor:
    return energy_and_gradients(keys, 0, *arguments)[0]


# The registrations last as long as this object.
_library = torch.library.Library("torchff", "IMPL")
_library.impl(TWIN, energy_and_gradients, KEY, with_keyset=True)
_library.impl(ENERGY, energy, KEY, with_keyset=True)
