"""Builds the hybrid model."""

from __future__ import annotations

import copy
from collections.abc import Collection

from torch import nn

from ...io.units import stated_units
from ...model import Model
from ...terms import Nonbonded, Term, arrays, module_calls
from ...terms.arrays import Array
from .region import find_region
from .removal import remove_region, round_charges, terms_to_divide
from .surroundings import Surroundings
from .term import RegionEnergy, RegionTerm

_ARGUMENTS = {"electrostatic": ("coords", "potential", "field"), "mechanical": ("coords",)}


def replace_region(
    model: Model,
    atoms: Array,
    module: nn.Module,
    *,
    embedding: str = "electrostatic",
    links: Array = (),
    link_length: Array = 0.109,
    length_unit: str = "nm",
    energy_unit: str = "kJ/mol",
    batched: bool = False,
    keep: Collection[str] = (),
    name: str = "ml",
) -> Model:
    """A copy of `model` in which `module` gives the energy of `atoms`. The module is not copied.

    Args:
        module: `module(coords, potential, field)` gives the region's own energy and its Coulomb
            energy with the rest. It gets `atoms` in their order, and then a hydrogen for each link.
        embedding: Under "mechanical", `module(coords)` gives the region's own energy alone, and
            the force field's charges meet the rest.
        links: (L, 2): the inner and the outer atom of each covalent bond that is cut.
        link_length: From the inner atom to the hydrogen, in nm: a number, or one for each link.
        length_unit: The module's unit of length, such as "angstrom".
        energy_unit: Its unit of energy, such as "eV". Charge is always in e.
        batched: Whether the module takes frames, with a first axis B, and gives (B,).
        keep: The names of terms to leave whole.
        name: That of the new term.
    """
    _check_module(module, embedding)
    units = stated_units(energy_unit, length_unit, None, None, None)
    region, like = find_region(model, atoms, links), model._sample()
    if any(isinstance(each, RegionTerm) for each in model.modules()):
        raise ValueError(
            "model must have no region yet, got one from replace_region: give the atoms of both"
            " to one call"
        )
    lengths = arrays.reals_on_cpu("link_length", link_length, len(region.links), dtype=like.dtype)
    arrays.check_sign("link_length", lengths, allow_zero=False)

    rest, embedded = copy.deepcopy(model), embedding == "electrostatic"
    terms = terms_to_divide(rest, keep)
    remove_region(rest, terms, region, embedded)
    surroundings = None
    if embedded:
        source = _charged_term(terms)
        round_charges(source, region)
        surroundings = Surroundings(source, region)
    energy = RegionEnergy(
        module, region, surroundings, lengths, units.length, units.energy, batched
    )
    return rest.with_terms({name: RegionTerm(energy, region, _periodic(terms))})


def _check_module(module: nn.Module, embedding: str) -> None:
    if embedding not in _ARGUMENTS:
        raise ValueError(f"embedding must be one of {tuple(_ARGUMENTS)}, got {embedding!r}")
    if not isinstance(module, nn.Module):
        raise TypeError(f"module must be an nn.Module, got {type(module).__name__}")
    signature, arguments = module_calls.forward_signature(module), _ARGUMENTS[embedding]
    try:
        signature.bind(*arguments)
    except TypeError:
        raise TypeError(
            f"the forward of {module_calls.module_name(module)} must take ({', '.join(arguments)})"
            f" under {embedding} embedding, got {signature}"
        ) from None


def _charged_term(terms: dict[str, Term]) -> Nonbonded:
    every = {name: term for name, term in terms.items() if isinstance(term, Nonbonded)}
    charged = [name for name, term in every.items() if term.charges.any()] or list(every)[:1]
    if len(charged) != 1:
        raise ValueError(
            "electrostatic embedding needs the model's charges in one Nonbonded term that is not"
            f" kept whole, got {charged or 'none'}"
        )
    return every[charged[0]]


def _periodic(terms: dict[str, Term]) -> bool | None:
    uses = {term.periodic for term in terms.values() if not isinstance(term, Model)}
    return True if True in uses else False if uses == {False} else None
