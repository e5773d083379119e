"""The kind that holds the others."""

from ....model import Model
from .base import Kind

KINDS = {
    "Model": Kind(
        Model,
        Model,
        lambda _: {},
        {},
        indices=("constraint_pairs",),
        constants=("masses", "constraint_lengths"),
        optional=("masses",),
    ),
}
