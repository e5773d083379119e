"""Calls a neural potential on a region: whole, capped, and in the module's own units."""

from __future__ import annotations

from typing import NoReturn

import torch
from torch import Tensor, nn

from ...reference.geometry import inverse
from ...terms import ModuleTerm, module_calls
from ...terms.images import to_nearest_images
from .region import Region
from .surroundings import Surroundings, vectors_between


class RegionEnergy(nn.Module):
    """From frames of the whole system to the module's energies, less what it takes over."""

    members: Tensor
    cuts: Tensor
    link_lengths: Tensor

    def __init__(
        self, network: nn.Module, region: Region, surroundings: Surroundings | None,
        link_lengths: Tensor, length_unit: float, energy_unit: float, batched: bool,
    ) -> None:  # fmt: skip
        super().__init__()
        self.network, self.surroundings = network, surroundings
        self.length_unit, self.energy_unit, self.batched = length_unit, energy_unit, batched
        self._real_atoms = len(region.atoms)
        self.register_buffer("members", region.members(), persistent=False)
        self.register_buffer("cuts", region.links, persistent=False)
        self.register_buffer("link_lengths", link_lengths)

    def forward(self, coords: Tensor, box: Tensor | None = None) -> Tensor:
        frames = [self._frame(x, None if box is None else box[i]) for i, x in enumerate(coords)]
        inputs, replaced = map(torch.stack, zip(*frames, strict=True))
        zero: Tensor | float = 0.0
        if not module_calls.is_transformed():  # `replaced` would hide a module that detaches
            inputs, zero = module_calls.watch(inputs, self._refuse_detached_inputs)
        arguments = [inputs[..., :3] / self.length_unit]
        if self.surroundings is not None:
            arguments.append(inputs[..., 3] / self.energy_unit)
            arguments.append(inputs[..., 4:] * (-self.length_unit / self.energy_unit))
        if self.batched:
            energies = self._call(len(coords), *arguments)
        else:
            own = ([each[i].clone() for each in arguments] for i in range(len(coords)))
            energies = torch.cat([self._call(1, *each) for each in own])
        return self.energy_unit * energies.to(replaced.dtype) - replaced + zero

    def _frame(self, coords: Tensor, box: Tensor | None) -> tuple[Tensor, Tensor]:
        """For each of the module's atoms: its position, the potential, and minus the field."""
        members, (inner, outer) = coords[self.members], coords[self.cuts].unbind(1)
        caps = inner
        if len(caps):
            bonds = vectors_between(inner, outer, box)
            caps = inner + bonds * (self.link_lengths / bonds.norm(dim=1))[:, None]
        whole = torch.cat([members[: self._real_atoms], caps, members[self._real_atoms :]])
        if box is not None:
            whole = whole + to_nearest_images(whole[:1].expand_as(whole), whole, box, None)
            _check_fits(whole.detach(), box.detach())
        shown = self._real_atoms + len(caps)
        if self.surroundings is None:
            return whole[:shown], coords.new_zeros((), dtype=torch.float64)
        slopes, replaced = self.surroundings(coords, box, whole, caps)
        return torch.cat([whole, slopes], 1)[:shown], replaced

    def _call(self, count: int, *arguments: Tensor) -> Tensor:
        energy, name = self.network(*arguments), module_calls.module_name(self.network)
        if not (isinstance(energy, Tensor) and energy.is_floating_point()):
            got = energy.dtype if isinstance(energy, Tensor) else type(energy).__name__
            raise TypeError(f"the module {name} must return a floating tensor, got {got}")
        if energy.numel() != count:
            raise ValueError(
                f"the module {name} must return one energy for each frame, got shape"
                f" {tuple(energy.shape)} for coords {tuple(arguments[0].shape)}"
            )
        return energy.reshape(count)

    def _refuse_detached_inputs(self) -> None:
        raise RuntimeError(
            "autograd finds no path from the inputs to the energy of the module"
            f" {module_calls.module_name(self.network)}, so its forces are unknown: it must not"
            " detach them, or use no_grad or NumPy"
        )


class RegionTerm(ModuleTerm):
    """It keeps the bonds that were removed, so that dynamics still moves molecules as one."""

    bonds: Tensor

    def __init__(self, energy: RegionEnergy, region: Region, periodic: bool | None) -> None:
        super().__init__(energy, batched=True, periodic=periodic)
        self._class_name = module_calls.module_name(energy.network)
        bonds = region.bonds[region.inside[region.bonds].any(1)]
        self.register_buffer("bonds", bonds, persistent=False)

    def links(self) -> Tensor:
        return self.bonds

    def __prepare_scriptable__(self) -> NoReturn:
        raise NotImplementedError("a model from replace_region cannot be compiled to TorchScript")


def _check_fits(whole: Tensor, box: Tensor) -> None:
    """The other terms leave out the nearest image of each pair. That must be the module's."""
    least_height = 1 / inverse(box).norm(dim=0).max()
    if 4 * (whole - whole.mean(0)).norm(dim=1).max() < least_height:
        return
    first, second = torch.triu_indices(len(whole), len(whole), 1, device=whole.device)
    if to_nearest_images(whole[first], whole[second], box, None).any():
        raise ValueError(
            "the region must fit within half the box, but some of its atoms are nearer to each"
            " other's images: use a larger box, or restrain molecules that drift apart"
        )
