"""Terms that index the coordinates in PyTorch, where no kernel would name a bad index."""

from typing import Any

from torch import Tensor

from .base import Term
from .inputs import shape_text


class IndexingTerm(Term):
    """One that names its atoms, and so takes any coords that hold the last of them."""

    def _used_atoms(self) -> Tensor:
        return self.get_buffer("atoms")

    def _note_last_atom(self) -> None:
        """Kept on the host, so that a call checks its coords without waiting for a GPU."""
        used = self._used_atoms()
        self._last_atom = int(used.max()) if used.numel() else -1

    def _check_last_atom(self, coords: Tensor) -> None:
        if coords.shape[-2] <= self._last_atom:
            raise ValueError(
                f"coords must hold the atom {self._last_atom} of {self._class_name},"
                f" got shape {shape_text(coords)}"
            )

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        super()._load_from_state_dict(*arguments, **options)
        self._note_last_atom()
