"""The frames of a trajectory, kept on disk, and their energies a few at a time."""

from __future__ import annotations

import copy
import hashlib
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ...io import files
from ...io.frames import Frame
from ..geometry import bonds_of, checked_geometry
from ..targets.per_frame import ATOMS_AT_ONCE, predict

if TYPE_CHECKING:
    from ..forcefield.molecule import Molecule


class StoredFrames:
    """Memory holds only a few numbers for each frame. `frames` come with their numbers."""

    def __init__(
        self, molecule: Molecule, source: str, frames: Iterable[tuple[int, Frame]]
    ) -> None:
        self.molecule, self.source = molecule, source
        self._file = tempfile.TemporaryFile(prefix="torchff-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._rows = len(molecule.atomic_numbers) + 3  # the last three hold the box
        self.numbers: list[int] = []
        bonds, volumes, digest = bonds_of(molecule), [], hashlib.sha256()
        for number, (coords, box) in frames:
            with files.blame(f"{source}, frame {number}"):
                whole = checked_geometry(molecule, bonds, coords, box)
            cell = np.zeros((3, 3)) if box is None else box
            record = np.concatenate([whole, cell], dtype=np.float64).tobytes()
            self._file.write(record)
            digest.update(record)
            self.numbers.append(number)
            volumes.append(abs(np.linalg.det(cell)))
        self.volumes, self.digest = torch.from_numpy(np.array(volumes)), digest.hexdigest()
        self._known: tuple[Tensor, Tensor] | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def read(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray | None]:
        records = np.empty((stop - start, self._rows, 3))
        self._file.seek(start * records[0].nbytes)
        self._file.readinto(records.data)
        return records[:, :-3], None if self.molecule.box is None else records[:, -3:]

    def energies(self) -> Tensor:
        """(F,), in float64 on the CPU, with first derivatives for the parameters."""
        return _Energies.apply(self, self.molecule._slot_values())

    def _chunks(self, values: Tensor) -> Iterator[tuple[slice, Tensor]]:
        molecule = copy.copy(self.molecule)
        molecule._slot_values = lambda: values
        size = max(1, ATOMS_AT_ONCE // self._rows)
        for start in range(0, len(self), size):
            stop = min(start + size, len(self))
            yield slice(start, stop), predict(molecule, *self.read(start, stop)).energy

    def _energies_at(self, values: Tensor) -> Tensor:
        """Several properties of one liquid share a pass over its frames."""
        if self._known is None or not torch.equal(self._known[0], values):
            energies = torch.cat([energy.cpu().double() for _, energy in self._chunks(values)])
            self._known = values.clone(), energies
        return self._known[1].clone()


class _Energies(torch.autograd.Function):
    """Of the force field's `values`. It keeps no graph: backward evaluates each chunk again."""

    @staticmethod
    def forward(ctx: Any, frames: StoredFrames, values: Tensor) -> Tensor:
        ctx.frames = frames
        ctx.save_for_backward(values)
        return frames._energies_at(values.detach())

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[None, Tensor]:
        if torch.is_grad_enabled():
            raise RuntimeError("a reweighted property has first derivatives only")
        values = ctx.saved_tensors[0].detach().requires_grad_()
        total = torch.zeros_like(values)
        with torch.enable_grad():
            for rows, energy in ctx.frames._chunks(values):
                if not energy.requires_grad:  # the molecule uses no trained parameter
                    break
                own = slopes[rows].to(energy)
                total += torch.autograd.grad(energy, values, own, materialize_grads=True)[0]
        return None, total
