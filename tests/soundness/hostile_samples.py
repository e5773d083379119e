"""Good arguments for every operator. The energies' come from the table in tests/ops."""

import functools
from unittest import mock

import numpy as np
import torch
from cmm_values import DIMER
from md.systems import Mixture
from ops import batches
from ops.cases import CASE, CASES
from ops.compare import in_precision, real_names
from ops.systems import CUTOFF, index, make_system, real
from site_systems import BOX, tangle_coords, tangle_sites

import torchff
import torchff.terms.traced_lists
from torchff import ops
from torchff.md.constraints import Constraints
from torchff.ops.programs import Goal, ProgramWriter
from torchff.sites import VirtualSites
from torchff.terms.cmm import BOHR

OPS = torch.ops.torchff
ROWS = 21
# For each operator, functions from a precision to its arguments by name.
SAMPLES = {}


def schema_of(name):
    namespace, _, name = name.rpartition("::")
    return getattr(getattr(torch.ops, namespace or "torchff"), name).default._schema.arguments


def names_of(name):
    return [each.name for each in schema_of(name)]


def registered_operators():
    """Other tests compile the extensions."""
    names = torch._C._dispatch_get_all_op_names()
    own = {name.removeprefix("torchff::") for name in names if name.startswith("torchff::")}
    # The others of that namespace have no arguments.
    return {name for name in own if "extension_" not in name} | {"torchff_direct::run_program"}


def add(name, draw):
    """`draw` may give more arguments than the operator has, and leave out those with defaults."""

    @functools.cache
    def arguments(dtype):
        given = draw(dtype)
        return {
            each.name: given[each.name] if each.name in given else _default(each)
            for each in schema_of(name)
        }

    SAMPLES.setdefault(name, []).append(arguments)


def _default(argument):
    assert argument.has_default_value(), f"the sample lacks {argument.name}"
    return argument.default_value


def add_energy(name, draw, varied=None):
    """With its twin, tangents and adder."""
    draw, names = functools.cache(draw), names_of(name)

    def with_extras(dtype):
        given = draw(dtype)
        reals = [each for each in names if each in (varied or real_names(given))]
        bits, first = sum(1 << names.index(each) for each in reals), given[names[0]]
        tangents = [given[each].sin() for each in reals]
        extras = {"wanted": bits, "varied": bits, "tangents": tangents}
        return given | extras | {"total": first.cos(), "forces": first.cos()}

    for form in (name, f"{name}_and_gradients", f"{name}_tangents", f"_{name}_add_gradient"):
        if hasattr(OPS, form):
            add(form, with_extras)
    return with_extras


def _add_case(case):
    draws = [
        lambda dtype: case.arguments("triclinic", dtype, rows=ROWS),
        lambda dtype: case.arguments("unreduced" if case.needs_box else "open", dtype, 3, ROWS),
        lambda dtype: batches.frames(case, 2, dtype=dtype).arguments,
        lambda dtype: batches.concatenated(case, dtype=dtype, sides=(3, 3, 3)).arguments,
    ]
    measure = {"length": "lengths", "angle": "angles", "torsion": "torsion"}.get(
        case.name.removeprefix("compute_").removesuffix("_sum")
    )
    for draw in draws:
        with_extras = add_energy(case.name, draw)
        for companion in filter(None, [case.forces, measure and f"compute_{measure}"]):
            add(companion, with_extras)


