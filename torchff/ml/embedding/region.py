"""Which atoms a region holds, and where it cuts covalent bonds."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from ...connected import connected_labels
from ...masses import HEAVIEST_HYDROGEN
from ...model import Model, all_terms
from ...terms import (
    AmoebaAngle,
    AmoebaBond,
    CosineAngle,
    CustomAngle,
    HarmonicAngle,
    HarmonicBond,
    MappedTerm,
    MorseBond,
    Nonbonded,
    arrays,
)
from ...terms.arrays import Array
from ...terms.pairs import PairTerm


class Region(NamedTuple):
    """Indices into the model's atoms, on the CPU."""

    atoms: Tensor  # in the order in which the module gets them
    sites: Tensor  # the virtual sites that these place
    links: Tensor  # (L, 2): the inner and the outer atom of each cut bond
    bonds: Tensor  # (M, 2): all covalent bonds of the model
    inside: Tensor  # (N,), true for `atoms` and `sites`

    def members(self) -> Tensor:
        return torch.cat([self.atoms, self.sites])

    def inner_pairs(self) -> Tensor:
        members = self.members()
        return members[torch.triu_indices(len(members), len(members), 1, device="cpu").T]

    def crosses(self, pairs: Tensor) -> Tensor:
        return self.inside[pairs].sum(1) == 1

    def spans_a_link(self, pairs: Tensor) -> Tensor:
        """For each pair: whether it joins the region to the rest of a molecule that was cut."""
        molecules = _labels(len(self.inside), self.bonds)[pairs]
        return self.crosses(pairs) & (molecules[:, 0] == molecules[:, 1])

    def fragments(self) -> Tensor:
        """A label for each atom. In the region, it is shared by those that bonds there join."""
        return _labels(len(self.inside), self.bonds[self.inside[self.bonds].all(1)])

    def beyond_links(self) -> Tensor:
        """(K, 2): each link's outer atom with each of its neighbors outside the region."""
        both = torch.cat([self.bonds, self.bonds.flip(1)])
        return both[torch.isin(both[:, 0], self.links[:, 1]) & ~self.inside[both[:, 1]]]


def cut_bonds(model: Model, atoms: Array) -> Tensor:
    """The covalent bonds that leave a region: (L, 2), each with the region's atom first."""
    region = _unlinked(model, atoms)
    return _leaving(region)


def find_region(model: Model, atoms: Array, links: Array) -> Region:
    region = _unlinked(model, atoms)
    links = arrays.indices("links", links, None, 2, limit=len(region.inside)).cpu()
    inner, outer = links.unbind(1)
    if len(bad := links[~region.inside[inner] | region.inside[outer]]):
        raise ValueError(
            f"links must each hold an atom of the region and then one outside it,"
            f" got {bad[0].tolist()}"
        )
    cut = _leaving(region)
    if len(open_bonds := cut[~among(cut, links)]):
        raise ValueError(
            f"the region cuts the bond {open_bonds[0].tolist()}, which links does not hold: take"
            " whole molecules, or pass links=cut_bonds(model, atoms) to cap it with a hydrogen"
        )
    bonds = arrays.unique_pairs("links", torch.cat([region.bonds, links]))
    region = region._replace(links=links, bonds=bonds)
    _check_links(model, region)
    return region


def among(pairs: Tensor, others: Tensor) -> Tensor:
    """For each pair: whether `others` holds it, in either order."""
    keys = (each.amin(1) << 32 | each.amax(1) for each in (pairs, others))
    return torch.isin(*keys)


def _labels(count: int, pairs: Tensor) -> Tensor:
    return torch.from_numpy(connected_labels(count, pairs.numpy()))


def _unlinked(model: Model, atoms: Array) -> Region:
    if not isinstance(model, Model):
        raise TypeError(f"model must be a torchff.Model, got {type(model).__name__}")
    count = _count_atoms(model)
    atoms = arrays.indices("atoms", atoms, None, limit=count).cpu()
    if not len(atoms):
        raise ValueError("atoms must hold at least one index, got none")
    if len(repeats := (torch.bincount(atoms) > 1).nonzero()):
        raise ValueError(f"atoms must hold each index once, got {int(repeats[0])} again")
    inside = torch.zeros(count, dtype=torch.bool, device="cpu").index_fill(0, atoms, True)
    sites, parents = _sites(model, inside)
    bonds = torch.cat([_covalent_bonds(model), parents])
    return Region(atoms, sites, bonds[:0], bonds, inside.index_fill(0, sites, True))


