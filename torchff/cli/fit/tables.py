"""Reads TOML, and checks each table against the function that it gives arguments to."""

from __future__ import annotations

import difflib
import inspect
import re
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...io import files
from ...io.extras import require


class Key(NamedTuple):
    annotation: str  # as in Python
    required: bool = False


# What each word of an annotation lets in, and how a message names it. Exact types: True is no int.
_KINDS = {
    "bool": ((bool,), "true or false"),
    "int": ((int,), "an integer"),
    "float": ((int, float), "a number"),
    **dict.fromkeys(["str", "FilePath"], ((str,), "a string")),
    **dict.fromkeys(["Sequence", "tuple", "list", "Array"], ((list,), "a list")),
    **dict.fromkeys(["dict", "Mapping"], ((dict,), "a table")),
}


def read_toml(path: Path) -> dict[str, Any]:
    toml = require("tomllib" if sys.version_info >= (3, 11) else "tomli", "fit")
    try:
        return toml.loads(files.read_text(path))
    except toml.TOMLDecodeError as error:
        raise ValueError(f"{path}: not valid TOML: {error}") from None


def keys_of(function: Callable[..., Any], without: Collection[str] = ()) -> dict[str, Key]:
    """Its named arguments, so that a file and Python cannot drift apart."""
    return {
        name: Key(str(each.annotation), each.default is each.empty)
        for name, each in inspect.signature(function).parameters.items()
        if name not in without and each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }


def checked(table: Mapping[str, Any], keys: Mapping[str, Key]) -> dict[str, Any]:
    """A copy of the table, whose keys are all known, and whose values have the right types."""
    for name, value in table.items():
        if name not in keys:
            raise ValueError(f"unknown key {name!r}: {suggestion(name, keys)}")
        if not _fits(value, keys[name].annotation):
            raise ValueError(f"{name} must be {_wanted(keys[name].annotation)}, got {value!r}")
    for name, key in keys.items():
        if key.required and name not in table:
            raise ValueError(f"the key {name} is missing")
    return dict(table)


def suggestion(name: str, known: Collection[str]) -> str:
    if close := difflib.get_close_matches(name.lower(), known, 1, 0.75):
        return f"did you mean {close[0]}?"
    return f"expected one of {', '.join(known)}" if known else "none is defined"


def _alternatives(annotation: str) -> list[tuple[str, str]]:
    """Those that TOML can hold, each with what stands in its brackets."""
    found = re.findall(r"(\w+)(?:\[((?:[^][]|\[[^][]*\])*)\])?", annotation)
    return [(word, inside) for word, inside in found if word in _KINDS]


def _fits(value: Any, annotation: str) -> bool:
    alternatives = _alternatives(annotation)
    return not alternatives or any(
        type(value) in _KINDS[word][0]
        and (not isinstance(value, list) or all(_fits(each, inside) for each in value))
        for word, inside in alternatives
    )


def _wanted(annotation: str) -> str:
    texts = [
        _KINDS[word][1] + (f" (each {each})" if (each := _wanted(inside)) else "")
        for word, inside in _alternatives(annotation)
    ]
    return " or ".join(dict.fromkeys(texts))
