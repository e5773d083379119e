"""The cases of the operators over pairs and meshes."""

import torch
from ops.case import SKIN, Case
from ops.compare import evaluate, in_precision
from ops.systems import COULOMB, CUTOFF, make_system

from torchff import ops, reference
from torchff.reference import dispersion, pme, vdw

LENNARD_JONES = {"sigma": (0.25, 0.33), "epsilon": (0.2, 1.0)}
BUFFERED = {"radius": (0.3, 0.4), "epsilon": (0.2, 1.0)}
DISPERSION = {"c6": (0.001, 0.004), "b": (4, 20)}  # b·r is on both sides of the series' limit
SLATER = {"A": (100, 400), "B": (8, 20)}
INVERSE_POWERS = {"c12": (1e-6, 3e-6), "c6": (0.001, 0.004), "c4": (0.01, 0.04)}
C6_ROOTS = {"c6_roots": (0.02, 0.06)}
CHARGES = {"charges": (-0.4, 0.8)}  # a net charge keeps the energy from cancelling to nothing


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


def _fused(inputs, table, constant="coulomb_constant"):
    return _lennard_jones(inputs, table) | inputs.per_atom(**CHARGES) | {constant: COULOMB}


def _fused_pairs(form, table, **constants):
    return Case(
        "compute_nonbonded_energy_from_atom_pairs",
        reference.nonbonded_pair_energy,
        lambda inputs: inputs.pairs(shifts=table) | _fused(inputs, table, "coul_constant"),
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


class _OnNeighbors(Case):
    """Its reference takes the pairs and their shifts in place of the cluster list."""

    def expected(self, arguments, cell="triclinic", side=4):
        arguments, system = in_precision(arguments, torch.float64), make_system(cell, side)
        del arguments["clusters"]
        search = reference.neighbor_list if side <= 6 else ops.neighbor_list
        near = search(system.coords, system.box, arguments["cutoff"] + SKIN, system.exclusions)
        return evaluate(self.reference, arguments | {"neighbors": near})


CASES = [
    *_isotropic(
        "compute_lennard_jones_energy",
        reference.lennard_jones_energy,
        LENNARD_JONES,
        clusters=False,
    ),
    *_isotropic(
        "compute_vdw_14_7_energy", reference.buffered_14_7_energy, BUFFERED, clusters=False
    ),
    *_isotropic(
        "compute_tang_tonnies_dispersion_energy", reference.tang_toennies_energy, DISPERSION
    ),
    *_isotropic("compute_slater_energy", reference.slater_energy, SLATER),
    _tail("", table=False),
    _tail("table", table=True, switch_distance=0.5),
    _tail("geometric", table=False, geometric=True),
    _OnNeighbors(
        "compute_lennard_jones_12_6_4_energy_from_clusters",
        vdw.lennard_jones_12_6_4_energy,
        lambda inputs: inputs.clusters() | inputs.tables(**INVERSE_POWERS),
        constants={"switch_distance": 0.5},
    ),
    _OnNeighbors(
        "compute_vdw_14_7_energy_from_clusters",
        vdw.switched_14_7_energy,
        lambda inputs: inputs.clusters() | inputs.tables(**BUFFERED),
        constants={"switch_distance": 0.5},
    ),
    Case(
        "compute_lennard_jones_12_6_4_tail_energy",
        vdw.lennard_jones_12_6_4_tail_energy,
        lambda inputs: {"box": inputs.system.box} | inputs.tables(**INVERSE_POWERS),
        "table",
        needs_box=True,
        constants={"cutoff": CUTOFF, "switch_distance": 0.5},
    ),
    Case(
        "compute_dispersion_exclusion_energy",
        dispersion.dispersion_exclusion_energy,
        lambda inputs: inputs.chains("pairs") | inputs.per_atom(**C6_ROOTS),
        constants={"alpha": 4.1},  # α·r is on both sides of the series' limit
    ),
    Case(
        "compute_dispersion_pme_energy",
        pme.dispersion_pme_energy,
        lambda inputs: inputs.geometry | inputs.per_atom(**C6_ROOTS),
        needs_box=True,
        constants={"mesh": [12, 15, 14], "alpha": 4.1, "order": 5},
    ),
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
        constants={"coulomb_constant": COULOMB},
    ),
    fused_clusters("ewald", table=False, ewald_alpha=4.1),
    fused_clusters("ljpme", table=False, ewald_alpha=4.1, dispersion_alpha=3.7),
    fused_clusters("table", table=True, dielectric=78.3, switch_distance=0.5),
    Case(
        "compute_pme_energy",
        reference.pme_energy,
        lambda inputs: inputs.geometry | inputs.per_atom(**CHARGES),
        needs_box=True,
        constants={"mesh": [12, 15, 14], "alpha": 4.1, "order": 5, "coulomb_constant": COULOMB},
    ),
]
