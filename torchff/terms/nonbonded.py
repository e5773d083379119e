"""Lennard-Jones and electrostatics between all atoms, with their exceptions."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..reference.geometry import symmetric
from . import arrays
from .arrays import Array
from .base import add_up
from .electrostatics import COULOMB_CONSTANT, PME, ReactionField
from .meshes import fit_mesh
from .pairs import PairTerm


class ScaledPairs(NamedTuple):
    """Pairs, usually 1-4, that interact through the atoms' own parameters, scaled down."""

    pairs: Array
    coulomb: float = 1 / 1.2
    lennard_jones: float = 0.5


class Exceptions(NamedTuple):
    """Pairs that have parameters of their own."""

    pairs: Array
    charge_products: Array
    sigma: Array
    epsilon: Array


class Nonbonded(PairTerm):
    """Lennard-Jones plus Coulomb, as in OpenMM's NonbondedForce.

    `sigma` and `epsilon` are (N,) and combine by the Lorentz-Berthelot rule, or are symmetric
    (T, T) tables that `atom_types` indexes. `electrostatics` is None for plain 1/r.

    Scaled pairs and exceptions need not be repeated in `exclusions`. They interact by plain 1/r,
    at any distance and with no switch. Like excluded pairs under PME, they use the nearest image,
    or the coordinates as given if `periodic_exceptions` is false.
    """

    atom_types: Tensor | None
    scaled_pairs: Tensor
    exception_pairs: Tensor
    has_lennard_jones: Tensor

    def __init__(
        self,
        charges: Array,
        sigma: Array,
        epsilon: Array,
        *,
        cutoff: float | None = None,
        electrostatics: ReactionField | PME | None = None,
        atom_types: Array | None = None,
        switch_distance: float | None = None,
        dispersion_correction: bool = False,
        exclusions: Array = (),
        scaled_pairs: ScaledPairs | None = None,
        exceptions: Exceptions | None = None,
        coulomb_constant: float = COULOMB_CONSTANT,
        skin: float | None = None,
        periodic: bool | None = None,
        periodic_exceptions: bool = True,
        dtype: torch.dtype | None = None,
    ) -> None:
        dtype = arrays.choose_dtype(dtype, charges, sigma, epsilon)
        charges = arrays.parameter("charges", charges, None, dtype=dtype)
        atoms = len(charges)
        _check_kind("scaled_pairs", scaled_pairs, ScaledPairs)
        _check_kind("exceptions", exceptions, Exceptions)
        scaled = scaled_pairs or ScaledPairs(())
        exceptions = exceptions or Exceptions((), (), (), ())
        special = {"scaled_pairs": scaled.pairs, "exceptions": exceptions.pairs}
        one_four, listed, excluded = (
            arrays.indices(name, pairs, None, 2, limit=atoms)
            for name, pairs in {**special, "exclusions": exclusions}.items()
        )
        replaced = torch.cat([one_four, listed.to(one_four.device)])
        if len(arrays.unique_pairs("scaled_pairs and exceptions", replaced)) != len(replaced):
            raise ValueError("scaled_pairs and exceptions must hold each pair once, got a repeat")

        _check_options(cutoff, electrostatics, switch_distance, dispersion_correction, periodic)
        if isinstance(electrostatics, PME) or dispersion_correction:
            periodic = True
        excluded = torch.cat([excluded, replaced.to(excluded.device)])
        super().__init__(atoms, cutoff, excluded, skin, periodic)

        self.electrostatics = electrostatics
        self.switch_distance = switch_distance
        self.dispersion_correction = dispersion_correction
        self.coulomb_constant = arrays.number("coulomb_constant", coulomb_constant)
        self.periodic_exceptions = periodic_exceptions
        self.charges = charges
        self._set_lennard_jones(sigma, epsilon, atom_types, dtype)

        self.register_buffer("scaled_pairs", one_four)
        self.coulomb_scale = arrays.number("scaled_pairs.coulomb", scaled.coulomb)
        self.lennard_jones_scale = arrays.number("scaled_pairs.lennard_jones", scaled.lennard_jones)

        def exception_values(name: str) -> nn.Parameter:
            values = getattr(exceptions, name)
            return arrays.parameter(f"exceptions.{name}", values, len(listed), dtype=dtype)

        self.register_buffer("exception_pairs", listed)
        self.exception_charge_products = exception_values("charge_products")
        self.exception_sigma = exception_values("sigma")
        self.exception_epsilon = exception_values("epsilon")
        self.to(arrays.choose_device(*self.parameters(), *self.buffers()))

    def _set_lennard_jones(
        self, sigma: Array, epsilon: Array, atom_types: Array | None, dtype: torch.dtype
    ) -> None:
        if atom_types is None:
            self.sigma = arrays.parameter("sigma", sigma, self.num_atoms, dtype=dtype)
            self.epsilon = arrays.parameter("epsilon", epsilon, self.num_atoms, dtype=dtype)
            arrays.check_sign("epsilon", self.epsilon, allow_zero=True)
            attracts = self.epsilon != 0
        else:
            self.sigma = arrays.type_table("sigma", sigma, None, dtype)
            size = len(self.sigma)
            self.epsilon = arrays.type_table("epsilon", epsilon, size, dtype)
            atom_types = arrays.indices("atom_types", atom_types, self.num_atoms, limit=size)
            attracts = (self.epsilon != 0).any(1).to(atom_types.device)[atom_types]
        self.register_buffer("atom_types", atom_types)
        self.register_buffer("has_lennard_jones", attracts, persistent=False)

    def evaluate(self, coords: Tensor, box: Tensor | None, gradient: bool) -> list[Tensor]:
        native, wanted = torch.ops.torchff, int(gradient)
        box = self.own_box(box)
        exception_box = box if self.periodic_exceptions else None
        charges, constant, types = self.charges, self.coulomb_constant, self.atom_types
        # Symmetric gradients keep the tables symmetric under training.
        sigma, epsilon = (
            values if types is None else symmetric(values) for values in (self.sigma, self.epsilon)
        )
        method = self.electrostatics
        alpha = method.alpha if isinstance(method, PME) else None
        dielectric = method.dielectric if isinstance(method, ReactionField) else None

        clusters = self.clusters(coords, box, self.has_lennard_jones)
        parts = [
            native.compute_nonbonded_energy_from_clusters_and_gradients(
                wanted, coords, clusters, box, sigma, epsilon, charges, constant, self.cutoff,
                types, self.switch_distance, alpha, dielectric,
            ),
        ]  # fmt: skip
        if len(self.scaled_pairs):  # on a GPU, even an empty call costs several launches
            parts.append(
                native.compute_nonbonded_energy_from_atom_pairs_and_gradients(
                    wanted, coords, self.scaled_pairs, exception_box, sigma, epsilon, charges,
                    constant * self.coulomb_scale, math.inf, False, types, None,
                    self.lennard_jones_scale,
                )
            )  # fmt: skip
        if len(self.exception_pairs) or torch.is_grad_enabled():  # no parameter is left unused
            parts.append(
                native.compute_nonbonded_exception_energy_and_gradients(
                    wanted, coords, self.exception_pairs, exception_box, self.exception_sigma,
                    self.exception_epsilon, self.exception_charge_products, constant,
                )
            )  # fmt: skip
        if isinstance(method, PME):
            if box is None:
                raise ValueError("box must have shape (3, 3) for PME, got None")
            method, spacing = fit_mesh(method, box)
            waves = native.compute_pme_energy_and_gradients(
                wanted, coords, box, charges, method.mesh, alpha, method.order, constant, spacing
            )
            parts += [
                waves,
                native.compute_ewald_exclusion_energy_and_gradients(
                    wanted, coords, self.exclusions, exception_box, charges, constant, alpha
                ),
            ]
        total = add_up(parts)
        if self.dispersion_correction:
            (tail,) = native.compute_lennard_jones_tail_energy_and_gradients(
                0, box, sigma, epsilon, self.cutoff, types, self.switch_distance
            )
            total[0] = total[0] + tail
        return total

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, electrostatics={self.electrostatics}"


def _check_kind(name: str, value: object, kind: type) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"{name} must be a torchff.{kind.__name__}, got {type(value).__name__}")


def _check_options(
    cutoff: float | None,
    electrostatics: object,
    switch_distance: float | None,
    dispersion_correction: bool,
    periodic: bool | None,
) -> None:
    if not isinstance(electrostatics, ReactionField | PME | None):
        raise ValueError(
            f"electrostatics must be a ReactionField, a PME or None, got {electrostatics!r}"
        )
    options = {
        "electrostatics": electrostatics is not None,
        "switch_distance": switch_distance is not None,
        "dispersion_correction": dispersion_correction,
    }
    for name, given in options.items():
        if given and cutoff is None:
            raise ValueError(f"cutoff must be a number when {name} is given, got None")
    if switch_distance is not None and cutoff is not None and not 0 < switch_distance < cutoff:
        raise ValueError(
            f"switch_distance must be between 0 and the cutoff, {cutoff}, got {switch_distance}"
        )
    if periodic is False and (isinstance(electrostatics, PME) or dispersion_correction):
        raise ValueError("periodic must be true for PME or the dispersion correction, got False")
