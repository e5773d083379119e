"""What every term, and a model of several, can do.

TorchScript compiles `forward`, `energy_and_forces` and all that they call, but for the branches
that `torch.jit.is_scripting()` rules out. It cannot read a class's annotations from strings, so no
file of terms postpones them.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .hessian import MAX_ATOMS, check_size, dense_hessian
from .inputs import check_types, find_offsets, shape_text
from .scripted_lists import new_sentinel, refuse_torch_func
from .sharing import kept_shared
from .strain import energy_gradient_virial, keeps_graph, stress_from_virial
from .systems import Interactions, Systems


@dataclass(frozen=True, eq=False)
class ParameterTypes:
    """Where a parameter's values came from: value m is of the type `names[index[m]]`."""

    names: tuple[str, ...]
    index: Tensor


def add_up(parts: list[list[Tensor]]) -> list[Tensor]:
    """Sums results of `Term.evaluate`."""
    total = list(parts[0])
    for part in parts[1:]:
        for i in range(len(total)):
            total[i] = total[i] + part[i]
    return total


_MISSES_DOUBLE_BACKWARD = torch.__version__ < "2.13"


def _refuse_compiled_double_backward(energy: Tensor, coords: Tensor) -> Tensor:
    """An older torch raises only if a compiled backward reads an input that requires a gradient.
    Ours reads none, so its forces would be constants. This adds an empty sum that does read one."""
    if _MISSES_DOUBLE_BACKWARD and torch.compiler.is_compiling() and coords.requires_grad:
        # The rows of virtual sites may hold NaN.
        return energy + coords.nan_to_num(0.0, 0.0, 0.0).square()[..., :0].sum()
    return energy


