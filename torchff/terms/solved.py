"""Terms whose energy depends on the solution of a linear system, such as induced dipoles."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from . import arrays
from .base import Term
from .electrostatics import PME, Ewald
from .meshes import Method, choose_method
from .pairs import PairTerm


class SolvedTerm(PairTerm):
    """The term keeps no solution, so that a result depends on the inputs alone. A simulation keeps
    the last few, and passes in their extrapolation."""

    _plain_sum = False

    def evaluate_from(
        self,
        coords: Tensor,
        box: Tensor | None,
        gradient: bool,
        offsets: Tensor | None,
        guess: Tensor | None,
    ) -> tuple[list[Tensor], Tensor]:
        """The results of `evaluate`, and the solution, with a row for each row of `coords`."""
        raise NotImplementedError

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        return self.evaluate_from(coords, box, gradient, offsets, None)[0]


class InducedTerm(SolvedTerm):
    """One whose moments are found by iteration, in a cluster or under an Ewald sum.

    A script reads only a class's own annotations, so each subclass declares `_script_method`.
    """

    if TYPE_CHECKING:
        _script_method: Method

    def _set_iteration(
        self, electrostatics: PME | Ewald | None, tolerance: float, max_iterations: int
    ) -> None:
        self.electrostatics = electrostatics
        self.tolerance = arrays.checked_positive("tolerance", tolerance)
        self.max_iterations = arrays.checked_count("max_iterations", max_iterations, 1)

    def _method(self, box: Tensor | None) -> Method:
        if torch.jit.is_scripting():
            return self._script_method
        else:
            return choose_method(self.electrostatics, box)

    def __prepare_scriptable__(self) -> Term:
        self._script_method = self._method(None)
        return super().__prepare_scriptable__()

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, electrostatics={self.electrostatics}"


def check_electrostatics(electrostatics: object) -> None:
    if not isinstance(electrostatics, PME | Ewald | None):
        raise ValueError(f"electrostatics must be PME, Ewald or None, got {electrostatics!r}")
