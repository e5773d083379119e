"""What a fit ends with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..targets.base import Comparison, Target
from .checkpoint import State
from .objective import Objective


class Outcome(NamedTuple):
    """One quantity of one target, with the starting and with the fitted parameters."""

    target: str
    part: str  # "training" or "validation"
    before: Comparison
    after: Comparison


@dataclass(frozen=True, repr=False)
class Result:
    """`print(result)` shows the report's tables."""

    optimizer: str
    steps: int
    converged: bool  # whether L-BFGS ended because the loss had stopped falling
    kept_step: int  # whose parameters these are
    loss: tuple[float, float]  # on all the training data, before and after, without the penalty
    history: dict[str, np.ndarray]  # "training", "penalty" and "validation", from step 0
    outcomes: list[Outcome]
    table: Sequence[Any]  # as `Parameters.table` gives it

    def rmse(self, target: int | str, part: str = "validation") -> tuple[float, float]:
        """The root-mean-square error before and after the fit, by a target's place or name."""
        names = dict(enumerate(dict.fromkeys(each.target for each in self.outcomes)))
        target = names.get(target, target) if isinstance(target, int) else target
        for each in self.outcomes:
            if (each.target, each.part) == (target, part):
                return each.before.rmse, each.after.rmse
        known = ", ".join(f"{each.target} ({each.part})" for each in self.outcomes)
        raise ValueError(f"target and part must be one of {known}, got {target} ({part})")

    def __repr__(self) -> str:
        return f"<Result: {self.headline()}>"

    def __str__(self) -> str:
        return "\n\n".join([self.headline(), *self.tables().values()])

    def headline(self) -> str:
        name = {"lbfgs": "L-BFGS", "adam": "Adam"}[self.optimizer]
        ending = "converged in" if self.converged else "took"
        first, last = self.loss
        text = f"{name} {ending} {self.steps} step{'s' * (self.steps != 1)}."
        if self.kept_step != self.steps:
            text += f" Step {self.kept_step} had the lowest validation loss, and is kept."
        return f"{text} The training loss went from {first:.4g} to {last:.4g}."

    def tables(self) -> dict[str, str]:
        """In Markdown, by their titles."""
        errors = [["target", "data", "values", "unit", "RMSE before", "RMSE after"]]
        notes = [["target", "quantity", "before", "after", "reference"]]
        for target, part, before, after in self.outcomes:
            row = [target, part, str(len(after.reference)), after.unit]
            errors.append([*row, f"{before.rmse:.4g}", f"{after.rmse:.4g}"])
            label = target if part == "training" else f"{target} ({part})"
            if len(after.reference) == 1:
                values = (before.predicted[0], after.predicted[0], after.reference[0])
                quantity = f"{after.quantity} ({after.unit})"
                notes.append([label, quantity, *(f"{each:.6g}" for each in values)])
            for key, value in after.notes.items():
                if key == "frames":  # the errors' table gives the amount of data
                    continue
                texts = [f"{each:.4g}" for each in (before.notes.get(key, np.nan), value)]
                notes.append([label, key.replace("_", " "), *texts, ""])
        parameters = [["parameter", "type", "unit", "start", "fitted"]]
        for each in self.table:
            texts = [f"{each.start:.6g}", f"{each.value:.6g}"]
            parameters.append([each.parameter, each.type, each.unit, *texts])
        tables = {"Errors": (errors, 2), "Details": (notes, 3), "Parameters": (parameters, 2)}
        return {title: markdown(*table) for title, table in tables.items() if len(table[0]) > 1}


def markdown(rows: list[list[str]], numeric: int) -> str:
    """A table that also reads well as plain text. Its last `numeric` columns align right."""
    rows = [[cell.replace("|", r"\|") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    signs = "<" * (len(widths) - numeric) + ">" * numeric
    lines = [
        "| " + " | ".join(f"{c:{s}{w}}" for c, s, w in zip(row, signs, widths, strict=True)) + " |"
        for row in rows
    ]
    rules = ["-" * (w + 1) + "-:"[s == ">"] for s, w in zip(signs, widths, strict=True)]
    return "\n".join([lines[0], f"|{'|'.join(rules)}|", *lines[1:]])


def _distinct_names(targets: Sequence[Target]) -> list[str]:
    names = [each.name for each in targets]
    return [
        f"{name} #{names[: index + 1].count(name)}" if names.count(name) > 1 else name
        for index, name in enumerate(names)
    ]


def conclude(objective: Objective, state: State, converged: bool) -> Result:
    """Leaves the parameters at the values that are kept."""
    team, settings = objective.team, objective.settings
    history = dict(
        zip(("training", "penalty", "validation"), np.array(state.history).T, strict=True)
    )
    kept, kept_step = state.now.point, state.step
    # The last step may fall within a pass over the data, and not have been validated.
    if settings.keep_best and not objective.validation_loss(kept) <= state.lowest:
        kept, kept_step = state.best, int(np.nanargmin(history["validation"]))
    parts = [
        (name, part, target)
        for name, training, held_out in zip(
            _distinct_names(objective.training), objective.training, objective.held_out, strict=True
        )
        for part, target in (("training", training), ("validation", held_out))
        if target
    ]
    loss = float(state.start_losses.sum()), float(objective.losses(kept, objective.training).sum())
    with team.together():
        try:
            objective.move_to(state.start)
            before = [target.compare() for *_, target in parts]
        finally:
            objective.move_to(kept)
        outcomes = [
            Outcome(name, part, *pair)
            for (name, part, target), earlier in zip(parts, before, strict=True)
            for pair in zip(earlier, target.compare(), strict=True)
        ]
    table = objective.parameters.table()
    return Result(
        settings.optimizer, state.step, converged, kept_step, loss, history, outcomes, table
    )