def _count_atoms(model: Model) -> int:
    if model.masses is not None:
        return len(model.masses)
    for term in all_terms(model):
        if isinstance(term, PairTerm):
            return term.num_atoms
    raise ValueError("the model must have masses or a nonbonded term to count its atoms by")


def _sites(model: Model, inside: Tensor) -> tuple[Tensor, Tensor]:
    """The region's sites, and each with each of its parents."""
    none = torch.zeros(0, 2, dtype=torch.int64, device="cpu")
    if model.virtual_sites is None:
        return none[:, 0], none
    tables = model.virtual_sites._arrays()
    every, parents = tables.atoms[:, 0].cpu(), torch.cat([tables.atoms, tables.links]).cpu()
    if len(listed := every[inside[every]]):
        raise ValueError(
            f"atoms must hold no virtual site, got {int(listed[0])}: a site follows its parents"
        )
    inside = inside.clone()
    while len(joining := parents[inside[parents[:, 1]] & ~inside[parents[:, 0]], 0]):
        inside[joining] = True
    if len(torn := parents[inside[parents[:, 0]] & ~inside[parents[:, 1]]]):
        raise ValueError(
            f"the region must hold all the parents of the virtual site {int(torn[0, 0])} or none,"
            f" got some without atom {int(torn[0, 1])}"
        )
    return every[inside[every]], parents[inside[parents[:, 0]]]


def _covalent_bonds(model: Model) -> Tensor:
    """A model has no topology. Springs and constraints also stand for angles and restraints."""
    none = torch.zeros(0, 3, dtype=torch.int64, device="cpu")
    springs, angles, excluded = [none[:, :2]], [none], []
    for term in all_terms(model):
        width = term.atoms.shape[1] if isinstance(term, MappedTerm) else 0
        if isinstance(term, Model):
            springs.append(term.constraint_pairs.cpu())
        elif isinstance(term, HarmonicBond | MorseBond | AmoebaBond) or width == 2:
            springs.append(term.get_buffer("atoms").cpu())
        elif (
            isinstance(term, HarmonicAngle | CosineAngle | AmoebaAngle | CustomAngle) or width == 3
        ):
            angles.append(term.get_buffer("atoms").cpu())
        elif isinstance(term, Nonbonded):
            excluded.append(term.exclusions.cpu())
    pairs, corners = torch.cat(springs), torch.cat(angles)
    bonds = torch.cat([pairs[~among(pairs, corners[:, ::2])], corners[:, :2], corners[:, 1:]])
    if excluded:
        bonds = bonds[among(bonds, torch.cat(excluded))]
    return arrays.unique_pairs("bonds", bonds)


def _leaving(region: Region) -> Tensor:
    cut = region.bonds[region.crosses(region.bonds)]
    cut = torch.where(region.inside[cut[:, :1]], cut, cut.flip(1))
    return cut.unique(dim=0) if len(cut) else cut


def _check_links(model: Model, region: Region) -> None:
    links, outer = region.links, region.links[:, 1]
    if model.masses is not None:
        masses = model.masses.cpu()[links]
        if len(light := links[((masses > 0) & (masses < HEAVIEST_HYDROGEN)).any(1)]):
            raise ValueError(
                f"the region must not cut a bond to a hydrogen, got {light[0].tolist()}"
            )
    beyond = region.beyond_links()
    faults = {
        "would have two link atoms": (torch.bincount(outer) > 1).nonzero()[:, 0],
        "is bonded to the outer atom of another link": beyond[torch.isin(beyond[:, 1], outer), 0],
        "has no other bond": outer[~torch.isin(outer, beyond[:, 0])],
    }
    for fault, atoms in faults.items():
        if len(atoms):
            raise ValueError(f"the region must also hold atom {int(atoms[0])}, since it {fault}")
