"""Lennard-Jones and Coulomb between listed pairs, such as CHARMM's 1-4 pairs."""

import torch
from torch import Tensor, nn

from . import arrays
from .arrays import Array
from .bonded import BondedTerm
from .electrostatics import COULOMB_CONSTANT
from .systems import Interactions, Systems

_EPSILON_AND_PRODUCTS = 1 << 4 | 1 << 5  # bits of `wanted`


class ListedPairs(BondedTerm):
    """4ε·((σ/r)¹² − (σ/r)⁶) + coulomb_constant·charge_products/r, at any distance."""

    sigma: nn.Parameter
    epsilon: nn.Parameter
    charge_products: nn.Parameter

    def __init__(
        self,
        atoms: Array,
        sigma: Array,
        epsilon: Array,
        charge_products: Array = 0.0,
        *,
        coulomb_constant: float = COULOMB_CONSTANT,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(
            atoms, 2, periodic, dtype, sigma=sigma, epsilon=epsilon, charge_products=charge_products
        )
        self.coulomb_constant = arrays.number("coulomb_constant", coulomb_constant)

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        return self._pairs(int(gradient), coords, box, self.epsilon, self.charge_products, offsets)

    def _pairs(
        self, wanted: int, coords: Tensor, box: Tensor | None, epsilon: Tensor, products: Tensor,
        offsets: Tensor | None,
    ) -> list[Tensor]:  # fmt: skip
        return torch.ops.torchff.compute_nonbonded_exception_energy_and_gradients(
            wanted, coords, self.atoms, self.own_box(box), self.sigma, epsilon, products,
            self.coulomb_constant, offsets,
        )  # fmt: skip

    def _interactions(self, systems: Systems) -> Interactions:
        coords, box, offsets = systems
        epsilon, products = map(systems.for_frames, (self.epsilon, self.charge_products))
        _, by_epsilon, by_product = self._pairs(
            _EPSILON_AND_PRODUCTS, coords, box, epsilon, products, offsets
        )
        return systems.listed(self.atoms, epsilon * by_epsilon + products * by_product)
