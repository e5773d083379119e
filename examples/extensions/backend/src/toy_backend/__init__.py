"""Importing this adds the device "toy" to PyTorch, with a kernel for torchff's harmonic bonds."""

from .device import DEVICE
from .registration import calls

__all__ = ["DEVICE", "calls"]
