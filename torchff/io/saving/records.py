"""Turns a model into a JSON description and named tensors, and back."""

from __future__ import annotations

from typing import Any, cast

import torch
from torch import Tensor, nn

from ...model import Model
from ...terms import ParameterTypes, Term, arrays
from ...terms.global_parameters import GlobalParameters
from .container import Tensors
from .kinds import KINDS, Kind, kind_name, within
from .values import expect, fields

_DTYPES = {"float32": torch.float32, "float64": torch.float64}


def describe(model: Model) -> tuple[dict[str, Any], Tensors]:
    dtype = arrays.choose_dtype(model.constraint_lengths.dtype)
    writer = _Writer(dtype)
    record = {"dtype": str(dtype).removeprefix("torch."), "model": writer.term(model, "")}
    return record, writer.tensors


def rebuild(record: Any, tensors: Tensors, dtype: torch.dtype | None = None) -> Model:
    """On the CPU. Raises ValueError for anything that `describe` could not have given."""
    fields("the description", record, ("dtype", "model"))
    stored = _DTYPES.get(expect("dtype", record["dtype"], str))
    if stored is None:
        raise ValueError(f"dtype must be float32 or float64, got {record['dtype']!r:.60}")
    reader = _Reader(tensors, stored, dtype or stored)
    with torch.device("cpu"):
        model = reader.term(record["model"])
    if not isinstance(model, Model):
        raise ValueError(f"the outermost term must be a Model, got {type(model).__name__}")
    if unused := sorted(set(tensors) - reader.used):
        raise ValueError(f"no term uses the tensor {unused[0]!r}")
    return model


class _Writer:
    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.tensors: Tensors = {}
        self._keys: dict[Tensor, str] = {}  # by identity, so that tied parameters stay tied

    def term(self, term: nn.Module, prefix: str) -> dict[str, Any]:
        term = cast(Term, term)
        name = kind_name(term)
        kind = KINDS[name]
        options = kind.read(term)
        present = [each for each in kind.arrays if getattr(term, each) is not None]
        record: dict[str, Any] = {
            "kind": name,
            "options": {key: option.to_json(options[key]) for key, option in kind.options.items()},
            "arrays": {key: self._store(prefix + key, getattr(term, key)) for key in present},
        }
        for key in kind.collections:
            if entries := self._collection(getattr(term, key, None), prefix + key):
                record[key] = entries
        if isinstance(term, Model):
            record["terms"] = []
            for key, child in term.terms.items():
                with within(key):
                    described = self.term(child, f"{prefix}terms.{key}.")
                record["terms"].append({"name": key, "term": described})
        else:
            parameters = (each for each in kind.parameters if each in present)
            record["frozen"] = [p for p in parameters if not getattr(term, p).requires_grad]
            record["types"] = [
                {
                    "parameters": [key for key, own in term.types.items() if own is types],
                    "names": list(types.names),
                    "index": self._store(f"{prefix}types.{i}", types.index),
                }
                for i, types in enumerate(dict.fromkeys(term.types.values()))
            ]
        return record

    def _collection(self, parameters: Any, prefix: str) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "array": self._store(f"{prefix}.{i}", parameters[name]),
                "frozen": not parameters[name].requires_grad,
            }
            for i, name in enumerate(() if parameters is None else parameters.names)
        ]

    def _store(self, key: str, tensor: Tensor) -> str:
        if tensor.is_meta:
            raise ValueError(f"{key} is on the meta device, and has no values")
        if tensor.is_floating_point() and tensor.dtype != self.dtype:
            raise ValueError(f"{key} must be {self.dtype}, like the model, got {tensor.dtype}")
        if tensor not in self._keys:
            values = tensor.detach().cpu().contiguous()
            self.tensors[key] = (values if values.is_floating_point() else values.long()).numpy()
            self._keys[tensor] = key
        return self._keys[tensor]


