"""A model's or checkpoint's file: safetensors, with a version, a description and a checksum."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from ..atomic import atomic_writer
from ..extras import require

Tensors = dict[str, np.ndarray]


class Format(NamedTuple):
    """One kind of file. Each kind counts its own versions."""

    key: str  # of the description, in the metadata
    version: int
    noun: str
    writer: str
    hint: str = ""  # for a file that is not safetensors


MODEL = Format(
    "torchff.model",
    1,
    "a saved model",
    "torchff.save_model",
    " (torchff.load reads structures and topologies)",
)
CHECKPOINT = Format(
    "torchff.checkpoint", 1, "a checkpoint", "torchff run or torchff.md.save_checkpoint"
)
FIT = Format("torchff.fit", 1, "a fit's checkpoint", "torchff fit or torchff.fit.fit")

_VERSION_KEY, _CHECKSUM_KEY = "torchff.version", "torchff.sha256"
_LONGEST_HEADER = 100_000_000  # safetensors' own limit
_DTYPES = ("F32", "F64", "I64")


def write(path: Path, record: Any, tensors: Tensors, kind: Format = MODEL) -> None:
    text = json.dumps(record, separators=(",", ":"), allow_nan=False)
    metadata = {
        _VERSION_KEY: str(kind.version),
        kind.key: text,
        _CHECKSUM_KEY: _digest(text, tensors),
    }
    content = require("safetensors.numpy").save(tensors, metadata)
    with atomic_writer(path, binary=True) as stream:
        stream.write(content)


def read(path: Path, kind: Format = MODEL) -> tuple[Any, Tensors]:
    with path.open("rb") as stream:
        try:
            return _read(stream, kind)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None


def _read(stream: IO[bytes], kind: Format) -> tuple[Any, Tensors]:
    size = os.fstat(stream.fileno()).st_size
    # The library's errors do not tell a foreign file from a damaged one, so look first.
    header = _header(stream, size, kind)
    metadata = header.pop("__metadata__", None)
    if not isinstance(metadata, dict) or _VERSION_KEY not in metadata:
        raise ValueError(f"this is a safetensors file, but not one that {kind.writer} wrote")
    for other in (MODEL, CHECKPOINT, FIT):
        if other.key in metadata and kind.key not in metadata:
            raise ValueError(f"expected {kind.noun}, got {other.noun}")
    _check_version(metadata[_VERSION_KEY], kind.version)
    try:
        end = stream.tell() + max((each["data_offsets"][1] for each in header.values()), default=0)
        known = all(each["dtype"] in _DTYPES for each in header.values())
    except (TypeError, LookupError):
        raise _corrupted("its list of tensors is malformed") from None
    if size < end:
        raise ValueError(f"the file is truncated: it has {size:,} of its {end:,} bytes")
    if not known:
        raise _corrupted(f"it has a tensor that is none of {', '.join(_DTYPES)}")

    stream.seek(0)
    refusal = require("safetensors").SafetensorError
    try:
        tensors = require("safetensors.numpy").load(stream.read())  # a map would tie us to the file
    except refusal as error:
        raise _corrupted(str(error)) from None
    text = metadata.get(kind.key, "")
    if _digest(text, tensors) != metadata.get(_CHECKSUM_KEY):
        raise _corrupted("its checksum does not match its content")
    return _parse(text), tensors


def _header(stream: IO[bytes], size: int, kind: Format) -> dict[str, Any]:
    start = stream.read(9)
    length = int.from_bytes(start[:8], "little")
    if size < 9:
        raise ValueError(f"the file is truncated, or not {kind.noun}: it has {size} bytes")
    if start[8:] != b"{" or not 0 < length <= _LONGEST_HEADER:
        raise ValueError(f"this is not a file that {kind.writer} wrote{kind.hint}")
    if size < 8 + length:
        raise ValueError(f"the file is truncated: it ends in its header, after {size:,} bytes")
    return _parse(start[8:] + stream.read(length - 1))


def _check_version(version: object, newest: int) -> None:
    if not (isinstance(version, str) and version.isdecimal() and int(version) >= 1):
        raise _corrupted(f"its format version is {version!r}")
    if int(version) > newest:
        raise ValueError(
            f"the file has format version {version}, and this torchff reads up to version"
            f" {newest}: upgrade torchff"
        )


def _parse(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise _corrupted("its header is not valid JSON") from None


def _corrupted(reason: str) -> ValueError:
    return ValueError(f"the file is corrupted: {reason}")


def _digest(text: str, tensors: Tensors) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(tensors):
        values = tensors[name]
        shape = ",".join(map(str, values.shape))
        digest.update(f"\n{name} {values.dtype.name} {shape}\n".encode())
        digest.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).tobytes())
    return digest.hexdigest()
