"""Gives custom terms native kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from torch import nn

from .base import CustomTerm
from .centroid import CustomCentroidBond
from .listed import CustomListed
from .nonbonded import CustomNonbonded

if TYPE_CHECKING:
    from .native.kernel import Kernel

M = TypeVar("M", bound=nn.Module)


def compile_expressions(model: M) -> M:
    """Gives each custom term of a model, or one such term, a native kernel. Returns its argument.

    The terms keep their classes, parameters and results. A kernel needs a C++ compiler the first
    time, and is cached on disk. A term that cannot have one stays as it is, with a warning that
    says why. `term.is_compiled` tells which.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torchff.Model or Term, got {type(model).__name__}")
    for path, term in model.named_modules():
        if isinstance(term, CustomTerm):
            name = ".".join(part for part in path.split(".") if part != "terms")
            compile_term(term, type(term).__name__ + f" ({name})" * bool(name))
    return model


def compile_term(term: CustomTerm, title: str) -> None:
    """A warning calls the term by `title`."""
    from .native.kernel import NotCompiled, warn_generic

    try:
        kernel = plan_kernel(term)
        kernel.load()
    except NotCompiled as reason:
        warn_generic(title, reason)
    else:
        term._kernel = kernel


def plan_kernel(term: CustomTerm) -> Kernel:
    """It has its source, but is not yet compiled."""
    from .native.kernel import NotCompiled
    from .native.listed import ListedKernel
    from .native.pairs import PairKernel

    if not type(term).__module__.startswith("torchff."):
        raise NotCompiled("its class may compute the energy in a way of its own")
    if isinstance(term, CustomNonbonded):
        return PairKernel(term)
    if isinstance(term, CustomListed) and not isinstance(term, CustomCentroidBond):
        return ListedKernel(term)
    raise NotCompiled("this kind of force has no kernel")
