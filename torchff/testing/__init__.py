"""The checks that torchff's own operators pass, for use on yours."""

from ._battery import check_operator

__all__ = ["check_operator"]
