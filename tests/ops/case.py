"""An energy operator with inputs for one of its forms."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from ops.compare import TOLERANCE, assert_agree, evaluate, in_precision
from ops.systems import CUTOFF, ROWS, TYPES, index, make_system, real

from torchff import ops, reference

SKIN = 0.05


class Inputs:
    """Draws the arguments of one call. Each parameter is given as the range of its values."""

    def __init__(self, system, rows, dtype):
        self.system, self.rows, self.rng = system, rows, np.random.default_rng(1)
        self.atoms = len(system.coords)
        self.geometry = in_precision({"coords": system.coords, "box": system.box}, dtype)

    def draw(self, shape, **ranges):
        return {name: real(self.rng.uniform(*ends, shape)) for name, ends in ranges.items()}

    def per_atom(self, **ranges):
        return self.draw(self.atoms, **ranges)

    def tables(self, **ranges):
        """Not symmetric, so that a swap of the two types shows."""
        types = index(self.rng.integers(TYPES, size=self.atoms))
        return self.draw((TYPES, TYPES), **ranges) | {"atom_types": types}

    def chains(self, name, **ranges):
        atoms = {"pairs": 2, "angles": 3, "torsions": 4}[name]
        rows = {name: self.system.chains(self.rng, self.rows, atoms)}
        return self.geometry | rows | self.draw(self.rows, **ranges)

    def pairs(self, shifts=False, **ranges):
        chosen = index(self.rng.integers(len(self.system.pairs), size=self.rows))
        rows = {"pairs": self.system.pairs[chosen], "cutoff": CUTOFF}
        if shifts:
            rows["shifts"] = self.system.shifts[chosen]
        return self.geometry | rows | self.draw(self.rows, **ranges)

    def clusters(self, cutoff=CUTOFF):
        exclusions = self.system.exclusions
        clusters = ops.cluster_list(
            **self.geometry, cutoff=cutoff, skin=SKIN, exclusions=exclusions
        )
        return self.geometry | {"clusters": clusters, "cutoff": cutoff}


@dataclass(frozen=True)
class Case:
    name: str  # in torch.ops.torchff
    reference: Callable
    draw: Callable
    form: str = ""
    forces: str | None = None
    needs_box: bool = False
    constants: dict = field(default_factory=dict)
    irregular: bool = False  # its arguments cannot be drawn from their names alone

    def __str__(self):
        short = self.name.removeprefix("compute_").replace("_energy", "")
        return f"{short}-{self.form}" if self.form else short

    @property
    def operator(self):
        return getattr(torch.ops.torchff, self.name)

    @property
    def twin(self):
        return getattr(torch.ops.torchff, f"{self.name}_and_gradients")

    @property
    def schema_names(self):
        return [argument.name for argument in self.operator.default._schema.arguments]

    @property
    def on_clusters(self):
        return "clusters" in self.schema_names

    @property
    def has_tables(self):
        return self.form == "table" or (self.on_clusters and "charges" not in self.schema_names)

    @property
    def allows_padding(self):
        return self.rows_name == "pairs" and not self.name.endswith(("_bond_energy", "length_sum"))

    @property
    def rows_name(self):
        """The index table of a listed operator, or None."""
        second = self.schema_names[1]
        return second if second in ("pairs", "angles", "torsions", "torsion_pairs") else None

    def arguments(self, cell="triclinic", dtype=torch.float64, side=4, rows=ROWS):
        drawn = self.draw(Inputs(make_system(cell, side), rows, dtype))
        return in_precision(drawn | self.constants, dtype)

    def expected(self, arguments, cell="triclinic", side=4):
        """The reference's results in float64, from the very values that the operator is given."""
        arguments = in_precision(arguments, torch.float64)
        if not self.on_clusters:
            return evaluate(self.reference, arguments)
        del arguments["clusters"]
        neighbors = _neighbors(cell, side, arguments["cutoff"])
        if self.reference is reference.nonbonded_energy:
            return evaluate(self.reference, arguments | {"neighbors": neighbors})

        def on_symmetric_tables(coords, box, cutoff, atom_types, **tables):
            tables = [(table + table.T) / 2 for table in tables.values()]
            pairs, shifts = neighbors
            return self.reference(coords, pairs, box, *tables, cutoff, atom_types, shifts)

        return evaluate(on_symmetric_tables, arguments)

    def check(self, arguments, cell="triclinic", side=4):
        """Asserts that the energy and all gradients are the reference's, and returns them."""
        results = evaluate(self.operator, arguments)
        (dtype,) = {value.dtype for value in results.values()}
        assert dtype == arguments[self.schema_names[0]].dtype
        assert_agree(results, self.expected(arguments, cell, side), TOLERANCE[dtype])
        return results


@functools.cache
def _neighbors(cell, side, cutoff):
    system = make_system(cell, side)
    # Brute force is too slow for thousands of atoms.
    search = reference.neighbor_list if side <= 6 else ops.neighbor_list
    return search(system.coords, system.box, cutoff + SKIN, system.exclusions)
