"""A custom term between all donors and all acceptors of hydrogen bonds."""

import math

import torch
from torch import Tensor

from .. import arrays
from ..arrays import Array
from ..global_parameters import NamedParameters
from ..images import nearest_image
from ..indexing import IndexingTerm
from ..systems import Interactions, Systems, owners_of, sum_by_system
from .base import CustomTerm, Functions, Globals, Parameters, Values
from .contents import kept_or_copied
from .geometry import MEASURES, GeometricFormula, position, with_geometry
from .pairs import in_chunks, refuse_vmap

_LABELS = ("d1", "d2", "d3", "a1", "a2", "a3")


class CustomHbond(CustomTerm, IndexingTerm):
    """An expression of `distance`, `angle` and `dihedral` among `d1`, `d2`, `d3`, `a1`, `a2`, `a3`.

    Every donor is tried with every acceptor, with no neighbor list.

    Args:
        expression: In OpenMM's language.
        donors: (D, 3) atoms. The second and third may be −1, if the expression does not use them.
        acceptors: (A, 3), likewise.
        per_item: By name, a value for each donor.
        per_acceptor: By name, a value for each acceptor.
        cutoff: For the distance from `d1` to `a1`.
        excluded_pairs: Rows of a donor's and an acceptor's number, which do not interact.
    """

    donors: Tensor
    acceptors: Tensor
    excluded_pairs: Tensor

    def __init__(
        self,
        expression: str,
        donors: Array,
        acceptors: Array,
        per_item: Parameters = None,
        per_acceptor: Parameters = None,
        *,
        globals: Globals = None,
        functions: Functions = None,
        cutoff: float | None = None,
        excluded_pairs: Array = (),
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(periodic)
        if cutoff is not None and not 0 < cutoff < math.inf:
            raise ValueError(f"cutoff must be a positive number or None, got {cutoff}")
        self.cutoff = math.inf if cutoff is None else float(cutoff)
        self.chunk_size = 1 << 17
        self.register_buffer("donors", arrays.integers("donors", donors, None, 3))
        self.register_buffer("acceptors", arrays.integers("acceptors", acceptors, None, 3))
        excluded = arrays.indices("excluded_pairs", excluded_pairs, None, 2)
        for column, own in zip(excluded.unbind(1), (self.donors, self.acceptors), strict=True):
            arrays.indices("excluded_pairs", column, None, limit=len(own))
        self.register_buffer("excluded_pairs", excluded)

        per_item, per_acceptor = per_item or {}, per_acceptor or {}
        dtype = arrays.choose_dtype(dtype, *per_item.values(), *per_acceptor.values())
        self._hold(expression, len(self.donors), per_item, globals, functions, dtype)
        count = len(self.acceptors)
        self.per_acceptor = NamedParameters(
            {name: kept_or_copied(name, v, count, dtype=dtype) for name, v in per_acceptor.items()}
        )
        places = {label: k for k, label in enumerate(_LABELS)}
        root = with_geometry(self._parse(expression, MEASURES), places, {k: k for k in MEASURES})
        inputs = [*map(position, range(6)), *per_item, *per_acceptor]
        self.formula = self._formula(GeometricFormula, root, inputs)
        for k, atoms in enumerate([*self.donors.unbind(1), *self.acceptors.unbind(1)]):
            if k % 3 == 0 or self.formula.used[k]:
                arrays.indices(f"the atoms {_LABELS[k]}", atoms, None)
        self._note_last_atom()
        arrays.gather_on_device(self)

    def _used_atoms(self) -> Tensor:
        return torch.cat([self.donors.cpu(), self.acceptors.cpu()])

    def _values(self) -> Values:
        return Values(self.per_item() + self.per_acceptor(), self._shared(), self.functions())

    def _parts(
        self, coords: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[list[Tensor]]:
        """Chunks of the system, donor, acceptor and six atoms of each interaction."""
        if not torch.jit.is_scripting():
            refuse_vmap(coords, box)
        self._check_last_atom(coords)
        count = self.acceptors.shape[0]
        numbers = torch.arange(self.donors.shape[0], device=coords.device)
        chunks = in_chunks([numbers], max(self.chunk_size // max(count, 1), 1))
        return [self._near(coords.detach(), box, offsets, chunk[0]) for chunk in chunks]

    def _near(
        self, coords: Tensor, box: Tensor | None, offsets: Tensor | None, numbers: Tensor
    ) -> list[Tensor]:
        count = self.acceptors.shape[0]
        keys = (numbers[:, None] * count + torch.arange(count, device=coords.device)).flatten()
        excluded = self.excluded_pairs[:, 0] * count + self.excluded_pairs[:, 1]
        donor = torch.div(keys, max(count, 1), rounding_mode="floor")
        acceptor = keys - donor * count
        first, second = self.donors[:, 0][donor], self.acceptors[:, 0][acceptor]
        vectors = coords.index_select(-2, second) - coords.index_select(-2, first)
        owners, others = owners_of(first, offsets), owners_of(second, offsets)
        if box is not None:
            cell = box if box.dim() == 2 else box[:, None] if owners is None else box[owners]
            vectors = nearest_image(vectors, cell.detach())
        near = ~(vectors.square().sum(-1) > self.cutoff**2) & ~torch.isin(keys, excluded)
        if owners is not None and others is not None:
            near = near & (owners == others)
        systems, rows = (near if coords.dim() == 3 else near[None]).nonzero().unbind(1)
        donor, acceptor = donor[rows], acceptor[rows]
        atoms = torch.cat([self.donors[donor], self.acceptors[acceptor]], 1)
        return [systems if owners is None else owners[rows], donor, acceptor, atoms]

    def _energy(
        self,
        coords: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
        values: Values,
        part: list[Tensor],
    ) -> Tensor:
        energies = self._row_energies(coords, box, values, part)
        if offsets is not None:
            return sum_by_system(energies, part[0], offsets.shape[0] - 1)
        return sum_by_system(energies, part[0] if coords.dim() == 3 else None, coords.shape[0])

    def _row_energies(
        self, coords: Tensor, box: Tensor | None, values: Values, part: list[Tensor]
    ) -> Tensor:
        systems, donor, acceptor, atoms = part
        atoms = atoms.clamp(min=0)
        if coords.dim() == 3:
            atoms = atoms + coords.shape[1] * systems[:, None]
        inputs = [coords.reshape(-1, 3).index_select(0, column) for column in atoms.unbind(1)]
        for k, each in enumerate(values.per_item):
            inputs.append(each.index_select(0, donor if k < len(self.per_item.names) else acceptor))
        context: list[Tensor] | None = None
        if box is not None:
            context = [box if box.dim() == 2 else box[systems]]
        return self.formula(inputs + values.shared, values.tables, context).expand(donor.shape)

    def _interactions(self, systems: Systems) -> Interactions:
        """A row shows `d1` and `a1`."""
        coords, box, offsets = systems.coords, self.own_box(systems.box), systems.offsets
        part = [torch.cat(each) for each in zip(*self._parts(coords, box, offsets), strict=True)]
        energies = self._row_energies(coords, box, self._values(), part)
        return Interactions(part[3][:, ::3], energies, part[0])

    def extra_repr(self) -> str:
        return f"{self.expression!r}, {len(self.donors)} donors, {len(self.acceptors)} acceptors"
