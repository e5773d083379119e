"""Appends frames to XTC and DCD files, through OpenMM's writers.

OpenMM encodes each frame apart from the trajectory, so that a failed write cannot damage it.
"""

from __future__ import annotations

import tempfile
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

from ..boxes import with_box
from ..extras import require
from ..frames import Frame
from ..jobs.appending import GrowingFile
from .layout import xtc_layout

FORMATS = ("xtc", "dcd")
_LARGEST_XTC_STEP = 2**31 - 1


class TrajectoryWriter:
    """For a frame every `interval` steps from step 0. The file's suffix gives the format."""

    def __init__(self, file: GrowingFile, topology: Any, timestep: float, interval: int) -> None:
        self.file, self.topology, self.timestep, self.interval = file, topology, timestep, interval

    def write(self, step: int, frame: Frame) -> None:
        topology = with_box(self.topology, frame.box)
        if self.file.path.suffix == ".dcd":
            self._write_dcd(topology, frame)
        else:
            self._write_xtc(topology, frame, step)

    def _write_dcd(self, topology: Any, frame: Frame) -> None:
        buffer = BytesIO(self.file.header)
        writer = require("openmm.app").DCDFile(
            buffer, topology, self.timestep, 0, self.interval, append=bool(self.file.header)
        )
        header_size = len(buffer.getvalue())
        writer.writeModel(frame.coords)
        content = buffer.getvalue()
        self.file.append(content[header_size:], content[:header_size])

    def _write_xtc(self, topology: Any, frame: Frame, step: int) -> None:
        # A step that 32 bits cannot hold becomes the number of the frame. The time stays right.
        stride = 1 if step <= _LARGEST_XTC_STEP else self.interval
        with tempfile.TemporaryDirectory(prefix="torchff-") as folder:
            scratch = Path(folder, "frame.xtc")
            writer = require("openmm.app").XTCFile(
                str(scratch), topology, self.timestep * stride, step // stride
            )
            with suppress(RuntimeError):  # it misses some failures, so the result is checked
                writer.writeModel(frame.coords)
            if not _holds_one_frame(scratch):
                raise OSError(
                    f"{self.file.path}: cannot encode a frame in {scratch.parents[1]}:"
                    " that disk may be full"
                )
            self.file.append(scratch.read_bytes())


def _holds_one_frame(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            return xtc_layout(stream).frames == 1
    except (OSError, ValueError):
        return False
