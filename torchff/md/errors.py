"""How a simulation fails."""

from __future__ import annotations


class BlowUpError(RuntimeError):
    """An atom's force was not finite or threw it across the system, or a constraint gave way."""

    def __init__(self, step: int, atom: int, replica: int | None = None) -> None:
        super().__init__(step, atom, replica)
        self.step, self.atom, self.replica = step, atom, replica

    def __str__(self) -> str:
        replica = "" if self.replica is None else f" of replica {self.replica}"
        return (
            f"the simulation blew up in step {self.step}, at atom {self.atom}{replica}:"
            " start again from an earlier state, and minimise it or take a shorter time step"
        )