class Term(nn.Module):
    """An energy function of coordinates and a box.

    A call takes one system (N, 3), frames (B, N, 3), or systems that are concatenated to (N, 3)
    with a sorted index `batch` (N,). Their number B is `systems`, else that of the boxes (B, 3, 3),
    else read from the end of `batch`. A batch gives a result for each system.

    `periodic` says what becomes of the box that a call passes: None uses it if there is one, True
    requires it, and False ignores it. `types` maps a parameter's name to the force-field types of
    its values, where the term was loaded from force-field files.
    """

    __constants__ = ("_takes_batches",)
    __jit_ignored_attributes__ = ("types", "electrostatics", "_lists", "_replayer")
    _takes_batches = False
    # What a simulation may assume of a built-in term.
    _plain_sum = True  # `evaluate` only adds up operators' results, so their calls can be recorded
    _conserves_momentum = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._takes_batches = "offsets" in inspect.signature(cls.evaluate).parameters
        # A subclass with an energy of its own must not inherit the parts of its parent's.
        if "evaluate" in vars(cls) and "_interactions" not in vars(cls):
            for name in ("_interactions", "_atom_energies"):
                setattr(cls, name, vars(Term)[name])

    def __init__(self, periodic: bool | None = None) -> None:
        super().__init__()
        self.periodic = periodic
        self.types: dict[str, ParameterTypes] = {}
        self._class_name = type(self).__name__  # for messages: TorchScript has no `type`

    def evaluate(self, coords: Tensor, box: Tensor | None, gradient: bool) -> list[Tensor]:
        """For one frame: the energy in float64, then, if `gradient`, its gradient for coords.

        One with a fourth parameter, `offsets`, is given whole batches, as the operators are.
        """
        raise NotImplementedError

    def evaluate_batch(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None
    ) -> list[Tensor]:
        if self._takes_batches:
            return self.evaluate(coords, box, gradient, offsets)  # type: ignore[call-arg]
        else:
            return self._frame_by_frame(coords, box, gradient, offsets)

    def forward(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> Tensor:
        """The energy: () for one system, or (B,)."""
        offsets = self._checked_offsets(coords, box, batch, systems)
        energy = self.evaluate_batch(coords, box, False, offsets)[0].to(coords.dtype)
        if not torch.jit.is_scripting():
            energy = _refuse_compiled_double_backward(energy, coords)
        return energy

    @torch.jit.export
    def energy_and_forces(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        create_graph: bool = False,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Both from one pass. They can be differentiated only if `create_graph`."""
        if not torch.jit.is_scripting():  # noqa: SIM102, for TorchScript to skip the branch
            if not create_graph and batch is None and systems is None:
                replayed = self._replayed_forces(coords, box)
                if replayed is not None:
                    return replayed[0], replayed[1]
        offsets = self._checked_offsets(coords, box, batch, systems)
        if not torch.jit.is_scripting():
            with torch.set_grad_enabled(keeps_graph(create_graph)):
                results = self._energy_and_forces(coords, box, offsets)
        elif create_graph:
            results = self._energy_and_forces(coords, box, offsets)
        else:
            refuse_torch_func(self._script_sentinel)
            with torch.no_grad():
                results = self._energy_and_forces(coords, box, offsets)
        return results

    def virial(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        create_graph: bool = False,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> Tensor:
        """−∂E/∂ε for a strain ε of the coordinates and the box: (3, 3), or (B, 3, 3)."""
        given = self._systems(coords, box, batch, systems)
        return energy_gradient_virial(self.evaluate_batch, given, create_graph)[2].to(coords.dtype)

    def stress(
        self,
        coords: Tensor,
        box: Tensor,
        create_graph: bool = False,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> Tensor:
        """(1/V)·∂E/∂ε, positive under tension as in ASE: (3, 3), or (B, 3, 3)."""
        return self.energy_forces_and_stress(coords, box, create_graph, batch, systems)[2]

    def energy_forces_and_stress(
        self,
        coords: Tensor,
        box: Tensor,
        create_graph: bool = False,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """All three from one pass. They can be differentiated only if `create_graph`."""
        if box is None:
            raise ValueError("box must have shape (3, 3) for a stress, got None: use virial")
        given = self._systems(coords, box, batch, systems)
        energy, gradient, virial = energy_gradient_virial(self.evaluate_batch, given, create_graph)
        with torch.set_grad_enabled(keeps_graph(create_graph)):
            stress = stress_from_virial(virial, box)
            return energy.to(coords.dtype), -gradient, stress.to(coords.dtype)

    def hessian(
        self, coords: Tensor, box: Tensor | None = None, *, max_atoms: int = MAX_ATOMS
    ) -> Tensor:
        """∂²E/∂x² for one frame, (3N, 3N) in the order of `coords.flatten()`. It has no graph."""
        self._checked_offsets(coords, box, None, None)
        check_size(coords, max_atoms)
        return dense_hessian(self, coords, box)

    def atom_energies(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> Tensor:
        """(N,), or (B, N) for frames. An interaction's energy is shared equally by its atoms."""
        return self._atom_energies(self._systems(coords, box, batch, systems))

    def interaction_energies(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> Interactions | dict[str, Interactions]:
        """The atoms and energy of each interaction: by name, for a term of several parts."""
        return self._interactions(self._systems(coords, box, batch, systems))

    def load_state_dict(self, *arguments: Any, **options: Any) -> Any:
        with kept_shared(self):
            return super().load_state_dict(*arguments, **options)

    def own_box(self, box: Tensor | None) -> Tensor | None:
        periodic = self.periodic
        if periodic is not None:
            if not periodic:
                box = None
            elif box is None:
                raise ValueError(
                    f"box must have shape (3, 3), since {self._class_name} is periodic, got None"
                )
        return box

    def _interactions(self, systems: Systems) -> Interactions | dict[str, Interactions]:
        raise NotImplementedError(
            f"{type(self).__name__} has an `evaluate` of its own, so its energy cannot be divided"
            " among atoms or interactions: ask the built-in terms one by one"
        )

    def _atom_energies(self, systems: Systems) -> Tensor:
        rows = self._interactions(systems)
        assert isinstance(rows, Interactions)
        return systems.split(rows)

    def _check_atoms(self, coords: Tensor) -> None:
        pass

    def _checked_offsets(
        self, coords: Tensor, box: Tensor | None, batch: Tensor | None, systems: int | None
    ) -> Tensor | None:
        if not torch.jit.is_scripting():  # there, the operators check dtypes and devices
            check_types(next(self.parameters(), None), coords, box, batch)
        offsets = find_offsets(coords, box, batch, systems)
        self._check_atoms(coords)
        return offsets

    def _systems(
        self, coords: Tensor, box: Tensor | None, batch: Tensor | None, systems: int | None
    ) -> Systems:
        return Systems(coords, box, self._checked_offsets(coords, box, batch, systems))

    def _replayed_forces(self, coords: Tensor, box: Tensor | None) -> list[Tensor] | None:
        """The energy and the forces, if they can be had with no further checks."""
        return None

    def _energy_and_forces(
        self, coords: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        energy, gradient = self.evaluate_batch(coords, box, True, offsets)
        return energy.to(coords.dtype), -gradient

    def _frame_by_frame(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None
    ) -> list[Tensor]:
        if offsets is not None:
            raise ValueError(
                f"batch must be None, since the `evaluate` of {self._class_name} takes one system:"
                " give it a fourth parameter, `offsets`"
            )
        if coords.dim() == 2:
            return self.evaluate(coords, box, gradient)
        if len(coords) == 0:
            return [coords.sum((1, 2)), coords][: 1 + int(gradient)]
        frames: list[list[Tensor]] = []
        for i, frame in enumerate(coords.unbind()):
            cell = box[i] if box is not None and box.dim() == 3 else box
            frames.append(self.evaluate(frame, cell, gradient))
            if frames[-1][0].dim() != 0:
                raise ValueError(
                    f"the `evaluate` of {self._class_name} must give one energy for a frame, got"
                    f" shape {shape_text(frames[-1][0])}: it gets its parameters whole"
                )
        return [torch.stack([each[i] for each in frames]) for i in range(len(frames[0]))]

    def __prepare_scriptable__(self) -> "Term":
        # Not a copy, which torch.jit.script would put in this term's place in the caller's model.
        self._script_sentinel = new_sentinel()
        return self

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Term":
        """Moves the types' indices like buffers. They are not buffers, to stay out of the state."""
        shared = set(self.types.values())
        moved = {types: ParameterTypes(types.names, fn(types.index)) for types in shared}
        self.types = {name: moved[types] for name, types in self.types.items()}
        return super()._apply(fn, recurse)
