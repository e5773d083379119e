"""The connected parts of a graph."""

from __future__ import annotations

import numpy as np


def connected_labels(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of `count` atoms, the lowest one that a chain of pairs joins it to."""
    labels = np.arange(count)
    while ((ends := labels[pairs])[:, 0] != ends[:, 1]).any():
        np.minimum.at(labels, ends.max(1), ends.min(1))
        while ((jumped := labels[labels]) != labels).any():
            labels = jumped
    return labels
