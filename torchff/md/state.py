"""All that a simulation needs to go on exactly as it would have, as named tensors."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from .atoms import Atoms
from .forces import Forces
from .inputs import check_box
from .neighbors import NeighborList

_ORIGINS = ("coords", "box")
_SOLUTIONS = "solutions."  # and then the name of the term


def collect(
    atoms: Atoms, forces: Forces, tuning: np.ndarray, time_origin: float, timestep: float
) -> dict[str, Tensor]:
    state = {
        "positions": atoms.with_sites(atoms.positions),
        "images": atoms.images.long(),
        "velocities": atoms.velocities,
        "step": atoms.step,
        "seed": torch.tensor(atoms.seed, device="cpu"),
        "time_origin": torch.tensor(time_origin, dtype=torch.float64, device="cpu"),
        "timestep": torch.tensor(timestep, dtype=torch.float64, device="cpu"),
        "barostat": torch.from_numpy(tuning),
    }
    if atoms.box is not None:
        state["box"] = atoms.box
    for index, each in enumerate(forces.lists):
        state |= dict(zip(_origin_names(index, each), each.origin, strict=True))
    for name, predictor in forces.predictors.items():
        if predictor.past:
            state[_SOLUTIONS + name] = predictor.saved(atoms.coords)
    return {name: values.to("cpu", copy=True) for name, values in state.items()}


def check_fit(state: Mapping[str, Tensor], own: Mapping[str, Tensor]) -> None:
    """Lists and solutions may differ: without its own, a model goes on with other rounding."""
    if ("box" in state) != ("box" in own):
        raise ValueError(
            f"state must have {'a' if 'box' in own else 'no'} box, like the simulation,"
            f" got {'one' if 'box' in state else 'none'}"
        )
    solutions = [name for name in state if name.startswith(_SOLUTIONS)]
    for name in [*own, *solutions]:
        values = state.get(name)
        if name not in state and name.startswith(("list", _SOLUTIONS)):
            continue
        if not isinstance(values, Tensor):
            raise ValueError(f"state must hold the tensor {name!r}, got {type(values).__name__}")
        if name not in solutions and _described(values) != _described(own[name]):
            raise ValueError(
                f"state's {name} must be {_described(own[name])}, got {_described(values)}"
            )
        if not values.isfinite().all():
            raise ValueError(f"state's {name} must be finite, got {values[~values.isfinite()][0]}")
        if name.endswith("box"):
            check_box(values)
        if name in ("step", "seed", "barostat") and (values < 0).any():
            raise ValueError(f"state's {name} must be zero or positive, got {values.min()}")


def restore(state: Mapping[str, Tensor], atoms: Atoms, forces: Forces, tuning: np.ndarray) -> None:
    atoms.place(state["positions"], state.get("box"))
    atoms.images.copy_(state["images"])
    atoms.velocities.copy_(state["velocities"])
    atoms.step.copy_(state["step"])
    atoms.fault.zero_()
    atoms.seed = int(state["seed"])
    tuning[:] = state["barostat"].cpu().numpy()
    forces.forget_solutions()
    forces.follow_box()
    for index, each in enumerate(forces.lists):
        names = _origin_names(index, each)
        known = all(name in state for name in names)
        each.rebuild_at([state[name] for name in names] if known else each.place)


def restore_solutions(state: Mapping[str, Tensor], atoms: Atoms, forces: Forces) -> bool:
    """After `restore` and a force call, which shows their shape. True if the state had any."""
    names = [name for name in forces.predictors if _SOLUTIONS + name in state]
    for name in names:
        forces.predictors[name].restore(state[_SOLUTIONS + name], atoms.coords)
    return bool(names)


def _origin_names(index: int, neighbors: NeighborList) -> list[str]:
    return [f"list{index}_{name}" for name in _ORIGINS[: len(neighbors.origin)]]


def _described(values: Tensor) -> str:
    return f"{'reals' if values.is_floating_point() else 'integers'} of shape {tuple(values.shape)}"
