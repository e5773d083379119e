"""Virtual sites: rows of the coordinates that are computed from others.

TorchScript compiles this class, and cannot read its annotations from strings.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .connected import connected_labels
from .reference.sites import ANCHOR, ATOM, KIND, LEVEL, LOCAL_FRAME, Sites
from .site_kinds import AverageSites, SiteArrays, SiteKind
from .terms import arrays
from .terms.inputs import shape_text


class VirtualSites(nn.Module):
    """All the sites of a model. A parent may be a site itself.

    In a box, each parent counts by its image nearest to the first one, unless `periodic` is false.
    `torchff.reference.sites` explains the buffers, which are in float64 on the CPU until a model
    takes them.
    """

    __jit_unused_properties__ = ["atoms"]  # noqa: RUF012, since a script wants a list
    table: Tensor
    links: Tensor
    groups: Tensor
    weights: Tensor
    positions: Tensor
    excess: Tensor

    def __init__(
        self, sites: SiteKind | Sequence[SiteKind] | SiteArrays, *, periodic: bool = True
    ) -> None:
        super().__init__()
        self.periodic = bool(periodic)
        given = _checked(sites if isinstance(sites, SiteArrays) else _gathered(sites))
        for name, values in _buffers(given).items():
            self.register_buffer(name, values)
        self._note_extent()

    @property
    def atoms(self) -> Tensor:
        """The sites' rows in the coordinates, in the order of `positions`."""
        return self.table[:, ATOM]

    def make_trainable(self) -> "VirtualSites":
        """Turns `weights` and `positions` into parameters."""
        for name in ("weights", "positions"):
            if name in self._buffers:
                setattr(self, name, nn.Parameter(getattr(self, name)))
        return self

    def forward(
        self, coords: Tensor, box: Tensor | None = None, offsets: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The coordinates with the sites in place, and the images that were chosen."""
        self.check_atoms(coords)
        return torch.ops.torchff._place_sites(
            coords, box if self.periodic else None, offsets, self.table, self.links, self.groups,
            self.weights, self.positions, self.excess, self._depth,
        )  # fmt: skip

    def spread(
        self, placed: Tensor, shifts: Tensor, gradient: Tensor, box: Tensor | None,
        offsets: Tensor | None,
    ) -> Tensor:  # fmt: skip
        """Moves the gradient on the sites to their parents. It takes what `forward` gave."""
        return torch.ops.torchff._spread_sites(
            placed, shifts, gradient, box if self.periodic else None, offsets, self.table,
            self.links, self.groups, self.weights, self.positions, self.excess, self._depth,
        )[0]  # fmt: skip

    def check_atoms(self, coords: Tensor) -> None:
        if coords.shape[-2] <= self._last_atom:
            raise ValueError(
                f"coords must hold the virtual sites and their parents, up to atom"
                f" {self._last_atom}, got shape {shape_text(coords)}"
            )

    def extra_repr(self) -> str:
        return f"{len(self.table)} sites"

    def _arguments(self, box: Tensor | None, dtype: torch.dtype) -> Sites:
        reals = (each.detach().to(dtype) for each in (self.weights, self.positions, self.excess))
        tables = self.table, self.links, self.groups, *reals
        return Sites(box if self.periodic else None, None, *tables, self._depth)  # type: ignore[call-arg, arg-type]

    def _equals(self, other: "VirtualSites") -> bool:
        tensors = zip(self._arrays(), other._arrays(), strict=True)
        return self.periodic == other.periodic and all(torch.equal(*each) for each in tensors)

    def _arrays(self) -> SiteArrays:
        owners, parents = self.links.unbind(1)
        return SiteArrays(
            self.table[:, [ATOM, ANCHOR]],
            torch.stack([self.atoms[owners], parents], 1),
            self.table[:, KIND],
            self.weights,
            self.positions,
            self.excess,
        )

    def _note_extent(self) -> None:
        """Kept on the host, so that a call need not wait for a GPU."""
        table, links = self.table.cpu().numpy(), self.links.cpu().numpy()
        self._depth = int(table[:, LEVEL].max(initial=-1)) + 1
        self._last_atom = int(np.append(table[:, [ATOM, ANCHOR]], links[:, 1]).max(initial=-1))

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        super()._load_from_state_dict(*arguments, **options)
        self._note_extent()


class SavedArray:
    """An attribute `site_<name>` of a model: one of its sites' arrays, as a file holds them."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name.removeprefix("site_")

    def __get__(self, model: Any, owner: type | None = None) -> Tensor | None:
        if model is None or (sites := model.virtual_sites) is None:
            return None
        if self._name == "periodic":
            return torch.full_like(sites.atoms, sites.periodic)
        return getattr(sites._arrays(), self._name)


def _gathered(sites: SiteKind | Sequence[SiteKind]) -> SiteArrays:
    for each in (listed := sites if isinstance(sites, Sequence) else [sites]):
        if not isinstance(each, SiteKind):
            raise TypeError(
                "virtual sites must be AverageSites, OutOfPlaneSites or LocalFrameSites,"
                f" got {type(each).__name__}"
            )
    parts = [each._arrays() for each in listed or [AverageSites((), (), ())]]
    return SiteArrays(*map(torch.cat, zip(*parts, strict=True)))


def _checked(given: SiteArrays) -> SiteArrays:
    """On the CPU, and in float64."""
    with torch.device("cpu"):
        atoms = arrays.indices("site_atoms", given.atoms, None, 2).cpu()
        links = arrays.indices("site_links", given.links, None, 2).cpu()
        kinds = arrays.indices("site_kinds", given.kinds, len(atoms), limit=LOCAL_FRAME + 1).cpu()
    sites, counts = atoms[:, 0].unique(return_counts=True)
    if len(repeated := sites[counts > 1]):
        raise ValueError(f"an atom must be one virtual site at most, got {int(repeated[0])} twice")
    if len(strays := links[~torch.isin(links[:, 0], sites), 0]):
        raise ValueError(f"site_links must begin at virtual sites, got atom {int(strays[0])}")
    shapes = {"weights": (len(links), 3), "positions": (len(atoms), 3), "excess": (len(atoms),)}
    reals = (
        arrays.reals_on_cpu(f"site_{name}", getattr(given, name), *shape, dtype=torch.float64)
        for name, shape in shapes.items()
    )
    return SiteArrays(atoms, links, kinds, *reals)


def _buffers(given: SiteArrays) -> dict[str, Tensor]:
    """In the kernels' order: by group, and within each by level."""
    atoms, links, kinds, weights, positions, excess = (each.numpy() for each in given)
    # Atoms are numbered afresh, so that no array is as long as the highest index.
    used, pairs = np.unique(np.concatenate([atoms, links]).ravel(), return_inverse=True)
    pairs = pairs.reshape(-1, 2)
    sites = pairs[: len(atoms), 0]
    labels, levels = connected_labels(len(used), pairs)[sites], _levels(used, pairs)[sites]
    order = np.lexsort((sites, levels, labels))
    rows = np.zeros(len(used), np.int64)
    rows[sites[order]] = np.arange(len(order))
    owners = rows[pairs[len(atoms) :, 0]]
    by_owner = np.argsort(owners, kind="stable")
    starts = np.searchsorted(owners[by_owner], np.arange(len(order) + 1))
    buffers = {
        "table": np.column_stack(
            [atoms[order], kinds[order], starts[:-1], starts[1:], levels[order]]
        ),
        "links": np.column_stack([owners, links[:, 1]])[by_owner],
        "groups": np.append(np.flatnonzero(np.diff(labels[order], prepend=-1)), len(order)),
        "weights": weights[by_owner],
        "positions": positions[order],
        "excess": excess[order],
    }
    return {name: torch.from_numpy(np.ascontiguousarray(each)) for name, each in buffers.items()}


def _levels(atoms: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each site, the longest chain of sites below it. `pairs` holds sites and parents."""
    levels, level = np.zeros(len(atoms), np.int64), 0
    while len(waiting := pairs[np.isin(pairs[:, 1], pairs[:, 0])]):
        if len(waiting) == len(pairs):
            site, parent_of = pairs[0, 0], dict(pairs.tolist())
            for _ in parent_of:  # far enough to be on the cycle
                site = parent_of[site]
            raise ValueError(
                f"virtual sites must not form a cycle, got atom {atoms[site]} built on itself"
            )
        level, pairs = level + 1, waiting
        levels[pairs[:, 0]] = level
    return levels
