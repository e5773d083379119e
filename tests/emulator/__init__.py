"""Runs the CUDA kernels' own source on the CPU, under `pytest --device emulated`.

A launch ends with RuntimeError if a kernel touches memory that is not the device's, reads shared
memory that nothing wrote, races on shared memory, or lets a warp diverge at a shuffle or barrier.
Races on global memory and reads of fresh tensors show only in the results: the order of blocks,
warps and lanes varies, and fresh tensors hold NaN.
"""

import contextlib
import ctypes
import functools
import importlib
import os
import sys
from pathlib import Path

from emulator.build import FOLDER, LIBRARY, find_modules


def activate() -> None:
    """Puts the emulated modules in place of the real ones, here and in subprocesses."""
    sys.path.insert(0, str(FOLDER))
    paths = [str(FOLDER), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.environ["PYTHONSAFEPATH"] = "1"  # or `python -c` finds the real ones in the checkout


def verify() -> None:
    """Imports the modules, and raises ImportError unless they are the emulated ones."""
    for name in find_modules():
        path = FOLDER / f"{name}.so"
        if not path.exists():
            raise ImportError(f"{path} is missing: run `python tests/emulator/build.py`")
    for name in find_modules():
        loaded = Path(importlib.import_module(name).__file__)
        if loaded.parent != FOLDER:
            raise ImportError(f"{loaded} was loaded in place of the emulated {name}")
    # Programs of kernels are the CPU's own, and the emulator's tensors only seem to be there.
    for name in ("torchff.model", "torchff.md.adders"):
        importlib.import_module(name).is_ordinary = lambda coords, box: False


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(LIBRARY, mode=os.RTLD_NOLOAD)  # the one that the kernels brought in
    library.emulator_synchronisations.restype = ctypes.c_long
    library.emulator_take_error.restype = ctypes.c_char_p
    return library


def synchronisations() -> int:
    """How often the host has waited for the device."""
    return _library().emulator_synchronisations()


@contextlib.contextmanager
def capturing():
    """The stream says that it is capturing and refuses to synchronise. Kernels still run."""
    _library().emulator_set_capturing(1)
    try:
        yield
    finally:
        _library().emulator_set_capturing(0)


def check() -> None:
    """Raises a fault of host code that no CUDA call has yet had the chance to return."""
    if message := _library().emulator_take_error():
        raise RuntimeError(message.decode())
