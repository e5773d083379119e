"""One table of every energy operator, with inputs for each of its forms."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
from ops.compare import TOLERANCE, assert_agree, evaluate, in_precision
from ops.systems import COULOMB, CUTOFF, TYPES, index, make_system, real

from torchff import ops, reference
from torchff.ops._rules import LAYOUTS

SKIN = 0.05
# Odd, so that no SIMD width divides it, and more than one of the listed driver's blocks.
ROWS = 77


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
        return self.rows_name == "pairs" and not self.name.endswith("_bond_energy")

    @property
    def rows_name(self):
        """The index table of a listed operator, or None."""
        second = self.schema_names[1]
        return second if second in ("pairs", "angles", "torsions") else None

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


BOND = {"b0": (0.3, 0.45), "k": (100, 400)}
ANGLE = {"theta0": (1.2, 2.4), "k": (100, 400)}
LENNARD_JONES = {"sigma": (0.25, 0.33), "epsilon": (0.2, 1.0)}
BUFFERED = {"radius": (0.3, 0.4), "epsilon": (0.2, 1.0)}
DISPERSION = {"c6": (0.001, 0.004), "b": (4, 20)}  # b·r is on both sides of the series' limit
SLATER = {"A": (100, 400), "B": (8, 20)}
CHARGES = {"charges": (-0.4, 0.8)}  # a net charge keeps the energy from cancelling to nothing


def _bonded(name, rows, ranges, forces=False, **constants):
    return Case(
        f"compute_{name}_energy",
        getattr(reference, f"{name}_energy"),
        lambda inputs: inputs.chains(rows, **ranges),
        forces=f"compute_{name}_forces" if forces else None,
        constants=constants,
    )


def _weighted_sum(name, rows, measure):
    return Case(
        name,
        lambda weights, **geometry: (weights * measure(**geometry)).sum(),
        lambda inputs: inputs.chains(rows, weights=(0.5, 2)),
    )


def _periodic_torsions(inputs):
    arguments = inputs.chains("torsions", fc=(1, 5), phase=(-np.pi, np.pi))
    return arguments | {"per": index(inputs.rng.integers(1, 7, size=inputs.rows))}


def _isotropic(name, formula, ranges, clusters=True):
    yield Case(name, formula, lambda inputs: inputs.pairs(**ranges))
    yield Case(
        name, formula, lambda inputs: inputs.pairs(shifts=True) | inputs.tables(**ranges), "table"
    )
    if clusters:
        yield Case(
            f"{name}_from_clusters",
            formula,
            lambda inputs: inputs.clusters() | inputs.tables(**ranges),
        )


def _coulomb(form, shifted):
    return Case(
        "compute_coulomb_energy",
        reference.coulomb_energy,
        lambda inputs: inputs.pairs(shifts=shifted) | inputs.per_atom(**CHARGES),
        form,
        constants={"coulomb_constant": COULOMB, "do_shift": shifted},
    )


def _lennard_jones(inputs, table):
    return (inputs.tables if table else inputs.per_atom)(**LENNARD_JONES)


def _fused(inputs, table):
    return _lennard_jones(inputs, table) | inputs.per_atom(**CHARGES) | {"coul_constant": COULOMB}


def _fused_pairs(form, table, **constants):
    return Case(
        "compute_nonbonded_energy_from_atom_pairs",
        reference.nonbonded_pair_energy,
        lambda inputs: inputs.pairs(shifts=table) | _fused(inputs, table),
        form,
        forces="compute_nonbonded_forces_from_atom_pairs",
        constants=constants,
    )


def fused_clusters(form, table, cutoff=CUTOFF, **constants):
    return Case(
        "compute_nonbonded_energy_from_clusters",
        reference.nonbonded_energy,
        lambda inputs: inputs.clusters(cutoff) | _fused(inputs, table),
        form,
        constants=constants,
    )


def _tail(form, table, **constants):
    return Case(
        "compute_lennard_jones_tail_energy",
        reference.lennard_jones_tail_energy,
        lambda inputs: {"box": inputs.system.box, "cutoff": CUTOFF} | _lennard_jones(inputs, table),
        form,
        needs_box=True,
        constants=constants,
    )


CASES = [
    _bonded("harmonic_bond", "pairs", BOND, forces=True),
    _bonded("amoeba_bond", "pairs", BOND, cubic=-2.1, quartic=4.3),
    _bonded("morse_bond", "pairs", BOND | {"d": (2, 20)}, forces=True),
    _weighted_sum("compute_angle_sum", "angles", reference.angles),
    _bonded("harmonic_angle", "angles", ANGLE, forces=True),
    _bonded("amoeba_angle", "angles", ANGLE, cubic=-0.7, quartic=0.2, pentic=-0.1, sextic=0.3),
    _bonded("cosine_angle", "angles", ANGLE, forces=True),
    _weighted_sum("compute_torsion_sum", "torsions", reference.torsions),
    Case(
        "compute_periodic_torsion_energy",
        reference.periodic_torsion_energy,
        _periodic_torsions,
        forces="compute_periodic_torsion_forces",
    ),
    _bonded("harmonic_torsion", "torsions", {"psi0": (-7, 7), "k": (1, 5)}),
    *_isotropic(
        "compute_lennard_jones_energy",
        reference.lennard_jones_energy,
        LENNARD_JONES,
        clusters=False,
    ),
    *_isotropic("compute_vdw_14_7_energy", reference.buffered_14_7_energy, BUFFERED),
    *_isotropic(
        "compute_tang_tonnies_dispersion_energy", reference.tang_toennies_energy, DISPERSION
    ),
    *_isotropic("compute_slater_energy", reference.slater_energy, SLATER),
    _tail("", table=False),
    _tail("table", table=True, switch_distance=0.5),
    _coulomb("", shifted=False),
    _coulomb("shifted", shifted=True),
    Case(
        "compute_ewald_exclusion_energy",
        reference.ewald_exclusion_energy,
        lambda inputs: inputs.chains("pairs") | inputs.per_atom(**CHARGES),
        constants={"coulomb_constant": COULOMB, "ewald_alpha": 4.1},
    ),
    _fused_pairs("", table=False, do_shift=False),
    _fused_pairs("table", table=True, do_shift=True, lj_scale=0.5),
    Case(
        "compute_nonbonded_exception_energy",
        reference.nonbonded_exception_energy,
        lambda inputs: inputs.chains("pairs", charge_products=(-0.1, 0.3), **LENNARD_JONES),
        constants={"coul_constant": COULOMB},
    ),
    fused_clusters("ewald", table=False, ewald_alpha=4.1),
    fused_clusters("table", table=True, dielectric=78.3, switch_distance=0.5),
    Case(
        "compute_pme_energy",
        reference.pme_energy,
        lambda inputs: inputs.geometry | inputs.per_atom(**CHARGES),
        needs_box=True,
        constants={"mesh": [12, 15, 14], "alpha": 4.1, "order": 5, "coulomb_constant": COULOMB},
    ),
]


def _from_schema(name):
    """Arguments for any energy operator, going by their names and types alone."""
    schema = getattr(torch.ops.torchff, name).default._schema.arguments
    names = [each.name for each in schema]

    def draw(inputs):
        known = inputs.geometry | {"cutoff": CUTOFF, "mesh": [8, 9, 10], "ewald_alpha": 4.1}
        known |= inputs.clusters() if "clusters" in names else {}
        known |= inputs.chains(names[1]) if names[1] in ("pairs", "angles", "torsions") else {}
        known |= inputs.tables()
        required = [each for each in schema if not each.has_default_value()]
        arguments = {each.name: known.get(each.name) for each in required}
        arguments["box"] = known["box"]
        for position, each in enumerate(required):
            if arguments[each.name] is not None:
                continue
            if str(each.type) != "Tensor":
                arguments[each.name] = {"float": 2.0, "int": 2, "bool": True}[str(each.type)]
                continue
            size = inputs.atoms if LAYOUTS[name].is_per_atom(position) else inputs.rows
            typed = "atom_types" in arguments and each.name != "charges"
            arguments |= inputs.draw((TYPES, TYPES) if typed else size, **{each.name: (0.2, 0.3)})
        return arguments | ({"per": index([2] * inputs.rows)} if "per" in names else {})

    return Case(name, None, draw, "from_schema")


# An operator is here as soon as it is registered, with no entry in the table above.
REGISTERED = [_from_schema(name) for name in LAYOUTS]
CASE = {str(case): case for case in CASES}


def each_case(condition=None):
    return pytest.mark.parametrize("case", list(filter(condition, CASES)), ids=str)


def each_case_with(*names):
    """The cases whose operator has all of these arguments."""
    return each_case(lambda case: set(names) <= set(case.schema_names))


each_precision = pytest.mark.parametrize("dtype", TOLERANCE, ids=["float64", "float32"])
