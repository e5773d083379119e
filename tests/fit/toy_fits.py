"""Fits whose answers are known in closed form, for the trainer's tests."""

from types import SimpleNamespace

import numpy as np
import torch

from torchff.fit.targets.base import Comparison, Target


class Weights(torch.nn.Module):
    """Has what the trainer uses of `Parameters`."""

    _inputs = ()

    def __init__(self, start=(0.0, 0.0, 0.0), ridge=0.01):
        super().__init__()
        self.start, self.ridge = start, ridge
        self.values = torch.nn.Parameter(torch.tensor(start, dtype=torch.float64))

    def penalty(self):
        return self.ridge * self.values.square().sum()

    def table(self):
        return [
            SimpleNamespace(parameter="w", type=f"T{index}", start=start, value=value, unit="")
            for index, (start, value) in enumerate(zip(self.start, self.tolist(), strict=True))
        ]

    def tolist(self):
        return self.values.tolist()

    def write_xml(self, path):
        path.write_text(repr(self.tolist()))


class Line(Target):
    """Linear least squares. `hook(self, pieces, loss)` may replace each loss."""

    name = "line"

    def __init__(self, weights, count=23, seed=0, hook=None, rows=None):
        rng = np.random.default_rng(seed)
        inputs = rng.normal(size=(count, 3)) * [1, 3, 0.3]
        made = np.column_stack([inputs, inputs @ [1, -2, 3] + rng.normal(0, 0.3, count)])
        self.weights, self.hook, self.rows = weights, hook, made if rows is None else rows

    def __len__(self):
        return len(self.rows)

    def loss(self, pieces):
        rows = torch.tensor(self.rows[list(pieces)])
        loss = (rows[:, :3] @ self.weights.values - rows[:, 3]).square().sum() / len(self)
        return self.hook(self, pieces, loss) if self.hook else loss

    def split(self, share, seed):
        held = round(share * len(self))
        parts = [self.rows[held:], self.rows[:held]]
        return [Line(self.weights, hook=self.hook, rows=x) if len(x) else None for x in parts]

    def compare(self):
        predicted = self.rows[:, :3] @ self.weights.tolist()
        return [Comparison("height", "m", predicted, self.rows[:, 3], {"sample_size": len(self)})]

    def fingerprint(self):
        return repr(self.rows.sum())


def after(calls, action):
    """A hook that acts once, at that call."""
    counter = iter(range(10**9))

    def hook(target, pieces, loss):
        if next(counter) == calls:
            action()
        return loss

    return hook
