"""Imports the optional packages."""

from __future__ import annotations

import importlib
from typing import Any

_EXTRAS = {"mdtraj": "trajectory", "torch_sim": "torchsim"}  # the others have their package's name


def require(module: str) -> Any:
    """The module, or an ImportError that says what to install."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {package}, which could not be imported ({error}):"
            f" install it with pip install 'torchff[{_EXTRAS.get(package, package)}]'"
        ) from error
