"""CMM water as a ready model."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ..model import Model
from ..terms import PME
from ..terms.arrays import Array
from ..terms.cmm import CMMWater
from .water import CUTOFF, MASSES


def cmm_water(
    num_molecules: int,
    box: Array | None = None,
    *,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
    **options: Any,
) -> Model:
    """A model with masses and one term, "cmm", for atoms in the order O, H, H.

    With a `box`, it is periodic, by default with PME at 0.9 nm. `options` are those of `CMMWater`.
    """
    if box is not None:
        cutoff = options.setdefault("cutoff", CUTOFF)
        if "electrostatics" not in options:
            options["electrostatics"] = PME.for_multipoles(box, cutoff)
    term = CMMWater(num_molecules, dtype=dtype, **options)
    return Model({"cmm": term}, masses=np.tile(MASSES, term.num_molecules)).to(device)
