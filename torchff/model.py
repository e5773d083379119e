"""A force field for one system: a sum of named terms."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from .reference.precision import widest
from .site_kinds import SiteKind
from .sites import SavedArray, VirtualSites
from .terms import ModuleTerm, Term, arrays
from .terms.arrays import Array
from .terms.base import add_up
from .terms.global_parameters import global_parameters
from .terms.hessian import MAX_ATOMS
from .terms.inputs import shape_text
from .terms.replay import Replayer, is_ordinary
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
    """A sum of terms, with its virtual sites, and the masses and constraints that dynamics needs.

    A module that is no `Term` is wrapped in a `ModuleTerm`. Constraints add no energy. With
    `masses`, the number of atoms in each call is checked.

    Rows of `coords` for `virtual_sites` are ignored, and get zero force. By default, a model has
    the sites of the models among its terms.
    """

    masses: Tensor | None
    constraint_pairs: Tensor
    constraint_lengths: Tensor

    site_atoms, site_links, site_kinds, site_periodic = (SavedArray() for _ in range(4))
    site_weights, site_positions, site_excess = (SavedArray() for _ in range(3))

    def __init__(
        self,
        terms: Mapping[str, nn.Module],
        *,
        masses: Array | None = None,
        constraint_pairs: Array = (),
        constraint_lengths: Array = (),
        virtual_sites: VirtualSites | SiteKind | Sequence[SiteKind] | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self._replayer = Replayer()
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
            device = arrays.choose_device(*(list(self.parameters()) or self.buffers()))
            self.virtual_sites = _choose_sites(virtual_sites, self.terms, dtype)
            self.to(device)
        _check_sites(self)

    def global_parameters(self) -> dict[str, nn.Parameter]:
        """The named scalars that the terms depend on, such as a λ."""
        return global_parameters(self)

    @torch.jit.export
    def place_sites(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        batch: Tensor | None = None,
        systems: int | None = None,
    ) -> Tensor:
        """The coordinates with the virtual sites in place. They can be differentiated."""
        return self._placed(coords, box, self._checked_offsets(coords, box, batch, systems))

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
        return arrays.first_real(self, self.constraint_lengths)

    def _rebuilt(self, terms: Mapping[str, nn.Module], masses: Array | None) -> "Model":
        like = self._sample()
        with torch.device(like.device):
            return Model(
                terms,
                masses=masses,
                constraint_pairs=self.constraint_pairs,
                constraint_lengths=self.constraint_lengths,
                virtual_sites=self.virtual_sites,
                dtype=like.dtype,
            ).to(like.device)

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        if self.virtual_sites is None:
            return self._sum_terms(coords, box, gradient, offsets)
        else:
            placed, shifts = self.virtual_sites(coords, box, offsets)
            total = self._sum_terms(placed, box, gradient, offsets)
            if gradient:
                total[1] = self.virtual_sites.spread(placed, shifts, total[1], box, offsets)
            return total

    def _placed(self, coords: Tensor, box: Tensor | None, offsets: Tensor | None) -> Tensor:
        if self.virtual_sites is not None:
            coords = self.virtual_sites(coords, box, offsets)[0]
        return coords

    def _without_sites(self, coords: Tensor) -> Tensor:
        """With zeros in the sites' rows, which may hold anything."""
        sites = self.virtual_sites
        return coords if sites is None else coords.index_fill(-2, sites.atoms, 0)

    def _has_own_position(self) -> Tensor:
        """For each of `masses`: whether it is that of an atom, and not of a site."""
        assert self.masses is not None
        every, sites = torch.ones_like(self.masses, dtype=torch.bool), self.virtual_sites
        return every if sites is None else every.index_fill(0, sites.atoms, False)

    def _sum_terms(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None
    ) -> list[Tensor]:
        parts: list[list[Tensor]] = []
        replayed = 0
        if not torch.jit.is_scripting():  # noqa: SIM102, for TorchScript to skip the branch
            if offsets is None and is_ordinary(coords, box) and not torch.is_grad_enabled():
                parts, replayed = self._replayer.first_terms(self, coords, box, gradient)
        for place, term in enumerate(self.terms.values()):
            if place >= replayed:
                parts.append(term.evaluate_batch(coords, box, gradient, offsets))  # type: ignore[operator]
        if len(parts) > 0:
            return add_up(parts)
        nothing = coords * 0
        energy = nothing.sum((-2, -1), dtype=widest(coords))
        if offsets is not None:
            energy = energy.repeat(len(offsets) - 1)
        return [energy, nothing][: 1 + int(gradient)]

    def _replayed_forces(self, coords: Tensor, box: Tensor | None) -> list[Tensor] | None:
        if is_ordinary(coords, box) and type(self) is Model:
            return self._replayer.energy_and_forces(self, coords, box)
        return None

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
        coords = self._placed(coords, box, offsets)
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
        moving = self._has_own_position()
        arrays.check_sign("masses", self.masses[moving], allow_zero=False)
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
        removed = remove_translations, remove_rotations
        return normal_modes(hessian, coords, self.masses, moving, *removed)

    def _systems(
        self, coords: Tensor, box: Tensor | None, batch: Tensor | None, systems: int | None
    ) -> Systems:
        given = super()._systems(coords, box, batch, systems)
        return given._replace(coords=self._without_sites(coords))  # the virial multiplies by them

    def _interactions(self, systems: Systems) -> dict[str, Interactions]:
        found, systems = {}, systems._replace(coords=self._placed(*systems))
        for name, term in self.terms.items():
            rows = cast(Term, term)._interactions(systems)
            if isinstance(rows, Interactions):
                found[name] = rows
            else:
                found |= {f"{name}.{part}": each for part, each in rows.items()}
        return found

    def _atom_energies(self, systems: Systems) -> Tensor:
        systems = systems._replace(coords=self._placed(*systems))
        shares = [cast(Term, term)._atom_energies(systems) for term in self.terms.values()]
        return sum(shares[1:], shares[0]) if shares else systems.coords[..., 0] * 0

    def _check_atoms(self, coords: Tensor) -> None:
        masses = self.masses
        if masses is not None and coords.shape[-2] != len(masses):
            raise ValueError(
                f"coords must hold the model's {len(masses)} atoms, got shape {shape_text(coords)}"
            )
        if self.virtual_sites is not None:
            self.virtual_sites.check_atoms(coords)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Term:
        self._replayer = Replayer()  # the old one would keep the old tensors alive
        return super()._apply(fn, recurse)

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in super().__getstate__().items() if name != "_replayer"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**state, "_replayer": Replayer()})


