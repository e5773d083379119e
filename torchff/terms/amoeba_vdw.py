"""AMOEBA's van der Waals term, between sites that are drawn toward each atom's parent."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from ..reference.geometry import cell_volume
from ..reference.vdw import buffered_14_7, lennard_jones, switched
from . import arrays
from .amoeba_vdw_rules import (
    CHOICES,
    LONGEST_TAIL_CUTOFF,
    combined_epsilon,
    combined_sigma,
    outer_product,
    tail_quadrature,
)
from .arrays import Array
from .images import to_nearest_images
from .near_pairs import from_table, near_pairs
from .nonbonded_options import check_options
from .pairs import PairTerm
from .systems import Interactions, Systems, owners_of
from .tails import share_table, tail_box


class AmoebaVdw(PairTerm):
    """The buffered 14-7 or Lennard-Jones potential, as in OpenMM's `AmoebaVdwForce`.

    `sigma`, `epsilon` and `scale` belong to the types: (T,), or (B, T) for each system of a batch.
    A type's σ is a radius, half that of a pair. `pair_sigma` and `pair_epsilon` replace the rules
    for the rows of `type_pairs` (M, 2), in which system b's types start at b·T. A pair's energy is
    then multiplied by both its scales, but the dispersion correction is not.

    An atom's site is at parent + reduction·(atom − parent), with the parent's nearest image.
    """

    atom_types: Tensor
    parents: Tensor
    type_pairs: Tensor
    tail_quadrature: Tensor
    sigma: nn.Parameter
    _plain_sum = False
    if TYPE_CHECKING:  # A script takes its type from its value, and drops the other branch.
        scale: Tensor | None

    def __init__(
        self,
        atom_types: Array,
        sigma: Array,
        epsilon: Array,
        *,
        parents: Array | None = None,
        reductions: Array = 1.0,
        type_pairs: Array = (),
        pair_sigma: Array = (),
        pair_epsilon: Array = (),
        scale: Array | None = None,
        potential: str = "buffered-14-7",
        sigma_rule: str = "cubic-mean",
        epsilon_rule: str = "hhg",
        cutoff: float | None = None,
        switch_distance: float | None = None,
        dispersion_correction: bool = False,
        exclusions: Array = (),
        skin: float | None = None,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        check_options(cutoff, None, switch_distance, dispersion_correction, periodic)
        for name, choice in zip(CHOICES, (potential, sigma_rule, epsilon_rule), strict=True):
            if choice not in CHOICES[name]:
                raise ValueError(f"{name} must be one of {CHOICES[name]}, got {choice!r:.60}")
        dtype = arrays.choose_dtype(dtype, sigma, epsilon)
        free = [None] * (2 if arrays.axes("sigma", sigma) == 2 else 1)
        sigma = arrays.parameter("sigma", sigma, *free, dtype=dtype)
        atom_types = arrays.indices("atom_types", atom_types, None, limit=sigma.shape[-1])
        atoms = len(atom_types)
        super().__init__(atoms, cutoff, exclusions, skin, dispersion_correction or periodic)
        self.register_buffer("atom_types", atom_types)
        self.sigma = sigma
        self.epsilon = arrays.parameter("epsilon", epsilon, *sigma.shape, dtype=dtype)
        if scale is not None:
            scale = arrays.parameter("scale", scale, *sigma.shape, dtype=dtype)
        self.register_parameter("scale", scale)

        if (
            parents is None
            and (arrays.reals("reductions", reductions, atoms, dtype=dtype) != 1).any()
        ):
            raise ValueError("parents must be given with reductions other than 1, got None")
        parents = torch.arange(atoms) if parents is None else parents
        self.register_buffer("parents", arrays.indices("parents", parents, atoms, limit=atoms))
        self.reductions = arrays.parameter("reductions", reductions, atoms, dtype=dtype)

        self.register_buffer("type_pairs", _checked_type_pairs(type_pairs, sigma))
        rows = len(self.type_pairs)
        self.pair_sigma = arrays.parameter("pair_sigma", pair_sigma, rows, dtype=dtype)
        self.pair_epsilon = arrays.parameter("pair_epsilon", pair_epsilon, rows, dtype=dtype)
        for name in ("sigma", "epsilon", "pair_sigma"):
            arrays.check_sign(name, self.get_parameter(name), allow_zero=True)

        self.potential, self.sigma_rule, self.epsilon_rule = potential, sigma_rule, epsilon_rule
        self.switch_distance = None if switch_distance is None else float(switch_distance)
        self.dispersion_correction = bool(dispersion_correction)
        self._gets_whole_molecules = False  # true in a simulation, which then seeks no images
        self._set_quadrature(dtype)
        arrays.gather_on_device(self)

    def _set_quadrature(self, dtype: torch.dtype) -> None:
        values: Array = ()
        if self.dispersion_correction:
            if self.cutoff > LONGEST_TAIL_CUTOFF:
                raise ValueError(
                    f"cutoff must be at most {LONGEST_TAIL_CUTOFF:g} nm for the dispersion"
                    f" correction, got {self.cutoff}"
                )
            values = tail_quadrature(self.cutoff, self.switch_distance)
        quadrature = arrays.reals("tail_quadrature", values, 2, None, dtype=dtype)
        self.register_buffer("tail_quadrature", quadrature, persistent=False)
        self._tail_range = self._range() if self.dispersion_correction else (0.0, 0.0)

    def _range(self) -> tuple[float, float]:
        start = self.switch_distance
        return self.cutoff if start is None else start, self.cutoff

    def interaction_sites(self, coords: Tensor) -> Tensor:
        """For whole molecules."""
        return self._sites(coords, None, None)

    def _sites(self, coords: Tensor, box: Tensor | None, offsets: Tensor | None) -> Tensor:
        self._check_size(coords)
        parents = coords.index_select(-2, self.parents)
        if box is not None and not self._gets_whole_molecules:
            parents = parents + to_nearest_images(coords, parents, box, offsets)
        return torch.lerp(parents, coords, self.reductions.unsqueeze(-1))

    def links(self) -> Tensor:
        """(N, 2): each atom and its parent, which a simulation must keep together."""
        atoms = torch.arange(self.num_atoms, device=self.parents.device)
        return torch.stack([atoms, self.parents], 1)

    def pair_parameters(self) -> tuple[Tensor, Tensor]:
        """σ and ε for each pair of types, before the scales: (T, T), or (B, T, T)."""
        sigma = combined_sigma(self.sigma, self.sigma_rule)
        epsilon = combined_epsilon(self.epsilon, self.sigma, self.epsilon_rule)
        if self.type_pairs.shape[0] == 0:
            return sigma, epsilon
        types = self.sigma.shape[-1]
        places = self.type_pairs[:, 0] * types + self.type_pairs[:, 1] % types
        return (
            _with_entries(sigma, places, self.pair_sigma),
            _with_entries(epsilon, places, self.pair_epsilon),
        )

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        box = self.own_box(box)
        sites = self._sites(coords, box, offsets)
        clusters = self.clusters(sites, box, None, offsets)
        sigma, epsilon = self.pair_parameters()
        pairs = self._pairs(int(gradient), sites, clusters, box, sigma, epsilon, offsets)
        energy = pairs[0]
        if self.dispersion_correction:
            tail = self._tail_by_types(coords, box, offsets, sigma, epsilon)
            energy = energy + tail.sum([-2, -1])
        if not gradient:
            return [energy]
        own = pairs[1] * self.reductions.unsqueeze(-1)
        return [energy, own.index_add(-2, self.parents, pairs[1] - own)]

    def _scaled(self, epsilon: Tensor) -> Tensor:
        scale = self.scale
        return epsilon if scale is None else epsilon * outer_product(scale)

    def _pairs(
        self, wanted: int, sites: Tensor, clusters: Tensor, box: Tensor | None, sigma: Tensor,
        epsilon: Tensor, offsets: Tensor | None,
    ) -> list[Tensor]:  # fmt: skip
        epsilon = self._scaled(epsilon)
        if self.potential == "buffered-14-7":
            return torch.ops.torchff.compute_vdw_14_7_energy_from_clusters_and_gradients(
                wanted, sites, clusters, box, sigma, epsilon, self.cutoff, self.atom_types,
                self.switch_distance, offsets,
            )  # fmt: skip
        sixth = sigma**6
        c6 = 4 * epsilon * sixth
        return torch.ops.torchff.compute_lennard_jones_12_6_4_energy_from_clusters_and_gradients(
            wanted, sites, clusters, box, c6 * sixth, c6, torch.zeros_like(c6), self.cutoff,
            self.atom_types, self.switch_distance, offsets,
        )  # fmt: skip

    def _formula(self, distance: Tensor, sigma: Tensor, epsilon: Tensor) -> Tensor:
        if self.potential == "buffered-14-7":
            return buffered_14_7(distance, sigma, epsilon)
        return lennard_jones(distance, sigma, epsilon)

    def _tail_by_types(
        self, coords: Tensor, box: Tensor | None, offsets: Tensor | None, sigma: Tensor,
        epsilon: Tensor,
    ) -> Tensor:  # fmt: skip
        """Each system's (T, T). As in OpenMM, all N² ordered pairs count, excluded or not."""
        if self._range() != self._tail_range:
            raise ValueError(
                "cutoff, switch_distance and dispersion_correction must stay as the term was made"
                " with them, since its dispersion correction depends on them: make a new AmoebaVdw"
            )
        types, kinds = sigma.shape[-1], self.atom_types
        shape = [types] if offsets is None else [offsets.shape[0] - 1, types]
        owners = owners_of(torch.arange(self.num_atoms, device=kinds.device), offsets)
        if owners is not None:
            kinds = kinds + types * owners
        counts = sigma.new_zeros(shape).flatten().scatter_add(0, kinds, sigma.new_ones(kinds.shape))
        distances, weights = self.tail_quadrature.unbind()
        integrals = self._formula(distances, sigma.unsqueeze(-1), weights).sum(-1)
        volume = cell_volume(tail_box(coords, box))
        return outer_product(counts.view(shape)) * epsilon * integrals / volume[..., None, None]

    def _near(self, systems: Systems, sigma: Tensor, epsilon: Tensor) -> Interactions:
        box = self.own_box(systems.box)
        sites = self._sites(systems.coords, box, systems.offsets)
        clusters = self.clusters(sites, box, None, systems.offsets)
        near = near_pairs(Systems(sites, box, systems.offsets), clusters, self.cutoff)
        tables = sigma, self._scaled(epsilon)
        values = (from_table(each, self.atom_types, near.atoms, near.systems) for each in tables)
        energies = self._formula(near.distance, *values)
        energies = switched(energies, near.distance, self.switch_distance, self.cutoff)
        return near.with_energies(energies)

    def _interactions(self, systems: Systems) -> dict[str, Interactions]:
        tables = self.pair_parameters()
        parts = {"pairs": self._near(systems, *tables)}
        if self.dispersion_correction:
            parts["tail"] = systems.collective(self._tail_by_types(*systems, *tables).sum((-2, -1)))
        return parts

    def _atom_energies(self, systems: Systems) -> Tensor:
        tables = self.pair_parameters()
        total = systems.split(self._near(systems, *tables))
        if not self.dispersion_correction:
            return total
        return total + share_table(systems, self.atom_types, self._tail_by_types(*systems, *tables))


def _checked_type_pairs(given: Array, sigma: Tensor) -> Tensor:
    pairs = arrays.indices("type_pairs", given, None, 2, limit=sigma.numel())
    seen: set[frozenset[int]] = set()
    for first, second in pairs.tolist():
        if first // sigma.shape[-1] != second // sigma.shape[-1]:
            raise ValueError(f"type_pairs must join types of one system, got {first} and {second}")
        if frozenset((first, second)) in seen:
            raise ValueError(f"type_pairs must hold each pair once, got {first} and {second} twice")
        seen.add(frozenset((first, second)))
    return pairs


def _with_entries(table: Tensor, places: Tensor, values: Tensor) -> Tensor:
    """Sets those entries of a symmetric table, and their mirror images."""
    half = table.flatten().scatter(0, places, values).view(table.shape)
    return half.mT.flatten().scatter(0, places, values).view(table.shape)
