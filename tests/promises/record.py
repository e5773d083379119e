"""Adds what is new in the public interface to the records beside this file.

    python tests/promises/record.py

It refuses a change that would break a caller. docs/releasing.md has the rules.
"""

import ast
import json
import sys
from pathlib import Path

import torch

HERE = Path(__file__).parent
if __name__ == "__main__":
    sys.path.insert(0, str(HERE.parent))

from promises import surface  # noqa: E402


def schema_serves(old, new):
    old, new = (torch._C.parse_schema(f"torchff::any{each}") for each in (old, new))
    return new.is_backward_compatible_with(old)


def signature_serves(old, new):
    if not (old and new):
        return old == new
    (places, names, defaults, stars), now = _parameters(old), _parameters(new)
    new_places, new_names, new_defaults, new_stars = now
    return (
        new_places[: len(places)] == places
        and ("*" not in stars or new_places == places)
        and names <= new_names
        and stars <= new_stars
        and defaults.items() <= new_defaults.items()
        and new_names - names <= new_defaults.keys()
    )


def _parameters(text):
    given = ast.parse(f"def any{text}: pass").body[0].args
    places = [each.arg for each in (*given.posonlyargs, *given.args)]
    keywords = [each.arg for each in given.kwonlyargs]
    values = [*zip(places[::-1], given.defaults[::-1], strict=False)]
    values += zip(keywords, given.kw_defaults, strict=True)
    defaults = {name: ast.unparse(value) for name, value in values if value}
    stars = {mark for mark, each in (("*", given.vararg), ("**", given.kwarg)) if each}
    return places, {*places, *keywords}, defaults, stars


def flag_serves(old, new):
    old, new = json.loads(old), json.loads(new)
    return (
        all(old.get(key) == new.get(key) for key in ("nargs", "default"))
        and new.get("required", False) <= old.get("required", False)
        and ("choices" not in new or ("choices" in old and {*old["choices"]} <= {*new["choices"]}))
    )


# For each record: what there is now, and whether an entry still serves those who used an older.
RECORDS = {
    "operators": (surface.operators, schema_serves),
    "python": (surface.python, signature_serves),
    "flags": (surface.flags, flag_serves),
}


def read(record):
    lines = (HERE / f"{record}.txt").read_text("utf-8").splitlines()
    return {name: text for name, _, text in (line.partition(": ") for line in lines)}


def breaks(record, old, new):
    found = [f"{name} is gone" for name in old if name not in new]
    for name, text in new.items():
        if name in old and text != old[name] and not RECORDS[record][1](old[name], text):
            found.append(f"{name} was {old[name]}, and is {text}")
        elif name not in old and record == "flags" and json.loads(text).get("required"):
            command = name.rpartition(" ")[0]
            if any(each.startswith(f"{command} ") for each in old):
                found.append(f"{name} is new, and required")
    return found


def main():
    entries = {record: (read(record), now()) for record, (now, _) in RECORDS.items()}
    if found := [line for record, both in entries.items() for line in breaks(record, *both)]:
        sys.exit("\n".join(["These changes would break callers:", *found]))
    for record, (old, new) in entries.items():
        added = surface.python(documented_only=True) if record == "python" else new
        lines = [f"{name}: {new[name]}".removesuffix(": ") for name in sorted({*old, *added})]
        (HERE / f"{record}.txt").write_text("\n".join([*lines, ""]), "utf-8")


if __name__ == "__main__":
    main()
