"""A model as a TorchScript file, for a C++ program that has no Python."""

import io
import os
import re
import sys
from pathlib import Path

import torch
from torch import Tensor, nn

from ..io.atomic import atomic_writer
from ..terms import ModuleTerm, Term
from ..terms.module_calls import uncompiled
from ..terms.solved import SolvedTerm
from ._hosted import for_wrapped_atoms, sample


class _EnergyAndForces(nn.Module):
    """A host has no autograd rules for torchff's operators, so `forward` gives the forces."""

    like: Tensor

    def __init__(self, model: Term) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("like", sample(model).new_empty(0))

    def forward(self, coords: Tensor, box: Tensor | None = None) -> tuple[Tensor, Tensor]:
        if not coords.is_floating_point():
            raise ValueError("coords must hold floating-point numbers")
        cell = None if box is None else box.to(self.like)
        energy, forces = self.model.energy_and_forces(coords.to(self.like), cell)
        return energy.to(coords), forces.to(coords)


def export(model: Term, path: str | os.PathLike[str]) -> None:
    """Writes a script whose `forward(coords, box)` gives (energy, forces), whole or not at all.

    It computes in the model's dtype and on its device, and answers in those of `coords`.
    """
    if not hasattr(torch.jit, "script"):
        raise RuntimeError(f"export needs torch.jit.script, which torch {torch.__version__} lacks")
    hosted, content = for_wrapped_atoms(model).eval(), io.BytesIO()
    if solved := [each for each in hosted.modules() if isinstance(each, SolvedTerm)]:
        raise ValueError(
            f"cannot export {solved[0]._class_name}, whose solver needs Python: in a Python"
            " program, use the model itself or torch.jit.script"
        )
    for term in [each for each in hosted.modules() if isinstance(each, ModuleTerm)]:
        term.module = _scripted_module(term)
    torch.jit.save(torch.jit.script(_EnergyAndForces(hosted)), content)
    with atomic_writer(Path(path), binary=True) as stream:
        stream.write(content.getvalue())


def library_paths() -> list[Path]:
    """The shared libraries that a host must load, in any order, before it loads a script."""
    modules = (each for name, each in sys.modules.copy().items() if name.startswith("torchff_"))
    return sorted(Path(str(each.__file__)) for each in modules if hasattr(each, "simd_level"))


def _scripted_module(term: ModuleTerm) -> nn.Module:
    refusal = f"cannot export the module {term._class_name}"
    try:
        script = torch.jit.script(uncompiled(term.module))
    except Exception as error:  # the compiler raises errors of many types
        raise ValueError(f"{refusal}, which TorchScript cannot compile: {error}") from error
    # With no rule, autograd would take such an operator's result for a constant.
    if found := re.search(r"torchff::compute_\w+", str(script.inlined_graph)):
        raise ValueError(
            f"{refusal}: it calls {found[0]}, which has no derivative without Python."
            " Make that part a term of the model"
        )
    return script
