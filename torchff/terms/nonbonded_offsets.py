"""`Nonbonded` with charges and Lennard-Jones that are linear in global parameters."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from . import arrays
from .arrays import Array
from .global_parameters import GlobalParameters, as_mapping
from .meshes import Method
from .nonbonded import Nonbonded
from .nonbonded_options import check_kind


class ParameterOffsets(NamedTuple):
    """Row m adds `globals[names[m]]` times its three scales to the atom or exception `indices[m]`.

    For an exception, `charge` scales the product of the charges.
    """

    names: Sequence[str]
    indices: Array
    charge: Array = 0.0
    sigma: Array = 0.0
    epsilon: Array = 0.0


class OffsetNonbonded(Nonbonded):
    """Takes the other arguments of `Nonbonded`, except `atom_types`.

    Scaled pairs follow the offsets of their atoms, and exceptions only their own. As in OpenMM, the
    dispersion correction keeps the values that the global parameters had at first, `tail_globals`.
    """

    # Each row holds the places of the global parameter and of the atom or exception.
    atom_offset_places: Tensor
    exception_offset_places: Tensor
    tail_globals: Tensor
    # TorchScript reads the annotations of this class alone.
    atom_types: Tensor | None
    _script_method: Method
    _script_dispersion: Method

    def __init__(
        self,
        charges: Array,
        sigma: Array,
        epsilon: Array,
        *,
        globals: GlobalParameters | Mapping[str, float | Tensor],
        atom_offsets: ParameterOffsets | None = None,
        exception_offsets: ParameterOffsets | None = None,
        **options: Any,
    ) -> None:
        if options.get("atom_types") is not None:
            raise ValueError("atom_types must be None, since offsets belong to atoms, got types")
        super().__init__(charges, sigma, epsilon, **options)
        dtype = self.charges.dtype
        if not (globals := as_mapping(globals)):
            raise ValueError("globals must hold at least one parameter, got none: use Nonbonded")
        self.globals = GlobalParameters(globals, dtype)
        self.register_buffer(
            "tail_globals", torch.stack([v.detach().cpu() for v in self.globals()])
        )

        places, self.atom_offset_scales = self._read("atom_offsets", atom_offsets, self.num_atoms)
        self.register_buffer("atom_offset_places", places)
        places, self.exception_offset_scales = self._read(
            "exception_offsets", exception_offsets, len(self.exception_pairs)
        )
        self.register_buffer("exception_offset_places", places)
        arrays.gather_on_device(self)
        self.has_lennard_jones[self.atom_offset_places[:, 1]] = True

    def _read(
        self, name: str, given: ParameterOffsets | None, limit: int
    ) -> tuple[Tensor, nn.Parameter]:
        check_kind(name, given, ParameterOffsets)
        names, indices, *scales = given or ParameterOffsets((), ())
        known = {each: place for place, each in enumerate(self.globals.names)}
        if isinstance(names, str):
            raise TypeError(f"{name}.names must hold a name for each row, got the str {names!r}")
        if unknown := [each for each in names if each not in known]:
            raise ValueError(f"{name}.names must be among {list(known)}, got {unknown[0]!r}")
        rows = arrays.indices(f"{name}.indices", indices, len(names), limit=limit).cpu()
        columns = [
            arrays.reals_on_cpu(f"{name}.{field}", each, len(names), dtype=self.charges.dtype)
            for field, each in zip(ParameterOffsets._fields[2:], scales, strict=True)
        ]
        places = torch.stack([rows.new_tensor([known[each] for each in names]), rows], 1)
        return places, nn.Parameter(torch.stack(columns, 1))

    def _global_values(self) -> Tensor:
        values, shape = self.globals(), torch.jit.annotate(list[int], [])
        for each in values:
            if each.dim() > 0:
                shape = list(each.shape)
        return torch.stack([each.expand(shape) for each in values], -1)

    def _atom_values(self) -> tuple[Tensor, Tensor, Tensor]:
        return self._of_atoms(self._global_values())

    def _tail_values(self, sigma: Tensor, epsilon: Tensor) -> tuple[Tensor, Tensor]:
        _, sigma, epsilon = self._of_atoms(self.tail_globals)
        return sigma, epsilon

    def _of_atoms(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        base = self.charges, self.sigma, self.epsilon
        return _with_offsets(base, self.atom_offset_places, self.atom_offset_scales, values)

    def _exception_values(self) -> tuple[Tensor, Tensor, Tensor]:
        base = self.exception_charge_products, self.exception_sigma, self.exception_epsilon
        places, scales = self.exception_offset_places, self.exception_offset_scales
        return _with_offsets(base, places, scales, self._global_values())


def _with_offsets(
    base: tuple[Tensor, Tensor, Tensor], places: Tensor, scales: Tensor, values: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Like any parameter, `values` may have a leading axis for frames."""
    steps = scales.mT * values.index_select(-1, places[:, 0]).unsqueeze(-2)
    shape = list(steps.shape)
    shape[-1] = base[0].shape[-1]
    sums = steps.new_zeros(shape).index_add(-1, places[:, 1], steps).unbind(-2)
    return base[0] + sums[0], base[1] + sums[1], base[2] + sums[2]
