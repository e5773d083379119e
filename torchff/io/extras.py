"""Imports the optional packages."""

from __future__ import annotations

import importlib
from typing import Any

# The others have their package's name.
_EXTRAS = {
    "mdtraj": "trajectory",
    "torch_sim": "torchsim",
    **dict.fromkeys(["filelock", "matplotlib", "tqdm"], "run"),
}


def require(module: str, extra: str | None = None) -> Any:
    """The module, or an ImportError that says what to install."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {package}, which could not be imported ({error}):"
            f" install it with pip install 'torchff[{extra or _EXTRAS.get(package, package)}]'"
        ) from error
