"""What this build of torchff runs on."""

from __future__ import annotations

import importlib

import torch


def simd_level() -> str:
    """The instruction set in use: the widest there is, unless TORCHFF_SIMD named one at import."""
    return importlib.import_module("torchff_bond").simd_level


def simd_levels() -> list[str]:
    """The instruction sets that this processor can run, narrowest first."""
    return importlib.import_module("torchff_bond").simd_levels.split(", ")


def backends() -> list[str]:
    """The kinds of device that have native kernels."""
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    name = "torchff::compute_harmonic_bond_energy"
    return [key.lower() for key in ("CPU", "CUDA") if has_kernel(name, key)]
