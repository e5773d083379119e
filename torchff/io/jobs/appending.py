"""A file that grows by whole records, and can be cut back to an earlier point."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

_TAIL = 65536  # bytes that identify a file, since a trajectory is too long to read at each mark


class Mark(NamedTuple):
    """How far a file had come."""

    size: int
    header: str  # in hexadecimal
    tail_sha256: str


EMPTY = Mark(0, "", hashlib.sha256().hexdigest())


class GrowingFile:
    """Records after a header of fixed size, which may change with each record."""

    def __init__(self, path: Path, mark: Mark = EMPTY) -> None:
        """Refuses a file that does not hold what `mark` saw. Only `rewind` drops what is beyond."""
        self.path, self.size, self.header = path, mark.size, bytes.fromhex(mark.header)
        if self.size and not path.is_file():
            raise ValueError(f"{path} is missing")
        if not self.size:
            path.touch()
        self._stream = path.open("r+b", buffering=0)
        found = os.fstat(self._stream.fileno()).st_size
        if found < self.size or self._tail_digest() != mark.tail_sha256:
            self.close()
            if found < self.size:
                raise ValueError(f"{path} has {found:,} of the {self.size:,} bytes that were saved")
            raise ValueError(f"{path} has been changed, or is from another run")

    def append(self, record: bytes, header: bytes = b"") -> None:
        """If the disk is full, the file stays as it was."""
        with self._naming_errors():
            try:
                if self.size:
                    self._write(self.size, record)
                    self._write(0, header)  # last, so that it never promises more than there is
                else:
                    self._write(0, header + record)
            except OSError:
                with suppress(OSError):
                    self.rewind()
                raise
        self.size, self.header = max(self.size, len(header)) + len(record), header

    def rewind(self) -> None:
        """Drops whatever follows the last whole record."""
        with self._naming_errors():
            self._write(0, self.header)
            self._stream.truncate(self.size)

    def mark(self) -> Mark:
        """All before the mark is on the disk when this returns."""
        with self._naming_errors():
            os.fsync(self._stream.fileno())
            return Mark(self.size, self.header.hex(), self._tail_digest())

    def close(self) -> None:
        self._stream.close()

    def _write(self, offset: int, content: bytes) -> None:
        self._stream.seek(offset)
        rest = memoryview(content)
        while rest:  # a disk that is nearly full takes a part, and fails only at the next call
            rest = rest[self._stream.write(rest) :]

    def _tail_digest(self) -> str:
        start = self._stream.seek(max(len(self.header), self.size - _TAIL))
        return hashlib.sha256(self._stream.read(self.size - start)).hexdigest()

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from error
