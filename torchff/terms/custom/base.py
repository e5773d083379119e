"""What the terms that evaluate an expression share."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import torch
from torch import Tensor

from ...expressions.evaluate import Formula
from ...expressions.parser import parse
from ...expressions.tabulated import TabulatedFunction
from ...expressions.tree import Node
from .. import arrays, module_calls
from ..arrays import Array
from ..base import Term
from ..global_parameters import GlobalParameters, NamedParameters, as_mapping
from ..inputs import shape_text
from ..systems import Interactions, Systems
from .contents import Tables, check_distinct, kept_or_copied

if TYPE_CHECKING:
    from .native.kernel import Kernel

Parameters = Mapping[str, Array] | None
Globals = Mapping[str, float | Tensor] | GlobalParameters | None
Functions = Mapping[str, TabulatedFunction] | None

F = TypeVar("F", bound=Formula)


class Values(NamedTuple):
    """A term's parameters during one call."""

    per_item: list[Tensor]
    shared: list[Tensor]  # the globals
    tables: list[Tensor]


class CustomTerm(Term):
    """An energy that an `expression` in OpenMM's language gives, with gradients from autograd.

    `per_item`, `globals` and `functions` hold its parameters by name: `term.per_item["k"]`.

    A subclass divides its work into `_parts`, each a list of tensors that need no gradient, and
    gives the `_energy` of one. Forces then need the graph of only one part at a time.
    After `compile_expressions`, a kernel takes their place.
    """

    __jit_ignored_attributes__ = (*Term.__jit_ignored_attributes__, "_kernel")  # type: ignore[assignment]
    __jit_unused_properties__ = ("is_compiled",)
    _plain_sum = False

    @property
    def is_compiled(self) -> bool:
        """Whether `compile_expressions` has given it a native kernel."""
        return self._kernel is not None

    def _hold(
        self,
        expression: str,
        count: int,
        per_item: Parameters,
        globals: Globals,
        functions: Functions,
        dtype: torch.dtype | None,
    ) -> torch.dtype:
        per_item, globals, functions = per_item or {}, as_mapping(globals), functions or {}
        tables = [getattr(each, "values", ()) for each in functions.values()]
        dtype = arrays.choose_dtype(dtype, *per_item.values(), *globals.values(), *tables)
        self.expression = expression
        self._kernel: Kernel | None = None
        self.per_item = NamedParameters(
            {name: kept_or_copied(name, v, count, dtype=dtype) for name, v in per_item.items()}
        )
        self.globals = GlobalParameters(globals, dtype)
        self.functions = Tables(functions, dtype)
        return dtype

    def _parse(self, text: str, builtins: Mapping[str, int] | None = None) -> Node:
        arities = {name: self.functions[name].dim() for name in self.functions.names}
        check_distinct([*arities, *(builtins or ())])
        return parse(text, {**arities, **(builtins or {})})

    def _formula(self, kind: type[F], root: Node, variables: Sequence[str]) -> F:
        """Its inputs are the variables, then the globals."""
        inputs = [*variables, *self.globals.names]
        check_distinct(inputs)
        return kind(root, inputs, self.functions.definitions())

    def links(self) -> Tensor:
        """The (L, 2) pairs of atoms that the term joins as bonds do."""
        device = next(self.buffers()).device
        return torch.empty(0, 2, dtype=torch.int64, device=device)

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        box = self.own_box(box)
        values = self._values()
        if not torch.jit.is_scripting():  # noqa: SIM102, since a script must run without the kernel
            if self._kernel is not None and self._kernel.serves(self, coords):
                return self._kernel.evaluate(self, coords, box, gradient, offsets, values)
        total: list[Tensor] = []
        for part in self._parts(coords, box, offsets):
            if not gradient:
                results = [self._anchored(coords, box, offsets, values, part)]
            elif torch.jit.is_scripting():
                results = self._gradient_scripted(coords, box, offsets, values, part)
            elif module_calls.is_transformed():
                results = self._gradient_transformed(coords, box, offsets, values, part)
            else:
                results = self._gradient_eager(coords, box, offsets, values, part)
            total = results if len(total) == 0 else [total[i] + r for i, r in enumerate(results)]
        return total

    def _values(self) -> Values:
        return Values(self.per_item(), self._shared(), self.functions())

    def _shared(self) -> list[Tensor]:
        """A value for each frame, as a built-in term takes, would be read as one for each row."""
        values = self.globals()
        for i, each in enumerate(values):
            if each.dim() > 0:
                raise ValueError(
                    f"the global parameter {self.globals.names[i]} of {self._class_name} must be a"
                    f" scalar, got shape {shape_text(each)}: use torch.vmap for several values"
                )
        return values

    def _parts(
        self, coords: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[list[Tensor]]:
        """At least one."""
        raise NotImplementedError

    def _energy(
        self,
        coords: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
        values: Values,
        part: list[Tensor],
    ) -> Tensor:
        """() for one system, or (B,), in float64."""
        raise NotImplementedError

    def _interactions(self, systems: Systems) -> Interactions | dict[str, Interactions]:
        raise NotImplementedError

    def _anchored(
        self,
        coords: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
        values: Values,
        part: list[Tensor],
    ) -> Tensor:
        """An empty sum ties the energy to the coords, even if the expression is a constant."""
        return self._energy(coords, box, offsets, values, part) + coords[..., :0].sum()

    def _gradient_eager(
        self,
        coords: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
        values: Values,
        part: list[Tensor],
    ) -> list[Tensor]:
        keeps_graph = torch.is_grad_enabled()

        def ordinary(tensor: Tensor) -> Tensor:
            """One that autograd can save, with a graph only if the caller wants it."""
            tensor = tensor.clone() if tensor.is_inference() else tensor
            return tensor if keeps_graph else tensor.detach()

        with torch.inference_mode(False), torch.enable_grad():
            # A node of its own, so that parameters that depend on the coords count as constants.
            x = ordinary(coords).clone().requires_grad_()
            energy = self._anchored(
                x,
                None if box is None else ordinary(box),
                None if offsets is None else ordinary(offsets),
                Values(*([ordinary(each) for each in group] for group in values)),
                [ordinary(each) for each in part],
            )
            (slope,) = torch.autograd.grad(energy.sum(), x, create_graph=keeps_graph)
        if keeps_graph:  # Even a constant force can then be differentiated.
            return [energy, slope + coords[..., :0].sum()]
        return [energy.detach(), slope]

    def _gradient_transformed(
        self,
        coords: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
        values: Values,
        part: list[Tensor],
    ) -> list[Tensor]:
        energy, pull_back = torch.func.vjp(
            lambda x: self._anchored(x, box, offsets, values, part), coords
        )[:2]
        return [energy, *pull_back(torch.ones_like(energy))]

    def _gradient_scripted(
        self,
        coords: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
        values: Values,
        part: list[Tensor],
    ) -> list[Tensor]:
        keeps_graph = torch.is_grad_enabled()
        if coords.new_empty(0).is_inference():
            raise RuntimeError(
                f"a script needs autograd for the forces of {self._class_name}:"
                " call it outside inference mode"
            )
        with torch.no_grad():  # restores the caller's mode, since a script has no enable_grad
            torch.set_grad_enabled(True)
            x = (coords if keeps_graph else coords.detach()).clone().requires_grad_()
            energy = self._anchored(x, box, offsets, values, part)
            total = energy.sum()
        slope = torch.autograd.grad([total], [x], None, keeps_graph, keeps_graph)[0]
        assert slope is not None
        return [energy if keeps_graph else energy.detach(), slope]
