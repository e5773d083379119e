"""The TOML file that describes a fit. docs/cli.md defines it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from ... import fit
from ...io import load
from ...io.forcefield.documents import locate_beside
from ..outputs import describe_os_error
from .tables import Key, checked, keys_of, read_toml, suggestion

Table = dict[str, Any]

_TARGETS: dict[str, Callable[..., fit.Target]] = {
    "energies": fit.Energies,
    "forces": fit.Forces,
    "stress": fit.Stress,
    "dipoles": fit.Dipoles,
    "density": fit.Density,
    "heat_of_vaporization": fit.HeatOfVaporization,
}
_NAMES, _NAME = "str | list[str]", Key("str", required=True)
_TOP = {
    "forcefield": Key(_NAMES, required=True),
    "keep_charge": Key("str"),
    "molecules": Key("dict", required=True),
    **dict.fromkeys(["data", "ensembles", "fit"], Key("dict")),
    **dict.fromkeys(["trained", "targets"], Key("list[dict]")),
}
_MOLECULE = {"file": _NAME} | keys_of(
    load, ["forcefield", "include_dirs", "defines", "dtype", "device"]
)
_DATA = {"file": Key(_NAMES, required=True), "molecules": Key(_NAMES)} | keys_of(
    fit.read_data, ["path", "molecules"]
)
_ENSEMBLE = {"molecule": _NAME, "trajectory": Key("str"), "sample": Key("dict")} | keys_of(
    fit.Ensemble, ["molecule", "trajectory", "box"]
)
_SAMPLE = keys_of(fit.Ensemble.resample, ["self"])
_OPTIONS = keys_of(
    fit.fit, ["parameters", "targets", "resume", "overwrite", "progress", "distributed"]
)
# A target's keys that name another table, and that table's section.
_LINKS = {"data": "data", "liquid": "ensembles", "gas": "ensembles"}


class Description:
    """All keys are checked at once, before any slow work."""

    def __init__(self, path: Path) -> None:
        self.path, content = path, read_toml(path)
        with self._blame():
            self.top = checked(content, _TOP)
            if not self.top["molecules"]:
                raise ValueError("there is no [molecules.NAME] table")
        self.molecules = self._named("molecules", _MOLECULE)
        self.data = self._named("data", _DATA)
        self.ensembles = self._named("ensembles", _ENSEMBLE)
        for name, table in self.data.items():
            with self._blame(f"[data.{name}]"):
                for each in _listed(table.get("molecules", [])):
                    _check_name("molecules", each, self.molecules)
        for name, table in self.ensembles.items():
            with self._blame(f"[ensembles.{name}]"):
                _check_name("molecule", table["molecule"], self.molecules)
                if ("trajectory" in table) == ("sample" in table):
                    raise ValueError("expected one of the keys trajectory and sample")
                if "sample" in table and table.keys() & {"skip", "stride"}:
                    raise ValueError("skip and stride go with a trajectory, not with sample")
                checked(table.get("sample", {}), _SAMPLE)
        self.trained = []
        for number, table in enumerate(self.top.get("trained", []), 1):
            with self._blame(f"[[trained]] {number}"):
                self.trained.append(fit.Trained(**checked(table, keys_of(fit.Trained))))
        self.targets = self.top.get("targets", [])
        for number, table in enumerate(self.targets, 1):
            with self._blame(f"[[targets]] {number}"):
                self._check_target(table)
        with self._blame("[fit]"):
            self.options = checked(self.top.get("fit", {}), _OPTIONS)
        output = self.options.pop("output", None)
        self.output = None if output is None else self._beside(output)

    def build(
        self, dtype: torch.dtype, device: torch.device
    ) -> tuple[fit.Parameters, list[fit.Target]]:
        for section, tables in (("trained", self.trained), ("targets", self.targets)):
            if not tables:
                raise ValueError(f"{self.path}: there is no [[{section}]] table")
        parameters, molecules = self._parameters(self.trained, dtype, device)
        with self._blame():
            parameters.table()  # which checks the selections
        made: dict[tuple[str, str], Any] = {}
        targets = []
        for number, table in enumerate(self.targets, 1):
            links = {key: (_LINKS[key], table[key]) for key in _LINKS if key in table}
            for section, name in (each for each in links.values() if each not in made):
                with self._blame(f"[{section}.{name}]"):
                    make = self._dataset if section == "data" else self._ensemble
                    made[section, name] = make(name, molecules)
            arguments = table | {key: made[link] for key, link in links.items()}
            if (kind := _TARGETS[arguments.pop("type")]) is fit.HeatOfVaporization:
                arguments.setdefault("gas", None)
            with self._blame(f"[[targets]] {number}"):
                targets.append(kind(**arguments))
        return parameters, targets

    def trainable(self) -> list[tuple[str, str, str, float]]:
        """The parameter, type, unit and value of each number that the molecules use."""
        parameters, _ = self._parameters([], torch.float64, torch.device("cpu"))
        with self._blame():
            return [
                (row.parameter, row.type, row.unit, row.start) for row in parameters.trainable()
            ]

    def _parameters(
        self, trained: list[fit.Trained], dtype: torch.dtype, device: torch.device
    ) -> tuple[fit.Parameters, dict[str, fit.Molecule]]:
        options = {key: self.top[key] for key in ["keep_charge"] if key in self.top}
        forcefield = self._forcefield()
        with self._blame():
            parameters = fit.Parameters(forcefield, trained, dtype=dtype, device=device, **options)
        molecules = {}
        for name, table in self.molecules.items():
            options = dict(table)
            with self._blame(f"[molecules.{name}]"):
                path = self._beside(options.pop("file"))
                molecules[name] = parameters.add(path, name=name, **options)
        return parameters, molecules

    def _forcefield(self) -> list[Path]:
        return [locate_beside(Path(each), self.path) for each in _listed(self.top["forcefield"])]

    def _dataset(self, name: str, molecules: Mapping[str, fit.Molecule]) -> fit.Dataset:
        options = dict(self.data[name])
        paths = [self._beside(each) for each in _listed(options.pop("file"))]
        names = _listed(options.pop("molecules", list(molecules)))
        data = fit.read_data(paths, [molecules[each] for each in names], **options)
        data.name = name
        return data

    def _ensemble(self, name: str, molecules: Mapping[str, fit.Molecule]) -> fit.Ensemble:
        options = dict(self.ensembles[name])
        sample, trajectory = options.pop("sample", None), options.pop("trajectory", None)
        path = None if trajectory is None else self._beside(trajectory)
        ensemble = fit.Ensemble(molecules[options.pop("molecule")], path, **options)
        if sample is not None:
            ensemble.resample(**sample)
        elif moved := [each.parameter for each in self.trained if each.start is not None]:
            warnings.warn(
                f"{path} is taken as sampled with the start that is given for {moved[0]}, not"
                " with the force field's own value",
                stacklevel=2,
            )
        return ensemble

    def _check_target(self, table: Table) -> None:
        if "type" not in table:
            raise ValueError(f"the key type is missing: expected one of {', '.join(_TARGETS)}")
        _check_name("type", str(table["type"]), _TARGETS)
        keys = {"type": _NAME} | keys_of(_TARGETS[table["type"]])
        keys |= {key: Key("str", required=key != "gas") for key in _LINKS if key in keys}
        for key in checked(table, keys).keys() & _LINKS.keys():
            _check_name(key, table[key], self.top.get(_LINKS[key], {}))

    def _named(self, section: str, keys: Mapping[str, Key]) -> dict[str, Table]:
        tables = self.top.get(section, {})
        for name, table in tables.items():
            if not isinstance(table, dict):
                raise ValueError(
                    f"{self.path}: [{section}] must hold named tables, as in [{section}.NAME], got"
                    f" the key {name}"
                )
            with self._blame(f"[{section}.{name}]"):
                checked(table, keys)
        return tables

    def _beside(self, name: str) -> Path:
        return self.path.parent / Path(name).expanduser()

    @contextmanager
    def _blame(self, table: str = "") -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError) as error:
            cause = describe_os_error(error) if isinstance(error, OSError) else error
            raise ValueError(f"{self.path}: {table}{': ' * bool(table)}{cause}") from error


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names


def _check_name(key: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise ValueError(f"{key} is {name!r}, which is unknown: {suggestion(name, known)}")