class _Reader:
    def __init__(self, tensors: Tensors, stored: torch.dtype, dtype: torch.dtype) -> None:
        self.tensors, self.stored, self.dtype = tensors, stored, dtype
        self.used: set[str] = set()
        self._parameters: dict[str, nn.Parameter] = {}

    def term(self, record: Any) -> Term:
        name = expect("kind", expect("a term", record, dict).get("kind"), str)
        if name not in KINDS:
            raise ValueError(f"this torchff knows no kind of term {name!r:.60}")
        kind, is_model = KINDS[name], name == "Model"
        own = ("terms",) if is_model else ("frozen", "types")
        fields(
            name, record, ("kind", "options", "arrays", *own, *kind.collections), kind.collections
        )
        options = fields("options", record["options"], kind.options, kind.later)
        options = {key: kind.options[key].from_json(key, each) for key, each in options.items()}
        keys = fields("arrays", record["arrays"], kind.arrays, kind.optional)
        values = {
            array: self._tensor(array, key, torch.int64 if array in kind.indices else self.stored)
            for array, key in keys.items()
        }

        # The constructor checks all but the parameters' values: training can put those anywhere.
        stand_ins = {key: _stand_in(key, values[key]) for key in kind.parameters if key in values}
        children = {"terms": self._children(record["terms"])} if is_model else {}
        named: dict[str, Any] = {
            key: self._collection(key, record.get(key, [])) for key in kind.collections
        }
        if kind.has_globals:
            named["globals"] = GlobalParameters(named["globals"], self.dtype)
        term = kind.build(**values | stand_ins | options | children | named, dtype=self.dtype)
        for array in values:
            built, given = tuple(getattr(term, array).shape), tuple(values[array].shape)
            if built != given and array != "exclusions":  # whose repeats are dropped
                raise ValueError(f"{array} must have shape {built}, got {given}")
        if not is_model:
            # Constructors adjust these two, but either may have been edited since.
            term.periodic = options.get("periodic", term.periodic)
            if "exclusions" in values:
                term.exclusions = values["exclusions"].reshape(-1, 2).clone()
            self._set_parameters(term, kind, record, values)
            self._set_types(term, kind, record["types"])
        return term

    def _children(self, entries: Any) -> dict[str, Term]:
        children: dict[str, Term] = {}
        for entry in expect("terms", entries, list):
            name = expect("name", fields("an entry of terms", entry, ("name", "term"))["name"], str)
            if name in children:
                raise ValueError(f"two terms are named {name!r}")
            with within(name):
                children[name] = self.term(entry["term"])
        return children

    def _collection(self, key: str, entries: Any) -> dict[str, nn.Parameter]:
        found: dict[str, nn.Parameter] = {}
        for entry in expect(key, entries, list):
            fields(f"an entry of {key}", entry, ("name", "array", "frozen"))
            name = expect("name", entry["name"], str)
            if name in found:
                raise ValueError(f"{key} has {name!r:.60} twice")
            values = self._tensor(name, entry["array"], self.stored)
            frozen = expect("frozen", entry["frozen"], bool)
            found[name] = self._parameter(entry["array"], values, frozen)
        return found

    def _parameter(self, key: str, values: Tensor, frozen: bool) -> nn.Parameter:
        """One for each tensor of the file, which keeps ties."""
        return self._parameters.setdefault(key, nn.Parameter(values.to(self.dtype), not frozen))

    def _set_parameters(
        self, term: Term, kind: Kind, record: Any, values: dict[str, Tensor]
    ) -> None:
        frozen = _parameter_names("frozen", record["frozen"], kind)
        for name in kind.parameters:
            if name in values:
                key = record["arrays"][name]
                setattr(term, name, self._parameter(key, values[name], name in frozen))

    def _set_types(self, term: Term, kind: Kind, entries: Any) -> None:
        for entry in expect("types", entries, list):
            fields("an entry of types", entry, ("parameters", "names", "index"))
            names = [expect("names", each, str) for each in expect("names", entry["names"], list)]
            index = self._tensor("index", entry["index"], torch.int64)
            arrays.indices("the index of types", index, *index.shape, limit=len(names))
            types = ParameterTypes(tuple(names), index)
            for name in _parameter_names("types", entry["parameters"], kind):
                if getattr(term, name) is None:
                    raise ValueError(f"types must name parameters that the term has, got {name}")
                shape = term.get_parameter(name).shape
                if index.shape not in (shape, shape[:1]):
                    raise ValueError(
                        f"the types of {name} must have shape {tuple(shape)},"
                        f" got {tuple(index.shape)}"
                    )
                term.types[name] = types

    def _tensor(self, name: str, key: Any, dtype: torch.dtype) -> Tensor:
        if expect(name, key, str) not in self.tensors:
            raise ValueError(f"{name} names the tensor {key!r:.60}, which is missing")
        self.used.add(key)
        tensor = torch.tensor(self.tensors[key])
        if tensor.dtype != dtype:
            raise ValueError(f"{name} must be {dtype}, got {tensor.dtype}")
        return tensor


def _parameter_names(name: str, value: Any, kind: Kind) -> list[str]:
    for each in expect(name, value, list):
        if each not in kind.parameters:
            raise ValueError(f"{name} must name parameters of the term, got {each!r:.60}")
    return value


def _stand_in(name: str, values: Tensor) -> Tensor:
    """Values that any constructor accepts. ε keeps its zeros, by which atoms are grouped."""
    if name != "epsilon":
        return torch.ones_like(values)
    nonzero = values != 0
    if values.dim() > 1 and values.shape[-2] == values.shape[-1]:
        nonzero = nonzero | nonzero.mT
    return nonzero.to(values.dtype)
