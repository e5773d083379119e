"""A built-in bonded form whose parameters are formulas of others, such as a global λ."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..expressions.evaluate import Formula
from ..expressions.parser import parse
from . import arrays
from .arrays import Array
from .custom.contents import kept_or_copied
from .global_parameters import GlobalParameters, NamedParameters
from .indexing import IndexingTerm
from .inputs import shape_text
from .mapped_forms import FORMS, call_form
from .systems import Interactions, Systems


class MappedTerm(IndexingTerm):
    """Computes the parameters of a `form` in each call, and runs the native kernel with them.

    Args:
        form: The name of one of `mapped_forms.FORMS`.
        atoms: A row for each item.
        expressions: A formula for each of the form's parameters. Given several such mappings, each
            item is a sum with a row of the form for each.
        per_item: What the formulas use, with a value for each item.
        globals: And with one value for all.
        constants: The form's own, in their order.
        periodicity: For a periodic torsion: the items' for the first of `expressions`, and so on.
    """

    atoms: Tensor
    periodicity: Tensor | None
    constants: list[float]

    def __init__(
        self,
        form: str,
        atoms: Array,
        expressions: Sequence[Mapping[str, str]],
        per_item: Mapping[str, Array],
        globals: GlobalParameters | Mapping[str, float],
        *,
        constants: Sequence[float] = (),
        periodicity: Array | None = None,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        _check_form(form, expressions, constants, periodicity)
        super().__init__(False if form == "restraint" else periodic)
        dtype = arrays.choose_dtype(dtype, *per_item.values())
        self.form, self._conserves_momentum = form, form != "restraint"
        self.constants = [arrays.number("constants", each) for each in constants]
        self.register_buffer("atoms", arrays.indices("atoms", atoms, None, FORMS[form].width))
        self._copies = len(expressions)
        if periodicity is not None:
            periodicity = arrays.integers(
                "periodicity", periodicity, self._copies * len(self.atoms)
            )
        self.register_buffer("periodicity", periodicity)

        self.per_item = NamedParameters(
            {n: kept_or_copied(n, v, len(self.atoms), dtype=dtype) for n, v in per_item.items()}
        )
        if not isinstance(globals, GlobalParameters):
            globals = GlobalParameters(globals, dtype)
        self.globals = globals
        inputs = [*self.per_item.names, *self.globals.names]
        if not inputs or len(set(inputs)) < len(inputs):
            raise ValueError(f"there must be parameters, each with its own name, got {inputs}")
        self.expressions = [dict(each) for each in expressions]
        self.formulas = nn.ModuleList(
            Formula(parse(each[name]), inputs)
            for name in FORMS[form].parameters
            for each in expressions
        )
        self._note_last_atom()
        arrays.gather_on_device(self)

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        return self._call(int(gradient), coords, self._form_parameters(), box, offsets)

    def _form_parameters(self) -> list[Tensor]:
        """Each is (rows,), or (B, rows) if any parameter has a leading axis for frames."""
        shared = [each if each.dim() == 0 else each.unsqueeze(-1) for each in self.globals()]
        inputs, copies = self.per_item() + shared, self._copies
        zeros = inputs[0].new_zeros(len(self.atoms))
        for each in inputs:
            if each.dim() > 1:
                zeros = zeros + torch.zeros_like(each)
        values = [formula(inputs) + zeros for formula in self.formulas]
        if copies == 1:
            return values
        return [torch.cat(values[i : i + copies], -1) for i in range(0, len(values), copies)]

    def _rows(self) -> Tensor:
        return self.atoms if self._copies == 1 else self.atoms.repeat(self._copies, 1)

    def _call(
        self, wanted: int, coords: Tensor, values: list[Tensor], box: Tensor | None,
        offsets: Tensor | None,
    ) -> list[Tensor]:  # fmt: skip
        self._check_last_atom(coords)
        if coords.dtype != values[0].dtype:  # a script has no other check
            raise ValueError("coords must have the dtype of the parameters")
        if values[0].dim() > 1 and values[0].shape[:-1] != coords.shape[:-2]:
            raise ValueError(
                f"coords must hold {values[0].shape[0]} frames, as the parameters do,"
                f" got shape {shape_text(coords)}"
            )
        return call_form(
            self.form, wanted, coords, self._rows(), values, self.constants, self.periodicity,
            self.own_box(box), offsets,
        )  # fmt: skip

    def _interactions(self, systems: Systems) -> Interactions:
        """By Euler's theorem, a row's energy is k·∂E/∂k."""
        (coords, box, offsets), form = systems, FORMS[self.form]
        values = [systems.for_frames(each) for each in self._form_parameters()]
        wanted = sum(1 << place for place in form.scales.values())
        _, *slopes = self._call(wanted, coords, values, box, offsets)
        scales = (values[form.parameters.index(name)] for name in form.scales)
        rows = torch.stack([k * slope for k, slope in zip(scales, slopes, strict=True)]).sum(0)
        items = rows.unflatten(-1, (self._copies, len(self.atoms))).sum(-2)
        return systems.listed(self.atoms, items)

    def extra_repr(self) -> str:
        return f"{self.form}, {len(self.atoms)} items, {self.expressions}"


def _check_form(
    name: str,
    expressions: Sequence[Mapping[str, str]],
    constants: Sequence[float],
    periodicity: Any,
) -> None:
    if name not in FORMS:
        raise ValueError(f"form must be one of {', '.join(FORMS)}, got {name!r:.60}")
    form = FORMS[name]
    if not expressions or any(set(each) != set(form.parameters) for each in expressions):
        raise ValueError(f"expressions must hold mappings of {', '.join(form.parameters)} to text")
    if len(constants) != len(form.constants):
        raise ValueError(f"{name} must have {len(form.constants)} constants, got {len(constants)}")
    if (periodicity is None) == (name == "periodic_torsion"):
        raise ValueError("periodicity must be given for a periodic torsion, and only for that")
