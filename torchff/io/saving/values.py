"""Checks the JSON values in a model's description, and converts options to and from them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

from ...terms import PME, Ewald, ReactionField

T = TypeVar("T")


def expect(name: str, value: Any, kind: type[T]) -> T:
    if type(value) is not kind:
        raise ValueError(f"{name} must be of type {kind.__name__}, got {value!r:.60}")
    return value


def fields(name: str, value: Any, keys: Collection[str], optional: Collection[str] = ()) -> Any:
    """An unknown key is refused, since it might change the energy."""
    if unknown := [key for key in expect(name, value, dict) if key not in keys]:
        raise ValueError(f"{name} has {unknown[0]!r}, which this torchff does not know")
    if missing := [key for key in keys if key not in value and key not in optional]:
        raise ValueError(f"{name} lacks {missing[0]!r}")
    return value


class Option(NamedTuple):
    to_json: Callable[[Any], Any]
    from_json: Callable[[str, Any], Any]


def optional(option: Option) -> Option:
    return Option(
        lambda value: None if value is None else option.to_json(value),
        lambda name, value: None if value is None else option.from_json(name, value),
    )


def list_of(option: Option) -> Option:
    return Option(
        lambda values: [option.to_json(each) for each in values],
        lambda name, values: [option.from_json(name, each) for each in expect(name, values, list)],
    )


def row_of(*options: Option) -> Option:
    """A tuple with one value for each of `options`."""

    def from_json(name: str, values: Any) -> tuple:
        if len(expect(name, values, list)) != len(options):
            raise ValueError(f"{name} must have rows of {len(options)} values, got {values!r:.60}")
        return tuple(o.from_json(name, each) for o, each in zip(options, values, strict=True))

    return Option(
        lambda values: [o.to_json(each) for o, each in zip(options, values, strict=True)], from_json
    )


def _number(name: str, value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) <= sys.float_info.max:
        raise ValueError(f"{name} must be a finite number, got {value!r:.60}")
    return float(value)


NUMBER = Option(float, _number)
FLAG = Option(bool, lambda name, value: expect(name, value, bool))
INTEGER = Option(int, lambda name, value: expect(name, value, int))
TEXT = Option(str, lambda name, value: expect(name, value, str))


def _electrostatics_to_json(method: Any) -> dict[str, Any]:
    if type(method) is ReactionField:
        conductor = method.dielectric == float("inf")  # which JSON cannot hold
        dielectric = None if conductor else float(method.dielectric)
        return {"kind": "ReactionField", "dielectric": dielectric}
    if type(method) is Ewald:
        waves = list_of(INTEGER).to_json(method.waves)
        return {"kind": "Ewald", "alpha": float(method.alpha), "waves": waves}
    if type(method) is PME:
        return {
            "kind": "PME",
            "alpha": float(method.alpha),
            "mesh": list(method.mesh),
            "order": int(method.order),
            "spacing": optional(NUMBER).to_json(method.spacing),
        }
    raise ValueError(f"electrostatics is a {type(method).__name__}, which is not built in")


def _electrostatics_from_json(name: str, value: Any) -> ReactionField | Ewald | PME:
    kind = expect(name, value, dict).get("kind")
    if kind == "ReactionField":
        dielectric = fields(name, value, ("kind", "dielectric"))["dielectric"]
        return ReactionField(
            float("inf") if dielectric is None else _number("dielectric", dielectric)
        )
    if kind == "Ewald":
        fields(name, value, ("kind", "alpha", "waves"))
        alpha = _number("alpha", value["alpha"])
        return Ewald(alpha, list_of(INTEGER).from_json("waves", value["waves"]))
    if kind != "PME":
        raise ValueError(f"{name} is of the kind {kind!r:.60}, which this torchff does not know")
    fields(name, value, ("kind", "alpha", "mesh", "order", "spacing"))
    mesh: Any = tuple(expect("mesh", size, int) for size in expect("mesh", value["mesh"], list))
    method = PME(_number("alpha", value["alpha"]), mesh, expect("order", value["order"], int))
    spacing = optional(NUMBER).from_json("spacing", value["spacing"])
    if spacing is not None and spacing <= 0:
        raise ValueError(f"spacing must be positive, got {spacing}")
    object.__setattr__(method, "spacing", spacing)  # no constructor takes both it and the mesh
    return method


ELECTROSTATICS = Option(_electrostatics_to_json, _electrostatics_from_json)
