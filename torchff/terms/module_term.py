"""Any nn.Module as a term, with its gradients from autograd."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..reference.precision import widest
from . import module_calls
from .base import Term
from .inputs import shape_text
from .module_calls import watch
from .systems import Interactions, Systems
from .wrappers import plain_values


class ModuleTerm(Term):
    """`module(coords, box)`, or `module(coords)`, gives the energy of one frame in kJ/mol.

    A `batched` module always gets frames (B, N, 3), with boxes (B, 3, 3), and gives (B,).
    """

    __constants__ = (*Term.__constants__, "_takes_box", "_needs_box")  # type: ignore[assignment]

    def __init__(
        self, module: nn.Module, *, batched: bool = False, periodic: bool | None = None
    ) -> None:
        if not isinstance(module, nn.Module):
            raise TypeError(f"module must be an nn.Module, got {type(module).__name__}")
        takes_box, name = module_calls.takes_box(module), module_calls.module_name(module)
        if periodic and not takes_box:
            raise ValueError(f"periodic must not be true, since the forward of {name} takes no box")
        super().__init__(periodic if takes_box else False)
        self.module = module
        self.batched = bool(batched)
        self._class_name = name
        self._takes_box = takes_box
        self._needs_box = False  # true in a script, if the module's box is not Optional

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        if offsets is not None:
            raise ValueError(
                f"batch must be None, since the module {self._class_name} takes only frames"
            )
        box = self.own_box(box)
        if coords.dim() == 3 and len(coords) == 0:
            return [coords.sum((1, 2), dtype=widest(coords)), coords][: 1 + int(gradient)]
        if torch.jit.is_scripting():
            return self._evaluate_scripted(coords, box, gradient)
        elif module_calls.is_transformed():
            return self._evaluate_transformed(coords, box, gradient)
        else:
            return self._evaluate_eager(coords, box, gradient)

    def _evaluate_eager(self, coords: Tensor, box: Tensor | None, gradient: bool) -> list[Tensor]:
        keeps_graph = torch.is_grad_enabled()
        # Also for the energy alone: what a module caches, a later call may save for backward.
        with torch.inference_mode(False), torch.set_grad_enabled(keeps_graph or gradient):
            x = coords.clone() if keeps_graph else coords.detach().clone()
            cell = None if box is None else box.clone() if keeps_graph else box.detach().clone()
            if gradient and not x.requires_grad:
                x.requires_grad_()
            watched_x, x_zero = watch(x, self._refuse_detached_coords)
            watched_cell, cell_zero = watch(cell, partial(self._check_ignores_box, x, cell))
            # A compiled graph refuses double backward.
            energy = self._energy(watched_x, watched_cell, compiled=not (gradient and keeps_graph))
            energy = energy + x_zero + cell_zero
            if not gradient:
                return [energy]
            (slope,) = torch.autograd.grad(energy.sum(), x, create_graph=keeps_graph)
        return [energy, slope + cell_zero] if keeps_graph else [energy.detach(), slope]

    def _evaluate_transformed(
        self, coords: Tensor, box: Tensor | None, gradient: bool
    ) -> list[Tensor]:
        """Inside vjp, a result requires a gradient only if it was made from vjp's own input."""

        def of_coords(x: Tensor) -> Tensor:
            energy = self._energy(x, box, False)
            if not energy.requires_grad:
                self._refuse_detached_coords()
            return energy

        follows_box = []

        def of_box(cell: Tensor) -> Tensor:
            energy = self._energy(coords, cell, False)
            follows_box.append(energy.requires_grad)
            return energy

        if box is not None and module_calls.may_be_differentiated(box):
            torch.func.vjp(of_box, box)
            if not follows_box[0]:
                self._check_ignores_box(coords, box)
        if not gradient and not module_calls.may_be_differentiated(coords):
            return [self._energy(coords, box, False)]
        energy, pull_back = torch.func.vjp(of_coords, coords)[:2]
        return [energy, *pull_back(torch.ones_like(energy))] if gradient else [energy]

    def _evaluate_scripted(
        self, coords: Tensor, box: Tensor | None, gradient: bool
    ) -> list[Tensor]:
        """A script has no hooks, so it checks by a backward pass even for the energy alone."""
        keeps_graph = torch.is_grad_enabled()
        tracks_coords = keeps_graph and coords.requires_grad
        tracks_box = keeps_graph and box is not None and box.requires_grad
        if not (gradient or tracks_coords or tracks_box):
            return [self._energy(coords, box)]
        inputs, energy, total = self._recorded(coords, box, tracks_coords, tracks_box)
        if total.is_inference():
            raise RuntimeError(
                f"a script needs autograd for the forces of the module {self._class_name}:"
                " call it outside inference mode"
            )
        if not total.requires_grad:
            self._refuse_detached_coords()
        slopes = torch.autograd.grad(
            [total], inputs, None, keeps_graph, keeps_graph and gradient, True
        )
        if tracks_box and slopes[1] is None:
            self._check_ignores_box(coords, box)
        results, slope = [energy if keeps_graph else energy.detach()], slopes[0]
        if slope is None:
            self._refuse_detached_coords()
        elif gradient:
            results.append(slope)
        return results

    def _recorded(
        self, coords: Tensor, box: Tensor | None, tracks_coords: bool, tracks_box: bool
    ) -> tuple[list[Tensor], Tensor, Tensor]:
        with torch.no_grad():  # restores the caller's mode, since a script has no enable_grad
            torch.set_grad_enabled(True)
            inputs = [coords.clone() if tracks_coords else coords.detach().requires_grad_()]
            if box is not None and tracks_box:
                inputs.append(box.clone())
            energy = self._energy(inputs[0], inputs[1] if tracks_box else box)
            total = energy.sum()
        return inputs, energy, total

    def _energy(self, coords: Tensor, box: Tensor | None, compiled: bool = True) -> Tensor:
        """() for a frame, or (B,), in float64."""
        frames = coords if coords.dim() == 3 else coords.unsqueeze(0)
        boxes = None if box is None else box.expand(frames.shape[0], 3, 3)
        if self.batched:
            energy = self._call(frames, boxes, compiled)
        elif coords.dim() == 2:
            energy = self._call(coords, box, compiled)
        else:
            energies: list[Tensor] = []
            for i, frame in enumerate(frames.unbind()):
                energies.append(self._call(frame, None if boxes is None else boxes[i], compiled))
            energy = torch.stack(energies)
        return energy.reshape(coords.shape[:-2]).to(widest(coords))

    def _call(self, coords: Tensor, box: Tensor | None, compiled: bool) -> Tensor:
        # Copies, since a module may change its input in place, as to convert units.
        coords, box = coords.clone(), None if box is None else box.clone()
        if not torch.jit.is_scripting():
            module = self.module if compiled else module_calls.uncompiled(self.module)
            energy = module(coords, box) if self._takes_box else module(coords)
            if not (isinstance(energy, Tensor) and energy.is_floating_point()):
                got = energy.dtype if isinstance(energy, Tensor) else type(energy).__name__
                raise TypeError(
                    f"the module {self._class_name} must return a floating tensor, got {got}"
                )
        elif self._needs_box:
            if box is None:
                raise ValueError(f"box must be given, since the module {self._class_name} needs it")
            energy = self.module(coords, box)
        elif self._takes_box:
            energy = self.module(coords, box)
        else:
            energy = self.module(coords)
        count = coords.shape[0] if self.batched else 1
        if energy.numel() != count:
            raise ValueError(
                f"the module {self._class_name} must return one energy for each frame, got shape"
                f" {shape_text(energy)} for coords {shape_text(coords)}"
            )
        return energy

    def _refuse_detached_coords(self) -> None:
        raise RuntimeError(
            f"autograd finds no path from coords to the energy of the module {self._class_name}, so"
            " its forces are unknown: it must not detach them, or use no_grad or NumPy."
            " If the energy is a constant, add 0 * coords.sum() to it"
        )

    def _check_ignores_box(self, coords: Tensor, box: Tensor | None) -> None:
        """With no path from the box, a zero gradient is right only if the box has no effect."""
        assert box is not None
        with torch.no_grad():
            before, after = (
                self._energy(coords, box, False),
                self._energy(coords, box * 1.01, False),
            )
        rounding = 1e-12 if coords.dtype == torch.float64 else 1e-6
        changed = (after - before).abs() > rounding * before.abs()
        message = (
            f"the energy of the module {self._class_name} changes with the box, but autograd finds"
            " no path from it, so its stress is unknown: it must not detach the box"
        )
        if not torch.jit.is_scripting():
            if torch.compiler.is_compiling():
                torch._assert_async(~changed.any(), message)
                return
            with torch._C._DisableFuncTorch():
                changed = plain_values(changed).any()
        if bool(changed.any()):
            raise RuntimeError(message)

    def _interactions(self, systems: Systems) -> Interactions:
        raise NotImplementedError(
            f"the module {self._class_name} gives one energy, which cannot be divided among atoms"
            " or interactions: ask the built-in terms one by one"
        )

    def __prepare_scriptable__(self) -> Term:
        if self._takes_box:
            forward: Any = torch.jit.script(self.module).forward
            box = forward.schema.arguments[2]
            self._needs_box = not isinstance(box.type, torch.OptionalType)
        return super().__prepare_scriptable__()