def _by_names(name, dtype, cell="triclinic", **fixed):
    """For the searches, and the operators that Python puts together from others."""
    system, rng = make_system(cell, 3), np.random.default_rng(0)
    atoms, names = len(system.coords), names_of(name)
    rows = index(np.linspace(0, len(system.pairs) - 1, 3 * ROWS))
    pairs = system.pairs[rows][system.pairs[rows].diff()[:, 0] != 0][:ROWS]
    starts, columns = np.searchsorted(system.links[:, 0], np.arange(atoms + 1)), system.links[:, 1]
    moduli = real(np.cos(np.arange(8)[:, None] * [0, 1, 2] * np.pi / 4) @ [66, 52, 2] / 120)
    near = (torch.arange(atoms) + index([[1], [2], [3]])) % atoms
    known = {
        "coords": system.coords, "box": system.box, "pairs": pairs, "bonds": pairs,
        "angles": system.chains(rng, ROWS, 3), "shifts": None, "offsets": index([0, atoms]),
        "exclusions": system.exclusions, "pairs_excl": system.exclusions,
        "excl_row_ptr": index(starts), "excl_col_indices": index(columns),
        "leading": torch.arange(atoms) % 3 == 0, "previous": None, "like": system.coords,
        "zatoms": near[0], "xatoms": near[1], "yatoms": near[2], "axistypes": near[0] % 6,
        "xmoduli": moduli, "ymoduli": moduli, "zmoduli": moduli[:5], "K": 8, "k_max": 2,
        "x": moduli, "y": moduli, "z": moduli[:5], "size": 8, "natoms": atoms,
        "cutoff": 0.5, "skin": 0.05, "rcut_sr": 0.45, "rcut_lr": CUTOFF, "rcut_switch_buf": 0.1,
        "alpha": 3.1, "ewald_alpha": 3.1, "prefactor": 2.0, "ene_coupling_min": -0.1,
        "any_distance": False,
    } | fixed  # fmt: skip
    shapes = {"p": (atoms, 3), "t": (atoms, 3, 3), "multipoles": (atoms, 10), "efield": (atoms, 3)}
    shapes |= dict.fromkeys(["vec_in", "vec_out", "induced_multipoles"], 4 * atoms + 1)
    shapes |= {"induced": (atoms, 6), "tensors": (5, ROWS), "moments": (atoms, 10)}
    shapes |= {"field": (atoms, 6), "guess": (atoms, 6), "induction_scales": (ROWS, 2)}
    by_rows = "bonds" in names or "angles" in names
    for each in schema_of(name):
        if each.name not in known and not each.has_default_value():
            per_row = by_rows or each.name.endswith(("_ij", "_scales"))
            size = shapes.get(each.name, ROWS if per_row else atoms)
            known[each.name] = real(rng.uniform(0.2, 0.4, size))
    known = in_precision(known, dtype)
    if "clusters" in names or "previous" in names:
        geometry = {each: known[each] for each in ("coords", "box", "cutoff", "skin", "exclusions")}
        known["clusters"] = known["previous"] = ops.cluster_list(**geometry)
    return known


def _add_by_names(*names, **fixed):
    for name in names:
        add(name, functools.partial(_by_names, name, **fixed))


def _add_searches():
    padded = ["build_neighbor_list_nsquared", "build_neighbor_list_cell_list"]
    _add_by_names(*padded)
    _add_by_names(*padded, max_npairs=300, cell="unreduced")
    _add_by_names(*(f"{name}_out" for name in padded), pairs=index(np.zeros((300, 2))))
    for cell in ("triclinic", "unreduced", "open"):
        _add_by_names("build_neighbor_list", "build_measured_neighbor_list", cell=cell)
        _add_by_names("refresh_cluster_list", "_kept_cluster_list", cell=cell)
        _add_by_names("expand_cluster_list", "pairs_within", cell=cell)
    _add_by_names("build_measured_neighbor_list", periodic=torch.tensor([True, False, True]))


def _polarizable(dtype, **changes):
    small = real(np.full(27, 1e-3))
    fixed = {"polarizabilities": small, "volumes": small, "coulomb_constant": 2.0, "order": 5}
    fixed |= {"mesh": [8, 9, 8], "max_spacing": None, "coefficients": [], "tolerance": 1e-3}
    return _by_names("_polarizable_multipole_energy", dtype, max_iterations=30, **fixed | changes)


