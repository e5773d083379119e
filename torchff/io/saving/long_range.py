"""The options that say how a term sums beyond its cutoff."""

from __future__ import annotations

from typing import Any

from ...terms.electrostatics import Ewald
from .values import ELECTROSTATICS, INTEGER, NUMBER, Option, expect, fields, list_of

_WAVES = list_of(INTEGER)


def _to_json(method: Any) -> dict[str, Any]:
    if type(method) is not Ewald:
        return ELECTROSTATICS.to_json(method)
    return {"kind": "Ewald", "alpha": float(method.alpha), "waves": _WAVES.to_json(method.waves)}


def _from_json(name: str, value: Any) -> Any:
    if expect(name, value, dict).get("kind") != "Ewald":
        return ELECTROSTATICS.from_json(name, value)
    fields(name, value, ("kind", "alpha", "waves"))
    return Ewald(
        NUMBER.from_json("alpha", value["alpha"]), _WAVES.from_json("waves", value["waves"])
    )


LONG_RANGE = Option(_to_json, _from_json)
