"""Terms whose energy depends on the solution of a linear system, such as induced dipoles."""

from torch import Tensor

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