def _cmm_water(dtype):
    """As its term calls it."""
    term, name = torchff.CMMWater(2, dtype=dtype, tolerance=1e-3), "_cmm_water_energy_and_gradients"
    with mock.patch.object(OPS, name, wraps=getattr(OPS, name)) as spy, torch.no_grad():
        term(real(DIMER["coords"], dtype) * BOHR)
    return dict(zip(names_of(name), spy.call_args.args, strict=True))


@functools.cache
def _sites(dtype):
    sites = VirtualSites(tangle_sites())._arguments(real(BOX, dtype), dtype)
    coords, shifts = OPS._place_sites(tangle_coords(dtype=dtype), *sites)
    return sites._asdict() | {"coords": coords, "shifts": shifts, "gradient": coords.sin()}


@functools.cache
def _step(dtype):
    """Two replicas of free atoms, rigid waters and groups."""
    mixture, rng = Mixture(), np.random.default_rng(0)
    tables = Constraints(mixture.model(), mixture.masses).tables(torch.device("cpu"))
    names = names_of("_advance_atoms")
    positions, velocities = real([mixture.coords] * 2), real([mixture.velocities] * 2)
    return dict(zip(names[names.index("free_atoms") :], tables, strict=False)) | {
        "coords": positions.to(dtype, copy=True), "positions": positions, "velocities": velocities,
        "scratch": 0 * positions, "step": index(7), "fault": torch.zeros(2, dtype=torch.int32),
        "gradient": positions.sin().to(dtype), "inverse_masses": real(1 / mixture.masses),
        "tolerance": 1e-8, "timestep": 0.002, "kick": 0.002, "drifts": True, "counts": True,
        "noise": real(rng.normal(size=(2, 4, (mixture.coords.size + 3) // 4)), torch.float32),
        "noise_scales": real([0.1, 0.2]), "decay": 0.99, "seed": 1, "stream": 2,
    }  # fmt: skip


def _program(dtype):
    """Two terms, as a model replays them."""
    first = CASE["harmonic_bond"].arguments(dtype=dtype, rows=ROWS)
    writer = ProgramWriter([first["coords"]])
    for case in (CASE["harmonic_bond"], CASE["morse_bond"]):
        given = case.arguments(dtype=dtype, rows=ROWS) | {"coords": first["coords"]}
        writer.add_term([(case.name, 1, [given.get(each) for each in case.schema_names])])
    return {"program": writer.words(), "tensors": writer.tensors, "goal": int(Goal.FORCES)}


for _case in CASES:
    _add_case(_case)
_add_searches()
_add_by_names(
    "ewald_long_range", "ewald_long_range_all", "pme_long_range", "pme_long_range_all",
    "_moduli_error", "compute_rotation_matrices", "compute_multipolar_energy_from_atom_pairs",
    "compute_multipolar_energy_and_fields_from_atom_pairs", "_dipole_tensors", "_dipole_fields",
    "compute_amoeba_induced_field_from_atom_pairs", "cmm_field_dependent_morse_bond", "cmm_angles",
    "cmm_bond_charge_flux", "cmm_non_elec_nonbonded_interaction_from_pairs", "cmm_elec_from_pairs",
    "cmm_polarization_energy_from_induced_multipoles", "compute_cmm_polarization_real_space",
    "check_device", "_device_mailbox",
)  # fmt: skip
for _changes in ({}, {"coefficients": [0.3, 0.7], "cell": "open", "alpha": 0.0, "mesh": []}):
    _draw = functools.partial(_polarizable, **_changes)
    add_energy("_polarizable_multipole_energy", _draw, ["coords", "moments"])
add_energy("_cmm_water_energy", _cmm_water, ["coords", "parameters"])
for _name in ("_place_sites", "_spread_sites", "_place_sites_in_place", "_spread_sites_in_place"):
    add(_name, _sites)
add("_advance_atoms", _step)
add("_draw_normals", _step)
add("torchff_direct::run_program", _program)