def _choose_sites(
    given: VirtualSites | SiteKind | Sequence[SiteKind] | None,
    terms: nn.ModuleDict,
    dtype: torch.dtype,
) -> VirtualSites | None:
    if given is None:
        nested = (each.virtual_sites for each in terms.values() if isinstance(each, Model))
        return max(filter(None, nested), key=lambda each: len(each.atoms), default=None)
    sites = given if isinstance(given, VirtualSites) else VirtualSites(given)
    return sites.to(dtype) if len(sites.atoms) else _choose_sites(None, terms, dtype)


def _check_sites(model: Model) -> None:
    sites = model.virtual_sites
    if sites is None or sites.atoms.is_meta:
        return
    atoms = sites.atoms.cpu()
    if (masses := model.masses) is not None:
        if sites._last_atom >= len(masses):
            raise ValueError(
                f"virtual sites must be among the model's {len(masses)} atoms, and so must their"
                f" parents, got atom {sites._last_atom}"
            )
        if len(heavy := atoms[masses.cpu()[atoms] > 0]):
            raise ValueError(
                f"a virtual site must have no mass, got {float(masses[int(heavy[0])]):g} for atom"
                f" {int(heavy[0])}"
            )
    for part in (each for each in all_terms(model) if isinstance(each, Model)):
        pairs = part.constraint_pairs.cpu()
        if len(held := pairs[torch.isin(pairs, atoms)]):
            raise ValueError(f"constraints must not hold a virtual site, got atom {int(held[0])}")
        inner = atoms if part.virtual_sites is None else part.virtual_sites.atoms.cpu()
        if len(unknown := inner[~torch.isin(inner, atoms)]):
            raise ValueError(
                "virtual_sites must include those of the models among the terms, got none for atom"
                f" {int(unknown[0])}"
            )


def all_terms(term: Term) -> Iterator[Term]:
    """Not those inside a user's module, which may number the atoms in its own way."""
    yield term
    for part in term.terms.values() if isinstance(term, Model) else ():
        assert isinstance(part, Term)
        yield from all_terms(part)
