"""The operators behind `torchff.Simulation`. They work in place, and have no derivatives."""

from __future__ import annotations

import torch

from ._rules import load_extension

load_extension("md")

draw_normals = torch.ops.torchff._draw_normals.default
advance_atoms = torch.ops.torchff._advance_atoms.default
