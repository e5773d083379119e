"""Custom energies of values that are themselves sums over pairs, as in generalized Born."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ...expressions.evaluate import Formula
from .. import arrays, module_calls
from ..arrays import Array
from ..systems import Interactions, Systems
from .base import Functions, Globals, Parameters, Values
from .contents import check_distinct
from .pairs import CustomPairTerm, is_among, pair_inputs, pair_names, sorted_keys

# In the order of OpenMM's computation types.
SCOPES = ("atom", "pairs", "all-pairs")


class _Stage(nn.Module):
    """A computed value or an energy term."""

    def __init__(self, formula: Formula, scope: str, is_energy: bool) -> None:
        super().__init__()
        self.formula, self.scope, self.is_energy = formula, scope, is_energy

    def forward(
        self, coords: Tensor, per_atom: list[Tensor], values: Values, chunks: list[list[Tensor]]
    ) -> list[Tensor]:
        """A result for each chunk of `first`, `second` and `r`, or one for the atoms."""
        if self.scope == "atom":
            inputs = list(coords.unbind(1)) + per_atom + values.shared
            return [self.formula(inputs, values.tables).expand(coords.shape[0])]
        results: list[Tensor] = []
        for chunk in chunks:
            if torch.jit.is_scripting():
                results.append(self._of_pairs(coords.shape[0], per_atom, values, chunk))
            else:
                results.append(self._lean(len(chunks), coords.shape[0], per_atom, values, chunk))
        return results

    def _lean(
        self, chunks: int, atoms: int, per_atom: list[Tensor], values: Values, chunk: list[Tensor]
    ) -> Tensor:
        """With many pairs, backward evaluates each chunk again rather than keep its steps."""
        if chunks <= 4 or not torch.is_grad_enabled() or module_calls.is_transformed():
            return self._of_pairs(atoms, per_atom, values, chunk)
        # Copies, since a parameter may change before backward.
        copies = Values([], *([each.clone() for each in group] for group in values[1:]))
        return checkpoint(
            self._of_pairs, atoms, list(per_atom), copies, chunk, use_reentrant=False,
            preserve_rng_state=False,
        )  # fmt: skip

    def _of_pairs(
        self, atoms: int, per_atom: list[Tensor], values: Values, chunk: list[Tensor]
    ) -> Tensor:
        first, second, r = chunk[0], chunk[1], chunk[2]
        onto_first = self._directed(r, per_atom, values, first, second)
        if self.is_energy:
            return onto_first
        onto_second = self._directed(r, per_atom, values, second, first)
        return r.new_zeros(atoms).index_add(0, first, onto_first).index_add(0, second, onto_second)

    def _directed(
        self, r: Tensor, per_atom: list[Tensor], values: Values, first: Tensor, second: Tensor
    ) -> Tensor:
        inputs = pair_inputs(r, per_atom, first, second, self.formula.used)
        return self.formula(inputs + values.shared, values.tables).expand_as(r)


class CustomGB(CustomPairTerm):
    """Computes values for each atom, one after another, and then energies from them.

    An expression has one of three scopes. "atom" is a function of an atom's `x`, `y`, `z`,
    parameters and earlier values. "pairs" is summed over pairs, as a function of `r` and the same
    names with the suffixes 1 and 2. "all-pairs" takes in the excluded pairs too.

    Args:
        computed_values: A (name, expression, scope) for each value.
        energy_terms: An (expression, scope) for each. `expression` has them line by line.
        num_atoms: How many the system has.
        per_item: By name, a value for each atom, or one number for all.
        excluded_pairs: Those that the scope "pairs" leaves out, in all their images.
    """

    excluded_pairs: Tensor
    __jit_ignored_attributes__ = (  # type: ignore[assignment]
        *CustomPairTerm.__jit_ignored_attributes__, "computed_values", "energy_terms",
    )  # fmt: skip

    def __init__(
        self,
        computed_values: Sequence[tuple[str, str, str]],
        energy_terms: Sequence[tuple[str, str]],
        num_atoms: int,
        per_item: Parameters = None,
        *,
        globals: Globals = None,
        functions: Functions = None,
        cutoff: float | None = None,
        excluded_pairs: Array = (),
        skin: float | None = None,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(num_atoms, cutoff, (), skin, periodic)
        pairs = arrays.indices("excluded_pairs", excluded_pairs, None, 2, limit=num_atoms)
        self.register_buffer("excluded_pairs", arrays.unique_pairs("excluded_pairs", pairs))
        self.computed_values = [(name, text, scope) for name, text, scope in computed_values]
        self.energy_terms = [(text, scope) for text, scope in energy_terms]
        expression = "\n".join(text for text, _ in self.energy_terms)
        self._hold(expression, num_atoms, per_item, globals, functions, dtype)

        names = list(self.per_item.names)
        stages = []
        for name, text, scope in self.computed_values:
            stages.append(self._stage(text, scope, names, False))
            names.append(name)
        check_distinct(names)
        stages += [self._stage(text, scope, names, True) for text, scope in self.energy_terms]
        self.stages = nn.ModuleList(stages)
        self._conserves_momentum = not any(
            stage.scope == "atom" and any(stage.formula.used[:3]) for stage in stages
        )
        arrays.gather_on_device(self)

    def _stage(self, text: str, scope: str, names: list[str], is_energy: bool) -> _Stage:
        if scope not in SCOPES:
            raise ValueError(f"a scope must be one of {', '.join(SCOPES)}, got {scope!r:.60}")
        variables = ["x", "y", "z", *names] if scope == "atom" else pair_names(names)
        return _Stage(self._formula(Formula, self._parse(text), variables), scope, is_energy)

    def _parts(
        self, coords: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[list[Tensor]]:
        """One, since each value needs all pairs. It holds the chunks one after another."""
        part: list[Tensor] = []
        for candidates in self._candidates(coords, box, offsets):
            part += self._near(coords, box, offsets, candidates)
        return [part]

    def _energy(
        self,
        coords: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
        values: Values,
        part: list[Tensor],
    ) -> Tensor:
        nothing = part[0][:0]
        total = self._total(coords, offsets, nothing, nothing.to(coords.dtype))
        for chunks, energies in self._energy_terms(coords, box, offsets, values, part):
            for k, chunk in enumerate(chunks):
                total = total + self._total(coords, offsets, chunk[0], energies[k])
        return total

    def _energy_terms(
        self,
        coords: Tensor,
        box: Tensor | None,
        offsets: Tensor | None,
        values: Values,
        part: list[Tensor],
    ) -> list[tuple[list[list[Tensor]], list[Tensor]]]:
        """For each, its chunks and their energies. A chunk of pairs ends with its shifts."""
        flat = coords.reshape(-1, 3)
        frames = coords.shape[0] if coords.dim() == 3 else 1
        per_atom = [each.repeat(frames) for each in values.per_item]
        every = [
            [
                part[k],
                part[k + 1],
                self._distances(coords, box, offsets, part[k : k + 3]),
                part[k + 2],
            ]
            for k in range(0, len(part), 3)
        ]
        scopes = {
            "atom": [[torch.arange(flat.shape[0], device=flat.device)]],
            "pairs": [self._without_excluded(coords, chunk) for chunk in every],
            "all-pairs": every,
        }
        found: list[tuple[list[list[Tensor]], list[Tensor]]] = []
        for stage in self.stages:
            chunks = scopes[str(stage.scope)]
            results = stage(flat, per_atom, values, chunks)
            if stage.is_energy:
                found.append((chunks, results))
            else:
                per_atom.append(torch.stack(results).sum(0))
        return found

    def _without_excluded(self, coords: Tensor, chunk: list[Tensor]) -> list[Tensor]:
        if self.excluded_pairs.shape[0] == 0:
            return chunk
        excluded = sorted_keys(self.excluded_pairs, self.num_atoms)
        keys = self._in_frame(coords, chunk[0]) * self.num_atoms + self._in_frame(coords, chunk[1])
        rows = (~is_among(keys, excluded)).nonzero()[:, 0]
        return [each.index_select(-1, rows) for each in chunk]

    def _interactions(self, systems: Systems) -> dict[str, Interactions]:
        coords, box, offsets = systems.coords, self.own_box(systems.box), systems.offsets
        (part,) = self._parts(coords, box, offsets)
        found = {}
        terms = self._energy_terms(coords, box, offsets, self._values(), part)
        for k, (chunks, energies) in enumerate(terms):
            if len(chunks[0]) == 1:
                atoms = self._in_frame(coords, chunks[0][0])[:, None]
                rows = Interactions(atoms, energies[0], systems.of_atoms().flatten())
            else:
                rows = self._listed_pairs(systems, [[c[0], c[1], c[3]] for c in chunks], energies)
            found[f"energy_{k}"] = rows
        return found

    def _atom_energies(self, systems: Systems) -> Tensor:
        shares = map(systems.split, self._interactions(systems).values())
        return sum(shares, systems.coords[..., 0] * 0)
