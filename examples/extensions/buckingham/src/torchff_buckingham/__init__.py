"""Buckingham's pair potential, A·exp(−B·r) − C/r⁶, from tables of atom types."""

from pathlib import Path

import torch

import torchff.extend


def reference(r, A, B, C):
    return A * torch.exp(-B * r) - C / r**6


extension = torchff.extend.load(
    Path(__file__).with_name("buckingham.h"),
    kind="pair",
    parameters=["A", "B", "C"],
    reference=reference,
)
buckingham = extension.term
