"""Streams the frames of Tinker's archives, and of DCD and XTC files through MDTraj's readers."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...units import ANGSTROM
from .. import files
from ..extras import require
from ..files import FilePath
from ..frames import Frame, checked_values
from ..tinker.coordinates import has_tinker_suffix, read_archive
from .layout import dcd_layout, xtc_layout


def read_frames(
    path: FilePath, num_atoms: int, *, sites: Sequence[int] = ()
) -> Generator[Frame, None, None]:
    """Each frame with its own box, in nm. A binary file's layout is checked before the first.

    Such a file may lack the virtual sites that `sites` lists. Their rows are then zero.
    """
    path = Path(path)
    if has_tinker_suffix(path):
        yield from read_archive(path, num_atoms)
        return
    if not is_trajectory(path):
        raise ValueError(f"{path}: expected a name that ends in one of {' '.join(_FORMATS)} .arc")
    reader_name, find_layout, read_frame = _FORMATS[files.suffix(path)]
    open_reader = getattr(require("mdtraj.formats"), reader_name)
    missing = sorted(set(map(int, sites)))
    with files.uncompressed(path) as plain_file:
        with plain_file.open("rb") as stream, files.blame(path):
            if not stream.peek(1):
                raise ValueError("the file is empty")
            atoms, frames = find_layout(stream)
            if atoms not in (num_atoms, num_atoms - len(missing)):
                fewer = f", or {num_atoms - len(missing)} without virtual sites" if missing else ""
                raise ValueError(
                    f"expected frames of the system's {num_atoms} atoms{fewer}, got {atoms}"
                )
            if not frames:
                raise ValueError("the file holds no frames")
            with _silenced():
                reader = open_reader(str(plain_file))
        with closing(reader):
            for index in range(frames):
                with files.blame(f"{path}: cannot read frame {index}"), _silenced():
                    frame = read_frame(reader)
                if atoms != num_atoms:
                    places = np.array(missing) - np.arange(len(missing))
                    frame = frame._replace(coords=np.insert(frame.coords, places, 0.0, axis=0))
                yield frame


def is_trajectory(path: Path) -> bool:
    return files.suffix(path) in _FORMATS


def first_frame(path: Path, num_atoms: int) -> Frame:
    with closing(read_frames(path, num_atoms)) as frames:
        return checked_values(path, *next(frames))


def _dcd_frame(reader: Any) -> Frame:
    coords, lengths, angles = reader.read(n_frames=1)
    box = None
    if lengths is not None and lengths.any():
        cell = np.concatenate([lengths[0], angles[0]]).astype(np.float64)
        vectors = require("mdtraj.utils").lengths_and_angles_to_box_vectors(*cell)
        box = np.array(vectors) * ANGSTROM
    return Frame(coords[0].astype(np.float64) * ANGSTROM, box)


def _xtc_frame(reader: Any) -> Frame:
    coords, _, _, boxes = reader.read(n_frames=1)
    has_box = boxes is not None and boxes.any()
    return Frame(coords[0].astype(np.float64), boxes[0].astype(np.float64) if has_box else None)


_FORMATS = {
    ".dcd": ("DCDTrajectoryFile", dcd_layout, _dcd_frame),
    ".xtc": ("XTCTrajectoryFile", xtc_layout, _xtc_frame),
}


@contextmanager
def _silenced() -> Iterator[None]:
    """The readers print from C, past sys.stdout and into the midst of a caller's results."""
    flush_c_streams = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush
    flush_c_streams(None)
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with open(os.devnull, "wb") as nowhere:
            for descriptor in saved:
                os.dup2(nowhere.fileno(), descriptor)
        yield
    finally:
        flush_c_streams(None)
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)
