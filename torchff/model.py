"""A force field for one system: a sum of named terms."""

from collections.abc import Iterator, Mapping
from typing import cast

import torch
from torch import Tensor, nn

from .reference.precision import widest
from .terms import ModuleTerm, Term, arrays
from .terms.arrays import Array
from .terms.base import add_up
from .terms.hessian import MAX_ATOMS
from .terms.inputs import shape_text
from .terms.systems import Interactions, Systems
from .vibrations import NormalModes, normal_modes


def _as_terms(modules: Mapping[str, nn.Module]) -> dict[str, Term]:
    if not isinstance(modules, Mapping):
        raise TypeError(f"terms must map names to terms, got {type(modules).__name__}")
    terms = {}
    for name, module in modules.items():
        if not isinstance(module, nn.Module):
            raise TypeError(
                f"term {name!r} must be a torchff.Term or an nn.Module, got {type(module).__name__}"
            )
        try:
            terms[name] = module if isinstance(module, Term) else ModuleTerm(module)
        except TypeError as error:
            raise TypeError(f"term {name!r}: {error}") from None
    return terms


def _dtype_names(module: nn.Module) -> list[str]:
    dtypes = {each.dtype for each in module.parameters() if each.is_floating_point()}
    return sorted(str(dtype).removeprefix("torch.") for dtype in dtypes)


class Model(Term):
    """A sum of terms, with the masses and distance constraints that dynamics needs.

    A module that is no `Term` is wrapped in a `ModuleTerm`. Constraints add no energy. With
    `masses`, the number of atoms in each call is checked.
    """

    masses: Tensor | None
    constraint_pairs: Tensor
    constraint_lengths: Tensor

    def __init__(
        self,
        terms: Mapping[str, nn.Module],
        *,
        masses: Array | None = None,
        constraint_pairs: Array = (),
        constraint_lengths: Array = (),
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        try:
            self.terms = nn.ModuleDict(_as_terms(terms))
        except KeyError as error:
            raise ValueError(f"terms must have names that suit a module: {error.args[0]}") from None
        if dtype is None and len(dtypes := _dtype_names(self)) > 1:
            raise ValueError(
                f"terms must share one dtype, got {' and '.join(dtypes)}: pass `dtype`"
            )
        dtype = arrays.choose_dtype(dtype, *self.parameters())
        self.terms.to(dtype)

        masses = None if masses is None else arrays.reals("masses", masses, None, dtype=dtype)
        limit = None if masses is None else len(masses)
        pairs = arrays.indices("constraint_pairs", constraint_pairs, None, 2, limit=limit)
        lengths = arrays.reals("constraint_lengths", constraint_lengths, len(pairs), dtype=dtype)
        if masses is not None:
            arrays.check_sign("masses", masses, allow_zero=True)
        arrays.check_sign("constraint_lengths", lengths, allow_zero=False)
        arrays.unique_pairs("constraint_pairs", pairs)  # refuses an atom paired with itself
        self.register_buffer("masses", masses)
        self.register_buffer("constraint_pairs", pairs)
        self.register_buffer("constraint_lengths", lengths)
        # Terms that were put on the CPU stay there, whatever the default device is.
        with torch.device("cpu"):
            self.to(arrays.choose_device(*(list(self.parameters()) or self.buffers())))

    def with_terms(self, terms: Mapping[str, nn.Module]) -> "Model":
        """A new model with these terms too. It shares the old ones, and moves the new to them."""
        added, like = _as_terms(terms), self._sample()
        own = str(like.dtype).removeprefix("torch.")
        for name, term in added.items():
            if name in self.terms:
                raise ValueError(f"the model already has a term named {name!r}")
            if others := [each for each in _dtype_names(term) if each != own]:
                raise ValueError(
                    f"term {name!r} must be {own}, like the model, got {others[0]}:"
                    " build it in that dtype, or convert it with `.to`"
                )
        moved = {name: term.to(like.device) for name, term in added.items()}
        return self._rebuilt({**self.terms, **moved}, self.masses)

    def _sample(self) -> Tensor:
        """A tensor of the model's dtype and device."""
        reals = (each for each in self.parameters() if each.is_floating_point())
        return next(reals, self.constraint_lengths)

    def _rebuilt(self, terms: Mapping[str, nn.Module], masses: Array | None) -> "Model":
        like = self._sample()
        with torch.device(like.device):
            return Model(
                terms,
                masses=masses,
                constraint_pairs=self.constraint_pairs,
                constraint_lengths=self.constraint_lengths,
                dtype=like.dtype,
            ).to(like.device)

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        parts: list[list[Tensor]] = []
        for term in self.terms.values():
            parts.append(term.evaluate_batch(coords, box, gradient, offsets))  # type: ignore[operator]
        if len(parts) > 0:
            return add_up(parts)
        nothing = coords * 0
        energy = nothing.sum((-2, -1), dtype=widest(coords))
        if offsets is not None:
            energy = energy.repeat(len(offsets) - 1)
        return [energy, nothing][: 1 + int(gradient)]

    @torch.jit.export
    def energy_terms(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> dict[str, Tensor]:
        """The energy of each term, by name."""
        offsets = self._checked_offsets(coords, box, batch, systems)
        energies: dict[str, Tensor] = {}
        for name, term in self.terms.items():
            energy = term.evaluate_batch(coords, box, False, offsets)[0]  # type: ignore[operator]
            energies[name] = energy.to(coords.dtype)
        return energies

    def normal_modes(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        *,
        remove_translations: bool = True,
        remove_rotations: bool | None = None,
        max_atoms: int = MAX_ATOMS,
    ) -> NormalModes:
        """Harmonic frequencies and modes. By default, rotations go unless a term uses the box."""
        if self.masses is None or not len(self.masses):
            raise ValueError("the model must have masses for normal modes, got none")
        arrays.check_sign("masses", self.masses, allow_zero=False)
        parts = [each for each in self.modules() if isinstance(each, Term)]
        if count := sum(len(each.constraint_pairs) for each in parts if isinstance(each, Model)):
            raise ValueError(
                f"the model must have no constraints for normal modes, got {count}:"
                " build it with flexible bonds and water"
            )
        if remove_rotations is None:
            terms = (each for each in parts if not isinstance(each, Model))
            remove_rotations = box is None or all(term.periodic is False for term in terms)
        hessian = self.hessian(coords, box, max_atoms=max_atoms)
        return normal_modes(hessian, coords, self.masses, remove_translations, remove_rotations)

    def _interactions(self, systems: Systems) -> dict[str, Interactions]:
        found = {}
        for name, term in self.terms.items():
            rows = cast(Term, term)._interactions(systems)
            if isinstance(rows, Interactions):
                found[name] = rows
            else:
                found |= {f"{name}.{part}": each for part, each in rows.items()}
        return found

    def _atom_energies(self, systems: Systems) -> Tensor:
        shares = [cast(Term, term)._atom_energies(systems) for term in self.terms.values()]
        return sum(shares[1:], shares[0]) if shares else systems.coords[..., 0] * 0

    def _check_atoms(self, coords: Tensor) -> None:
        masses = self.masses
        if masses is not None and coords.shape[-2] != len(masses):
            raise ValueError(
                f"coords must hold the model's {len(masses)} atoms, got shape {shape_text(coords)}"
            )


def all_terms(term: Term) -> Iterator[Term]:
    """Not those inside a user's module, which may number the atoms in its own way."""
    yield term
    for part in term.terms.values() if isinstance(term, Model) else ():
        assert isinstance(part, Term)
        yield from all_terms(part)
