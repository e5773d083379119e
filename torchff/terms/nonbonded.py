"""Lennard-Jones and electrostatics between all atoms, with their exceptions."""

import math

import torch
from torch import Tensor, nn

from ..reference.geometry import symmetric
from ..reference.nonbonded import c6_roots
from . import arrays, nonbonded_parts
from .arrays import Array
from .base import Term, add_up
from .electrostatics import COULOMB_CONSTANT, PME, Ewald, ReactionField
from .meshes import Method, choose_method
from .nonbonded_options import (
    Exceptions,
    ScaledPairs,
    check_combining_rule,
    check_kind,
    check_options,
    check_reciprocal_space,
)
from .pairs import PairTerm
from .systems import Interactions, Systems
from .tails import tail_box


class Nonbonded(PairTerm):
    """Lennard-Jones plus Coulomb, as in OpenMM's NonbondedForce.

    `sigma` and `epsilon` are (N,) and combine by `combining_rule`, or are symmetric (T, T) tables
    that `atom_types` indexes. `electrostatics` is None for plain 1/r. `dispersion_pme` sums the
    attraction beyond the cutoff on a mesh of its own, as OpenMM's LJPME does. Without
    `direct_space`, only the sums over waves and their self terms are left.

    Scaled pairs and exceptions need not be repeated in `exclusions`. They interact by plain 1/r,
    at any distance and with no switch. Like excluded pairs under PME, they use the nearest image,
    or the coordinates as given if `periodic_exceptions` is false.
    """

    __jit_ignored_attributes__ = (*Term.__jit_ignored_attributes__, "dispersion_pme")  # type: ignore[assignment]

    atom_types: Tensor | None
    scaled_pairs: Tensor
    exception_pairs: Tensor
    has_lennard_jones: Tensor
    _script_method: Method
    _script_dispersion: Method

    def __init__(
        self,
        charges: Array,
        sigma: Array,
        epsilon: Array,
        *,
        cutoff: float | None = None,
        electrostatics: ReactionField | PME | Ewald | None = None,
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
        combining_rule: str = "lorentz-berthelot",
        dispersion_pme: PME | None = None,
        direct_space: bool = True,
        dtype: torch.dtype | None = None,
    ) -> None:
        dtype = arrays.choose_dtype(dtype, charges, sigma, epsilon)
        charges = arrays.parameter("charges", charges, None, dtype=dtype)
        atoms = len(charges)
        check_kind("scaled_pairs", scaled_pairs, ScaledPairs)
        check_kind("exceptions", exceptions, Exceptions)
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

        check_options(cutoff, electrostatics, switch_distance, dispersion_correction, periodic)
        check_combining_rule(combining_rule, atom_types is not None)
        check_reciprocal_space(
            electrostatics, dispersion_pme, direct_space, atom_types=atom_types is not None,
            switch_distance=switch_distance is not None,
            dispersion_correction=dispersion_correction,
        )  # fmt: skip
        if isinstance(electrostatics, PME | Ewald) or dispersion_correction:
            periodic = True
        excluded = torch.cat([excluded, replaced.to(excluded.device)])
        super().__init__(atoms, cutoff, excluded, skin, periodic)

        self.electrostatics = electrostatics
        self.combining_rule = combining_rule
        self.dispersion_pme = dispersion_pme
        self.direct_space = direct_space
        self.switch_distance = None if switch_distance is None else float(switch_distance)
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
        arrays.gather_on_device(self)

    def _set_lennard_jones(
        self, sigma: Array, epsilon: Array, atom_types: Array | None, dtype: torch.dtype
    ) -> None:
        if atom_types is None:
            self.sigma = arrays.parameter("sigma", sigma, self.num_atoms, dtype=dtype)
            self.epsilon = arrays.parameter("epsilon", epsilon, self.num_atoms, dtype=dtype)
            arrays.check_sign("epsilon", self.epsilon, allow_zero=True)
            if self._is_geometric():
                arrays.check_sign("sigma", self.sigma, allow_zero=True)
            attracts = self.epsilon != 0
        else:
            self.sigma = arrays.type_table("sigma", sigma, None, dtype)
            size = self.sigma.shape[-1]
            self.epsilon = arrays.type_table("epsilon", epsilon, self.sigma, dtype)
            atom_types = arrays.indices("atom_types", atom_types, self.num_atoms, limit=size)
            in_any_table = (self.epsilon != 0).movedim(-1, 0).flatten(1).any(1)
            attracts = in_any_table.to(atom_types.device)[atom_types]
        self.register_buffer("atom_types", atom_types)
        self.register_buffer("has_lennard_jones", attracts, persistent=False)

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        box, wanted = self.own_box(box), int(gradient)
        charges, sigma, epsilon = self._atom_values()
        method, dispersion = self._methods(box)
        parts: list[list[Tensor]] = []
        if self.direct_space:
            parts += self._direct(
                wanted, coords, box, sigma, epsilon, charges, method, dispersion, offsets
            )
            pairs = self.exception_pairs
            if len(pairs) > 0 or torch.is_grad_enabled():  # no parameter is left unused
                products, own_sigma, own_epsilon = self._exception_values()
                parts.append(
                    self._listed(
                        wanted, coords, pairs, box, own_sigma, own_epsilon, products, offsets
                    )
                )
        parts += self._ewald(wanted, wanted, coords, box, charges, method, offsets)
        if dispersion.alpha is not None:
            roots = c6_roots(sigma, epsilon)
            parts += self._dispersion(wanted, wanted, coords, box, roots, dispersion, offsets)
        total = add_up(parts)
        if self.dispersion_correction and self.direct_space:
            sigma, epsilon = self._tail_values(sigma, epsilon)
            total[0] = total[0] + self._tail(0, coords, box, sigma, epsilon, offsets)[0]
        return total

    def _atom_values(self) -> tuple[Tensor, Tensor, Tensor]:
        """The charges, σ and ε that the kernels get."""
        if self.atom_types is None:
            return self.charges, self.sigma, self.epsilon
        # Symmetric gradients keep the tables symmetric under training.
        return self.charges, symmetric(self.sigma), symmetric(self.epsilon)

    def _exception_values(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.exception_charge_products, self.exception_sigma, self.exception_epsilon

    def _tail_values(self, sigma: Tensor, epsilon: Tensor) -> tuple[Tensor, Tensor]:
        return sigma, epsilon

    def _is_geometric(self) -> bool:
        return self.combining_rule == "geometric"

    def _methods(self, box: Tensor | None) -> tuple[Method, Method]:
        """For the charges, and for dispersion."""
        if torch.jit.is_scripting():
            return self._script_method, self._script_dispersion
        else:
            return choose_method(self.electrostatics, box), choose_method(self.dispersion_pme, box)

    def _direct(
        self, wanted: int, coords: Tensor, box: Tensor | None, sigma: Tensor, epsilon: Tensor,
        charges: Tensor, method: Method, dispersion: Method, offsets: Tensor | None,
    ) -> list[list[Tensor]]:  # fmt: skip
        """The pairs within the cutoff, and the scaled pairs."""
        constant, types, scaled = self.coulomb_constant, self.atom_types, self.scaled_pairs
        clusters = self.clusters(coords, box, self.has_lennard_jones, offsets)
        parts = [
            torch.ops.torchff.compute_nonbonded_energy_from_clusters_and_gradients(
                wanted, coords, clusters, box, sigma, epsilon, charges, constant, self.cutoff,
                types, self.switch_distance, method.alpha, method.dielectric, self._is_geometric(),
                dispersion.alpha, offsets,
            ),
        ]  # fmt: skip
        if len(scaled) > 0:  # on a GPU, even an empty call costs several launches
            parts.append(
                torch.ops.torchff.compute_nonbonded_energy_from_atom_pairs_and_gradients(
                    wanted, coords, scaled, self._exception_box(box), sigma, epsilon, charges,
                    constant * self.coulomb_scale, math.inf, False, types, None,
                    self.lennard_jones_scale, self._is_geometric(), offsets,
                )
            )  # fmt: skip
        return parts

    def _listed(
        self, wanted: int, coords: Tensor, pairs: Tensor, box: Tensor | None, sigma: Tensor,
        epsilon: Tensor, products: Tensor, offsets: Tensor | None,
    ) -> list[Tensor]:  # fmt: skip
        return torch.ops.torchff.compute_nonbonded_exception_energy_and_gradients(
            wanted, coords, pairs, self._exception_box(box), sigma, epsilon, products,
            self.coulomb_constant, offsets,
        )  # fmt: skip

    def _ewald(
        self, of_mesh: int, of_exclusions: int, coords: Tensor, box: Tensor | None,
        charges: Tensor, method: Method, offsets: Tensor | None,
    ) -> list[list[Tensor]]:  # fmt: skip
        """The sum over waves and what takes the exclusions out of it. Each has its `wanted`."""
        alpha, constant = method.alpha, self.coulomb_constant
        if alpha is None:
            return []
        if box is None:
            raise ValueError("box must have shape (3, 3) for PME or Ewald, got None")
        if method.order == 0:
            waves = torch.ops.torchff.compute_ewald_energy_and_gradients(
                of_mesh, coords, box, charges, method.mesh, alpha, constant, offsets
            )
        else:
            waves = torch.ops.torchff.compute_pme_energy_and_gradients(
                of_mesh, coords, box, charges, method.mesh, alpha, method.order, constant,
                method.max_spacing, offsets,
            )  # fmt: skip
        if not self.direct_space:
            return [waves]
        excluded = torch.ops.torchff.compute_ewald_exclusion_energy_and_gradients(
            of_exclusions, coords, self.exclusions, self._exception_box(box), charges, constant,
            alpha, offsets,
        )  # fmt: skip
        return [waves, excluded]

    def _dispersion(
        self, of_mesh: int, of_exclusions: int, coords: Tensor, box: Tensor | None, roots: Tensor,
        method: Method, offsets: Tensor | None,
    ) -> list[list[Tensor]]:  # fmt: skip
        """The same two parts for dispersion."""
        alpha = method.alpha
        assert alpha is not None
        assert box is not None
        waves = torch.ops.torchff.compute_dispersion_pme_energy_and_gradients(
            of_mesh, coords, box, roots, method.mesh, alpha, method.order, method.max_spacing,
            offsets,
        )  # fmt: skip
        if not self.direct_space:
            return [waves]
        excluded = torch.ops.torchff.compute_dispersion_exclusion_energy_and_gradients(
            of_exclusions, coords, self.exclusions, self._exception_box(box), roots, alpha, offsets
        )
        return [waves, excluded]

    def _tail(
        self, wanted: int, coords: Tensor, box: Tensor | None, sigma: Tensor, epsilon: Tensor,
        offsets: Tensor | None,
    ) -> list[Tensor]:  # fmt: skip
        return torch.ops.torchff.compute_lennard_jones_tail_energy_and_gradients(
            wanted, tail_box(coords, box), sigma, epsilon, self.cutoff, self.atom_types,
            self.switch_distance, self._is_geometric(), offsets,
        )  # fmt: skip

    def _exception_box(self, box: Tensor | None) -> Tensor | None:
        return box if self.periodic_exceptions else None

    def _interactions(self, systems: Systems) -> dict[str, Interactions]:
        return nonbonded_parts.interactions(self, systems._replace(box=self.own_box(systems.box)))

    def _atom_energies(self, systems: Systems) -> Tensor:
        return nonbonded_parts.atom_energies(self, systems._replace(box=self.own_box(systems.box)))

    def __prepare_scriptable__(self) -> Term:
        self._script_method, self._script_dispersion = self._methods(None)
        return super().__prepare_scriptable__()

    def extra_repr(self) -> str:
        text = f"{super().extra_repr()}, electrostatics={self.electrostatics}"
        return f"{text}, dispersion_pme={self.dispersion_pme}" if self.dispersion_pme else text
