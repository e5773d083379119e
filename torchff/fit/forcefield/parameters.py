"""The trained numbers of a force field, which all its molecules share."""

from __future__ import annotations

import math
import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...io.files import FilePath, one_or_more
from ...io.options import Options
from ...terms import arrays
from .document import Document, Slot
from .kinds import PARAMETERS
from .linked_model import LinkedModel
from .links import Prober, Structure
from .molecule import Molecule
from .selection import Trained, Variable, check_start, idle_variables, listing, select
from .structures import read_structure
from .templates import recharged_templates
from .transform import Transform

_KEPT = ("residue", "molecule")
_Sum = frozenset[tuple[Slot, int]]  # how often each slot counts in a sum that is kept


class Row(NamedTuple):
    parameter: str
    type: str
    start: float
    value: float
    unit: str


class Parameters(nn.Module):
    """The entries of OpenMM `forcefield` files that `trained` selects and added molecules use.

    Its one parameter, `offsets`, is unconstrained, starts at zero and counts natural scales.
    The net charge of each "residue" is kept, or with `keep_charge` only that of each "molecule".
    """

    def __init__(
        self,
        forcefield: FilePath | Sequence[FilePath],
        trained: Trained | Sequence[Trained] = (),
        *,
        keep_charge: str = "residue",
        dtype: torch.dtype = torch.float64,
        device: torch.device | str = "cpu",
    ) -> None:
        super().__init__()
        names = one_or_more(forcefield)
        self.trained = tuple(trained) if isinstance(trained, list | tuple) else (trained,)
        if not names:
            raise ValueError("forcefield must name at least one XML file, got none")
        if not all(isinstance(each, Trained) for each in self.trained):
            raise ValueError(f"trained must hold fit.Trained objects, got {trained!r}")
        if keep_charge not in _KEPT:
            raise ValueError(f"keep_charge must be residue or molecule, got {keep_charge!r}")
        self.keep_charge = keep_charge
        self.dtype, self.device = arrays.choose_dtype(dtype), torch.device(device)
        self.molecules: list[Molecule] = []

        self._document = Document(names)
        self._inputs = list(self._document.paths)
        self._slots = self._document.slots({each.parameter for each in self.trained})
        self._places = {slot: place for place, slot in enumerate(self._slots)}
        self._in_file = _values_in_file(self._slots)
        self._selected = select(self._slots, self.trained, self._document.title)
        self._idle = idle_variables(self._selected)
        free = {s for each in self._selected if each not in self._idle for s in each.slots}
        self._prober = Prober(self._document, self._slots, free)

        self._used: set[Slot] = set()
        self._sums: dict[_Sum, None] = {}
        self._variables: list[Variable] = []
        self._is_in_use = False
        self.offsets = nn.Parameter(torch.zeros(0, dtype=self.dtype, device=self.device))
        self._arrange([])

    def add(
        self, structure: Any, *, name: str | None = None, coords: Any = None, **options: Any
    ) -> Molecule:
        """A PDB or mmCIF file, or an OpenMM topology with any `coords`, and options of `load`."""
        if unknown := options.keys() - Options.__dataclass_fields__.keys():
            raise ValueError(f"{min(unknown)} is not an option of a molecule")
        is_file = isinstance(structure, str | os.PathLike)
        given = read_structure(structure, name, coords, Options(**options))
        molecule = Molecule(given, self._link, self._slot_values, is_file or coords is not None)
        used = self._used | {self._slots[place] for place in molecule._linked.slots}
        present = [each for each in self._selected if not used.isdisjoint(each.slots)]
        variables = [each for each in present if each not in self._idle]
        for each in variables:
            check_start(each, self.trained[each.selection])

        self._used = used
        self._sums |= dict.fromkeys(self._kept_sums(molecule))
        self._inputs += [Path(structure).resolve()] if is_file else []
        self.molecules.append(molecule)
        self._arrange(variables)
        return molecule

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        self._check_selections()
        self._is_in_use = True
        return super().parameters(recurse)

    def penalty(self) -> Tensor:
        """½·Σ ((value − start) / prior)², in which tied values count once."""
        if not self._has_priors:
            return self.offsets[:0].sum()
        distances = (self._transform(self.offsets) - self._start) / self._priors
        return (0.5 * distances.square().sum()).to(self.dtype).to(self.device)

    def table(self) -> list[Row]:
        """A row for each trained value, in the units of the file."""
        self._check_selections()
        values = self._present()
        return [
            Row(slot.kind.parameter, slot.name, each.start, values[slot], slot.kind.unit)
            for each in self._variables
            for slot in each.slots
        ]

    def trainable(self) -> list[Row]:
        """A row for each value that the molecules use, selected or not. `start` is the file's."""
        slots = self._document.slots(PARAMETERS)
        prober, in_file = Prober(self._document, slots, ()), _values_in_file(slots)
        used: set[int] = set()
        for each in self.molecules:
            used |= LinkedModel(prober, each._structure, in_file, self.dtype, self.device).slots
        present = {(slot.element, slot.attribute): x for slot, x in self._present().items()}
        rows = []
        for slot in (slots[place] for place in sorted(used)):
            value = present.get((slot.element, slot.attribute), slot.value)
            rows.append(Row(slot.kind.parameter, slot.name, slot.value, value, slot.kind.unit))
        return rows

    def write_xml(self, path: FilePath) -> None:
        """All the force-field files as one, with the present values."""
        self._check_selections()
        values = self._present()
        self._document.write(Path(path), values, self._inputs)
        if changed := list(recharged_templates(self._document, self._slots, values)):
            warnings.warn(
                f"{path}: the fit has changed the net charge of {listing(changed)}: add molecules"
                " with these residues to keep it",
                stacklevel=2,
            )
        if self._document.has_scripts():
            warnings.warn(
                f"{path}: the force field holds a script, so OpenMM reads this file but"
                " torchff.load does not",
                stacklevel=2,
            )

    def extra_repr(self) -> str:
        return f"{len(self._variables)} values of {self._document.title}"

    def _link(self, structure: Structure) -> LinkedModel:
        return LinkedModel(self._prober, structure, self._in_file, self.dtype, self.device)

    def _slot_values(self) -> Tensor:
        values = self._transform(self.offsets)[self._owners]
        return self._in_file.index_copy(0, self._targets, values)

    def _present(self) -> dict[Slot, float]:
        values = zip(self._variables, self._transform(self.offsets.detach()).tolist(), strict=True)
        return {slot: value for each, value in values for slot in each.slots}

    def _kept_sums(self, molecule: Molecule) -> Iterator[_Sum]:
        """Net charges, and the traces of quadrupoles."""
        counts: dict[Hashable, Counter[Slot]] = defaultdict(Counter)
        atoms = list(molecule.topology.atoms())
        for link in molecule._linked.charges:
            for atom, place, factor in zip(atoms, link.places.tolist(), link.factor, strict=True):
                if factor:
                    slot = self._slots[place]
                    # A patch keeps its own sum, so that it suits other residues too.
                    part = (atom.residue.index, slot.template) * (self.keep_charge == "residue")
                    counts[molecule._part_labels[atom.index], part][slot] += 1
        for slot in (self._slots[place] for place in sorted(molecule._linked.slots)):
            if slot.attribute in ("q11", "q22", "q33"):
                counts[slot.element][slot] = 1
        return (frozenset(each.items()) for each in counts.values())

    def _arrange(self, variables: list[Variable]) -> None:
        """They are in the order of the files, whatever that of the molecules."""
        owners = {slot: place for place, each in enumerate(variables) for slot in each.slots}
        weights = np.zeros((len(self._sums), len(variables)))
        for row, counts in zip(weights, self._sums, strict=True):
            for slot, count in counts:
                if slot in owners:
                    row[owners[slot]] += count
        self._transform = Transform(variables, weights)
        self._owners, self._targets = (
            torch.tensor(list(each), dtype=torch.int64, device="cpu")
            for each in (owners.values(), map(self._places.get, owners))
        )
        self._start = torch.from_numpy(np.array([each.start for each in variables]))
        self._priors = torch.from_numpy(np.array([each.prior for each in variables]))
        self._has_priors = any(each.prior < math.inf for each in variables)
        self._is_checked = False
        if variables != self._variables:
            reached = dict(zip(self._variables, self.offsets.tolist(), strict=True))
            offsets = self.offsets.new_tensor([reached.get(each, 0.0) for each in variables])
            self.offsets, self._variables = nn.Parameter(offsets), variables
            if self._is_in_use:
                warnings.warn(
                    "this molecule brings further parameters: make any optimizer again",
                    stacklevel=3,
                )
                self._is_in_use = False

    def _check_selections(self) -> None:
        """It has to wait until all the molecules are there."""
        if self._is_checked:
            return
        if not self.trained:
            raise ValueError("there is nothing to train: trained must hold a fit.Trained, got none")
        if not self.molecules:
            raise ValueError("there is nothing to train yet: add a molecule first")
        held = {v: why for v, why in self._idle.items() if not self._used.isdisjoint(v.slots)}
        for place in self._transform.pinned():
            kept = "the net charge" if self._variables[place].slots[0].kind.is_charge else "a trace"
            held[self._variables[place]] = f"{kept} leaves it no freedom: train others with it"
        for place, trained in enumerate(self.trained):
            reasons: dict[str, list[str]] = defaultdict(list)
            for each in (each for each in held if each.selection == place):
                reasons[held[each]] += [slot.name for slot in each.slots]
            complaint = ". ".join(
                f"{trained.parameter} stays as it is for {listing(names)}, since {why}"
                for why, names in reasons.items()
            )
            if not any(each.selection == place and each not in held for each in self._variables):
                raise ValueError(complaint or self._unused(trained))
            if complaint:
                warnings.warn(complaint, stacklevel=3)
        self._is_checked = True

    def _unused(self, trained: Trained) -> str:
        own = (slot for slot in self._slots if slot.kind.parameter == trained.parameter)
        return (
            f"{trained.types!r} selects no type of {trained.parameter} that the molecules use and"
            " no later selection takes. They use:"
            f" {listing(slot.name for slot in own if slot in self._used)}"
        )


def _values_in_file(slots: list[Slot]) -> Tensor:
    return torch.from_numpy(np.array([slot.value for slot in slots]))
