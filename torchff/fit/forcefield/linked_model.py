"""A model whose tensors are computed from the numbers of a force-field file."""

from __future__ import annotations

import copy
from collections.abc import Callable
from itertools import product
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ...io.labels import describe_atom
from ...model import Model
from ...terms import Nonbonded, PolarizableMultipoles
from ...terms.cmap import CMAP
from ...terms.solvent import GeneralizedBorn
from .lennard_jones import link_lennard_jones
from .links import Link, Probe, Prober, Rule, Structure

_Result = TypeVar("_Result")


class LinkedModel(nn.Module):
    """`start` holds the files' value of each slot. Only the selected ones may change later."""

    def __init__(
        self,
        prober: Prober,
        structure: Structure,
        start: Tensor,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        super().__init__()
        plain, marked = prober.probes(structure)
        _check_constraints(prober, structure, plain, marked)
        self.system, self.dtype, self.device = plain.built.system, dtype, device
        self.model = self.system.model.requires_grad_(False)

        rules = link_lennard_jones(prober, plain, marked)
        replaced = {f"{name.rpartition('.')[0]}.atom_types" for name in rules}
        skipped = {*rules, *replaced, "constraint_lengths"}
        first, second = (
            {k: v for k, v in each.built.system.model.state_dict().items() if k not in skipped}
            for each in (plain, marked)
        )
        links = prober.links(first, second, dict(self.model.named_parameters()))
        rules |= {name: Rule(link.__call__, self._read(name, link)) for name, link in links.items()}
        self.charges = [link for name, link in links.items() if self._holds_charges(name)]
        self._check_solvent(links, prober.selected, structure.name)
        self.slots = set().union(*(rule.slots for rule in rules.values()))

        for name, rule in rules.items():
            self.model.get_parameter(name).data = rule.compute(start)
        self._mark_attraction(rules, start, prober.selected)
        self.rules = {k: rule.compute for k, rule in rules.items() if rule.slots & prober.selected}
        self.model.to(dtype).to(device)

    def forward(self, function: Callable[[Model], _Result]) -> _Result:
        return function(self.model)

    def call(self, values: Tensor, function: Callable[[Model], _Result]) -> _Result:
        """`function` of the model with these values of the slots."""
        tensors = {f"model.{name}": each for name, each in self._tensors(values).items()}
        return torch.func.functional_call(self, tensors, (function,), tie_weights=False)

    def detached(self, values: Tensor) -> Model:
        model = copy.deepcopy(self.model)
        for name, tensor in self._tensors(values.detach()).items():
            model.get_parameter(name).data = tensor
        return model

    def _tensors(self, values: Tensor) -> dict[str, Tensor]:
        rules = self.rules.items()
        return {name: compute(values).to(self.dtype).to(self.device) for name, compute in rules}

    def _owner(self, name: str) -> Any:
        return self.model.get_submodule(name.rpartition(".")[0])

    def _read(self, name: str, link: Link) -> set[int]:
        if isinstance(term := self._owner(name), CMAP):  # it holds all the maps of the file
            link = Link(*(each[term.maps.unique()] for each in link))
        return link.slots()

    def _holds_charges(self, name: str) -> bool:
        is_electrostatic = isinstance(self._owner(name), Nonbonded | PolarizableMultipoles)
        return is_electrostatic and name.endswith(".charges")

    def _check_solvent(self, links: dict[str, Link], selected: set[int], title: str) -> None:
        def sources(link: Link | None) -> np.ndarray:
            return np.array(-1) if link is None else np.where(link.factor != 0, link.places, -1)

        solvents = [k for k, term in self.model.terms.items() if isinstance(term, GeneralizedBorn)]
        for name, charges in product(solvents, map(sources, self.charges)):
            own = sources(links.get(f"terms.{name}.charges"))
            if (np.isin(charges, list(selected)) & (own != charges)).any():
                raise ValueError(
                    f"{title}: the implicit solvent's entries hold other charges than the trained"
                    " ones, and could not follow them: list both for the same types, or take both"
                    " from the residues"
                )

    def _mark_attraction(self, rules: dict[str, Rule], start: Tensor, selected: set[int]) -> None:
        """The kernel is quicker if it knows which atoms never have Lennard-Jones."""
        raised = start.clone()
        raised[list(selected)] = 1
        for name, rule in rules.items():
            if name.endswith(".epsilon") and isinstance(term := self._owner(name), Nonbonded):
                attracts, types = rule.compute(raised) != 0, term.atom_types
                term.has_lennard_jones = attracts if types is None else attracts.any(1)[types]


def _check_constraints(prober: Prober, structure: Structure, plain: Probe, marked: Probe) -> None:
    """A constraint adds no energy, so a fit could not see what a change of its length does."""
    model, topology = plain.built.system.model, plain.built.system.topology
    lengths = model.constraint_lengths
    if torch.equal(lengths, marked.built.system.model.constraint_lengths):
        return
    moved = prober.with_selected_marked(structure).built.system.model.constraint_lengths
    if len(rows := np.flatnonzero((moved != lengths).numpy())):
        assert topology is not None
        atoms = list(topology.atoms())
        first, second = (describe_atom(atoms[i]) for i in model.constraint_pairs[rows[0]])
        raise ValueError(
            f"{structure.name}: a trained length or angle sets the constraint from {first} to"
            f" {second}, and so cannot be fitted: exclude its type, or add the molecule without"
            " constraints"
        )
