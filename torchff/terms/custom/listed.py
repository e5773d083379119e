"""Custom terms over a fixed table of atoms."""

from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor

from ...expressions.evaluate import check_names
from ...expressions.tree import Name, Node, substitute
from .. import arrays
from ..arrays import Array
from ..indexing import IndexingTerm
from ..systems import Interactions, Systems, owners_of, sum_by_system
from .base import CustomTerm, Functions, Globals, Parameters, Values
from .contents import check_distinct
from .geometry import (
    MEASURES,
    POINT_MEASURES,
    GeometricFormula,
    compound_vocabulary,
    coordinates,
    measure,
    position,
    with_geometry,
)


class CustomListed(CustomTerm, IndexingTerm):
    """The sum of `expression` over the rows of `atoms`.

    Args:
        expression: In OpenMM's language.
        atoms: A row of atom indices for each interaction.
        per_item: By name, a value for each row, or one number for all.
        globals: By name, a number, or a scalar nn.Parameter that other terms may share.
        functions: By name, a `TabulatedFunction`.
        periodic: Whether distances and angles are those of the nearest images. None means
            that they are if a call has a box.
    """

    atoms: Tensor
    _width: ClassVar[int | None] = None

    def __init__(
        self,
        expression: str,
        atoms: Array,
        per_item: Parameters = None,
        *,
        globals: Globals = None,
        functions: Functions = None,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(periodic)
        self.register_buffer("atoms", self._rows(atoms))
        self._hold(expression, len(self.atoms), per_item, globals, functions, dtype)
        variables, labels, measures = self._vocabulary()
        known = [*variables, *self.per_item.names, *self.globals.names]
        check_distinct(known)
        arities = {name: (MEASURES | _COORDINATE_MEASURES)[name] for name in measures}
        root = with_geometry(self._parse(expression, arities), labels, measures)
        inputs = [*map(position, range(self.atoms.shape[1])), *self.per_item.names]
        check_names(root, known + inputs[: self.atoms.shape[1]])
        self.formula = self._formula(GeometricFormula, substitute(root, variables), inputs)
        self._conserves_momentum = not self.formula.reads_positions()
        self._note_last_atom()
        arrays.gather_on_device(self)

    def _rows(self, atoms: Array) -> Tensor:
        if self._width is None and arrays.axes("atoms", atoms) == 2:
            given = torch.as_tensor(atoms).shape  # an empty table still has its width
            if given[1] == 0:
                raise ValueError("atoms must have at least one column, got none")
            return arrays.indices("atoms", atoms, *given)
        rows = arrays.indices("atoms", atoms, None, self._width)
        if rows.shape[1] == 0:
            raise ValueError("atoms must have shape (0, atoms in a row) if it is empty")
        return rows

    def _vocabulary(self) -> tuple[Mapping[str, Node], Mapping[str, int], Mapping[str, str]]:
        """The variables of a row, and the labels and measures that `with_geometry` takes."""
        raise NotImplementedError

    def _one_measure(self, variable: str, kind: str) -> tuple[dict[str, Node], dict, dict]:
        return {variable: measure(kind, [Name(position(k)) for k in range(MEASURES[kind])])}, {}, {}

    def links(self) -> Tensor:
        return torch.stack([self.atoms[:, :-1], self.atoms[:, 1:]], -1).reshape(-1, 2)

    def _parts(
        self, coords: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[list[Tensor]]:
        self._check_last_atom(coords)
        return [[self.atoms]]

    def _points(self, coords: Tensor, part: list[Tensor]) -> Tensor:
        """What the rows' indices count."""
        return coords

    def _first_atoms(self, part: list[Tensor]) -> Tensor:
        return part[0][:, 0]

    def _energy(
        self,
        coords: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
        values: Values,
        part: list[Tensor],
    ) -> Tensor:
        owners = owners_of(self._first_atoms(part), offsets)
        energies = self._row_energies(coords, box, owners, values, part)
        return sum_by_system(energies, owners, 0 if offsets is None else offsets.shape[0] - 1)

    def _row_energies(
        self,
        coords: Tensor,
        box: Tensor | None,
        owners: Tensor | None,
        values: Values,
        part: list[Tensor],
    ) -> Tensor:
        points = self._points(coords, part)
        inputs = [points.index_select(-2, column) for column in part[0].unbind(1)]
        context: list[Tensor] | None = None
        if box is not None:
            context = [box if box.dim() == 2 else box[:, None] if owners is None else box[owners]]
        energies = self.formula(inputs + values.per_item + values.shared, values.tables, context)
        return energies.expand(inputs[0].shape[:-1])

    def _interactions(self, systems: Systems) -> Interactions:
        return systems.listed(self.atoms, self._listed_energies(systems))

    def _listed_energies(self, systems: Systems) -> Tensor:
        coords, box, offsets = systems
        (part,) = self._parts(coords, box, offsets)
        owners = owners_of(self._first_atoms(part), offsets)
        return self._row_energies(coords, self.own_box(box), owners, self._values(), part)

    def extra_repr(self) -> str:
        return f"{self.expression!r}, {len(self.atoms)} rows"


_COORDINATE_MEASURES = POINT_MEASURES | {"periodicdistance": 6}


class CustomBond(CustomListed):
    """An expression of the distance `r`, for each row of `atoms` (M, 2)."""

    _width = 2

    def _vocabulary(self) -> tuple[dict, dict, dict]:
        return self._one_measure("r", "distance")


class CustomAngle(CustomListed):
    """An expression of the angle `theta` at the middle atom, for each row of `atoms` (M, 3)."""

    _width = 3

    def _vocabulary(self) -> tuple[dict, dict, dict]:
        return self._one_measure("theta", "angle")


class CustomTorsion(CustomListed):
    """An expression of the dihedral `theta`, from −π to π, for each row of `atoms` (M, 4)."""

    _width = 4

    def _vocabulary(self) -> tuple[dict, dict, dict]:
        return self._one_measure("theta", "dihedral")


class CustomExternal(CustomListed):
    """An expression of `x`, `y` and `z`, for each of `atoms` (M,), which the term holds as (M, 1).

    Only `periodicdistance(x1, y1, z1, x2, y2, z2)` uses the box.
    """

    def _rows(self, atoms: Array) -> Tensor:
        shape = (None, 1) if arrays.axes("atoms", atoms) == 2 else (None,)
        return arrays.indices("atoms", atoms, *shape).reshape(-1, 1)

    def _vocabulary(self) -> tuple[dict, dict, dict]:
        return coordinates(0, ""), {}, {"periodicdistance": "distance"}


class CustomCompoundBond(CustomListed):
    """An expression of the atoms `p1`, `p2`, … of each row of `atoms` (M, any).

    It may use `x1`, `y1`, `z1`, …, `distance`, `angle` and `dihedral` of atoms, and
    `pointdistance`, `pointangle` and `pointdihedral` of coordinates.
    """

    _label = "p"

    def _vocabulary(self) -> tuple[dict, dict, dict]:
        return compound_vocabulary(self.atoms.shape[1], self._label)
