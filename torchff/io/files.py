"""Opens input files. Compression, encodings, line ends and suffixes are handled here alone."""

from __future__ import annotations

import codecs
import gzip
import os
import shutil
import tempfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase, TextIOWrapper
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

FilePath = str | os.PathLike[str]
_XML_CHUNK = 4096
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def one_or_more(given: FilePath | Sequence[FilePath]) -> list[FilePath]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def suffix(path: Path) -> str:
    """The suffix that tells the format: ".pdb" for "1ABC.PDB.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path) -> bytes:
    with _open(path) as stream:
        return stream.read()


def read_text(path: Path) -> str:
    return decode(path, read_bytes(path))


def stream_lines(path: Path) -> Generator[str, None, None]:
    """For a file that may be too large for memory, and of which only the ASCII counts."""
    with _open(path) as stream:
        is_wide = stream.peek(2).startswith(_UTF16_MARKS)  # type: ignore[attr-defined]
        encoding = "utf-16" if is_wide else "utf-8-sig"
        with TextIOWrapper(stream, encoding, errors="replace") as text:  # type: ignore[type-var]
            for line in text:
                if "\0" in line:
                    raise ValueError(f"{path}: expected a text file, got binary data")
                yield line


def read_xml(path: Path) -> ElementTree.Element:
    with _parsing_xml(path):
        return ElementTree.fromstring(read_text(path).lstrip())


def read_xml_root(path: Path) -> str:
    """The first tag, without the time that parsing the rest would take."""
    text = read_text(path).lstrip()
    parser: Any = ElementTree.XMLPullParser(["start"])
    with _parsing_xml(path):
        for start in range(0, len(text), _XML_CHUNK):
            parser.feed(text[start : start + _XML_CHUNK])
            for _, element in parser.read_events():
                return element.tag
    return read_xml(path).tag


@contextmanager
def _parsing_xml(path: Path) -> Iterator[None]:
    try:
        yield
    except ElementTree.ParseError as error:
        raise ValueError(f"{path}: the XML is truncated or malformed: {error}") from error


def decode(path: Path, content: bytes) -> str:
    """Text with no byte-order mark, and with "\\n" at the end of each line."""
    if content.startswith(_UTF16_MARKS):
        text = content.decode("utf-16", errors="replace")
    else:
        content = content.removeprefix(codecs.BOM_UTF8)
        try:
            text = content.decode("utf-8")
        except UnicodeDecodeError:  # such as an Å in a remark; one byte a letter keeps the columns
            text = content.decode("latin-1")
    if "\0" in text:
        raise ValueError(f"{path}: expected a text file, got binary data")
    if not text.strip():
        raise ValueError(f"{path}: the file is empty")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\n") + "\n"


@contextmanager
def on_disk(content: str | bytes) -> Iterator[str]:
    """A temporary file, for a reader that takes only a name and opens it in any encoding."""
    if isinstance(content, str):
        content = content.encode("ascii", errors="replace")
    with tempfile.TemporaryDirectory(prefix="torchff-") as folder:
        path = Path(folder, "input")
        path.write_bytes(content)
        yield str(path)


@contextmanager
def uncompressed(path: Path) -> Iterator[Path]:
    """The file itself or a temporary copy, for a file that may be too large for memory."""
    with tempfile.TemporaryDirectory(prefix="torchff-") as folder:
        with _open(path) as stream:
            if isinstance(stream, gzip.GzipFile):
                path = Path(folder, "input")
                with path.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
        yield path


@contextmanager
def blame(culprit: object) -> Iterator[None]:
    """Turns whatever a reader raises into a ValueError that starts with `culprit`."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{culprit}: {cause or type(error).__name__}") from error


@contextmanager
def _open(path: Path) -> Iterator[BufferedIOBase]:
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file")
    if not path.is_file():
        raise ValueError(f"{path}: expected a file, got a folder or a device")
    with path.open("rb") as stream:
        # By content: browsers unpack a download and keep its name.
        if not stream.peek(2).startswith(b"\x1f\x8b"):
            yield stream
            return
        try:
            with gzip.GzipFile(fileobj=stream) as unpacked:
                yield unpacked
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path}: the gzip data is truncated or damaged ({error})") from error
