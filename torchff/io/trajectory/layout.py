"""Counts the atoms and frames of a trajectory from its record lengths.

MDTraj's readers take a file that stops in mid-frame for a shorter one, so that is caught here.
"""

from __future__ import annotations

import os
import struct
from typing import BinaryIO, NamedTuple

_DCD_HEADER_SIZE = 84
_XTC_MAGIC = 1995
_XTC_MOST_UNCOMPRESSED_ATOMS = 9


class Layout(NamedTuple):
    atoms: int
    frames: int


def dcd_layout(stream: BinaryIO) -> Layout:
    size, start = os.fstat(stream.fileno()).st_size, stream.read(8)
    orders = [
        order for order in "<>" if start == struct.pack(f"{order}i4s", _DCD_HEADER_SIZE, b"CORD")
    ]
    if not orders:
        raise ValueError("expected a DCD file, which starts with CORD")
    order = orders[0]
    fields = _unpack(stream, f"{order}20i")
    promised, has_fixed_atoms, is_charmm = fields[0], fields[8] > 0, fields[19] != 0
    has_cell, has_fourth_axis = (is_charmm and fields[index] != 0 for index in (10, 11))

    stream.seek(0)
    records = atoms = 0
    while stream.tell() < size:
        (length,) = _unpack(stream, f"{order}I")
        end = stream.tell() + length
        if records == 2:  # after the header and the title
            (atoms,) = _unpack(stream, f"{order}i")
        stream.seek(end)
        if _unpack(stream, f"{order}I") != (length,):
            raise ValueError(f"the file is damaged near byte {end}")
        records += 1
    frames, spare = divmod(records - 3 - has_fixed_atoms, 3 + has_cell + has_fourth_axis)
    if spare or frames < promised:
        raise ValueError(
            f"the file is truncated: it holds {max(frames, 0)} whole frames of"
            f" {max(promised, frames + 1)}"
        )
    return Layout(atoms, frames)


def xtc_layout(stream: BinaryIO) -> Layout:
    size = os.fstat(stream.fileno()).st_size
    atoms = frames = 0
    while stream.tell() < size:
        (magic,) = _unpack(stream, ">i")
        if magic != _XTC_MAGIC and frames == 0:
            raise ValueError(f"expected an XTC file, which starts with the number {_XTC_MAGIC}")
        count, repeated = _unpack(stream, ">I44xI")  # around the step, the time and the box
        if magic != _XTC_MAGIC or count != repeated or (frames and count != atoms):
            raise ValueError(f"the file is damaged at frame {frames}")
        if count <= _XTC_MOST_UNCOMPRESSED_ATOMS:
            length = 12 * count
        else:
            (length,) = _unpack(stream, ">32xI")  # after the precision and the ranges
        if stream.seek(length + -length % 4, os.SEEK_CUR) > size:
            raise ValueError(f"the file is truncated in frame {frames}")
        atoms, frames = count, frames + 1
    return Layout(atoms, frames)


def _unpack(stream: BinaryIO, layout: str) -> tuple[int, ...]:
    content = stream.read(struct.calcsize(layout))
    if len(content) < struct.calcsize(layout):
        raise ValueError("the file is truncated")
    return struct.unpack(layout, content)
