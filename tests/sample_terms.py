"""Every kind of term, on six atoms."""

import numpy as np
import torch

import torchff

BONDS, ANGLES, CHAINS = [[0, 1], [1, 2]], [[0, 1, 2], [3, 4, 5]], [[0, 1, 2, 3], [2, 3, 4, 5]]
TYPES, TABLE = [0, 1, 1, 0, 1, 0], np.array([[1.0, 1.1], [1.1, 1.3]])
BOX = [[2.0, 0, 0], [0.3, 2.1, 0], [-0.4, 0.5, 2.2]]
CHARGES = [0.3, -0.2, 0.1, -0.4, 0.5, -0.1]


def sample_box():
    return torch.tensor(BOX, dtype=torch.float64)


def sample_coords():
    turns = torch.arange(6, dtype=torch.float64)
    return torch.stack([0.1 * (1.7 * turns).cos(), 0.1 * (1.7 * turns).sin(), 0.09 * turns], 1)


def _solvents():
    atoms = {"charges": CHARGES, "radii": 0.12, "screening": 0.8, "periodic": False}
    options = {
        "offset": 0.01,
        "rescaling": torchff.Rescaling(0.9, 0.7, np.linspace(2, 3, 6)),
        "neck": torchff.Neck(TYPES, [[0.26, 0.27], [0.28, 0.29]], 0.1 * TABLE, 0.8, 0.5),
        "solute_dielectric": 2.0,
        "solvent_dielectric": 40.0,
        "kappa": 1.1,
        "surface_tension": 3.0,
        "probe_radius": 0.13,
        "engulfed": True,
        "coulomb_constant": 110.0,
        "cutoff": 0.9,
        "shift": 0.5,
        "skin": 0.1,
    }
    return {
        "hct": (torchff.GeneralizedBorn, atoms),
        "gbn": (torchff.GeneralizedBorn, atoms | options),
    }


def _polarizable():
    rng = np.random.default_rng(2)
    atoms = {
        "charges": CHARGES,
        "dipoles": rng.normal(0, 5e-3, (6, 3)),
        "quadrupoles": rng.normal(0, 2e-4, (6, 3, 3)),
        "frames": [[0, (i + 1) % 6, (i + 2) % 6, -1] for i in range(6)],
        "polarizabilities": 5e-4,
    }
    options = {
        "thole": 0.3,
        "volumes": 7e-4,
        "scales": torchff.CovalentScales(BONDS, 0.4, [0.0, 1.0], 0.5),
        "polarization": "extrapolated",
        "extrapolation": [0.4, 0.6],
        "cutoff": 0.8,
        "electrostatics": torchff.PME(3.0, (9, 10, 11)),
        "coulomb_constant": 120.0,
        "skin": 0.2,
    }
    solver = {"tolerance": 1e-11, "max_iterations": 50, "periodic": False}
    return {
        "mutual": (torchff.PolarizableMultipoles, atoms | solver),
        "extrapolated": (torchff.PolarizableMultipoles, atoms | options),
    }


def _cmm():
    waves = {"cutoff": 0.9, "electrostatics": torchff.Ewald(3.0, (2, 3, 3)), "short_cutoff": 0.4}
    waves |= {"switch_width": 0.2, "tolerance": 1e-7, "max_iterations": 30, "skin": 0.1}
    cluster = {"num_molecules": 2, "periodic": False}
    return {
        "cmm_cluster": (torchff.CMMWater, cluster | {"parameters": {"b0": 0.16}}),
        "cmm_box": (torchff.CMMWater, waves | {"num_molecules": 2}),
    }


def _formulas():
    def custom(variable, values, **rest):
        function = torchff.TabulatedFunction([0.0, 1.0, 0.5, 0.0], [(-4.0, 4.0)], periodic=True)
        named = {"per_item": {"k": values}, "globals": {"scale": 0.7}, "functions": {"f": function}}
        text = {"expression": f"scale*{variable}"} if variable else {}
        return named | text | {"periodic": True} | rest

    two = [2.0, 3.0]
    pairs = {"num_atoms": 6, "cutoff": 0.8, "skin": 0.1}
    nonbonded = {
        "computed_values": {"v": "k^2"},
        "switch_distance": 0.3,
        "long_range_correction": True,
        "exclusions": BONDS,
        "interaction_groups": [([0, 1], [1, 3, 5])],
    }
    born = {
        "computed_values": [("v", "k2*f(r)", "all-pairs")],
        "energy_terms": [("scale*v^2", "atom"), ("v1*v2/r", "pairs")],
        "excluded_pairs": BONDS,
    }
    groups = {"groups": [[0, 1], [2], [3, 5]], "bonds": BONDS, "weights": [[1, 2], [1], [3, 1]]}
    bridges = {"donors": [[0, 1, 2], [1, 2, 3]], "acceptors": [[5, 4, 3]], "per_acceptor": {"w": 2}}
    bridges |= {"cutoff": 0.8, "excluded_pairs": [[1, 0]]}
    triples = {"size": 3, "central": True, "filters": {0: [0, 2]}, "exclusions": BONDS}
    mapped = {
        "form": "amoeba_bond",
        "atoms": BONDS,
        "expressions": [{"b0": "0.1*scale", "k": "k*scale"}],
        "per_item": {"k": two},
        "globals": {"scale": 0.7},
        "constants": [-2.0, 3.0],
        "periodic": True,
    }
    cosines = {"form": "periodic_torsion", "atoms": CHAINS, "constants": [], "periodicity": [2, 3]}
    cosines["expressions"] = [{"k": "k*scale", "phase": "0.3"}]
    return {
        "custom_bond": (torchff.CustomBond, custom("k*f(r)", two, atoms=BONDS)),
        "custom_angle": (torchff.CustomAngle, custom("k*f(theta)", two, atoms=ANGLES)),
        "custom_torsion": (torchff.CustomTorsion, custom("k*f(theta)", two, atoms=CHAINS)),
        "external": (torchff.CustomExternal, custom("k*f(z)", two, atoms=[1, 3])),
        "compound": (torchff.CustomCompoundBond, custom("k*distance(p1, p3)", two, atoms=ANGLES)),
        "centroid": (torchff.CustomCentroidBond, custom("k*distance(g1, g2)", two, **groups)),
        "custom_pairs": (
            torchff.CustomNonbonded,
            custom("v1*v2/r^6", CHARGES, **pairs | nonbonded),
        ),
        "custom_gb": (torchff.CustomGB, custom(None, CHARGES, **pairs | born)),
        "hbond": (torchff.CustomHbond, custom("k*w*distance(d1, a1)", two, **bridges)),
        "triples": (
            torchff.CustomManyParticle,
            custom("k1*angle(p1, p2, p3)", CHARGES, **pairs | triples),
        ),
        "mapped": (torchff.terms.MappedTerm, mapped),
        "mapped_cosines": (torchff.terms.MappedTerm, mapped | cosines),
    }


def _valence(sextic):
    rows = {"atoms": CHAINS, "periodic": True}
    k = {"k1": [30.0, -20.0], "k2": 50.0}
    lengths, cosine = {"b1": 0.15, "b2": [0.16, 0.2]}, {"periodicity": [3, 1], "phase": 0.4}
    grids = {"maps": [1], "energies": np.random.default_rng(1).normal(size=(2, 3, 3, 4))}
    six = {"atoms": [range(6)], "periodic": True}
    return {
        "in_plane": (torchff.InPlaneAngle, rows | sextic | {"theta0": 2.0, "k": [4.0, 3.0]}),
        "out_of_plane": (torchff.OutOfPlaneBend, rows | sextic | {"k": [4.0, 3.0]}),
        "pi": (torchff.PiTorsion, six | {"k": 5.0}),
        "stretch_bend": (torchff.StretchBend, rows | k | lengths | {"atoms": ANGLES, "theta0": 2}),
        "stretch_torsion": (
            torchff.StretchTorsion,
            rows | k | lengths | cosine | {"k3": 9, "b3": 0.1},
        ),
        "angle_torsion": (torchff.AngleTorsion, rows | k | cosine | {"theta1": 1.5, "theta2": 1.7}),
        "torsion_torsion": (torchff.TorsionTorsion, six | grids | {"limit": 2.5}),
    }


def sample_arguments():
    """By name, a class of term and its arguments. Each option is somewhere not at its default."""
    bond = {"atoms": BONDS, "b0": [0.14, 0.16], "k": [900.0, 700.0], "periodic": True}
    angle = {"atoms": ANGLES, "theta0": [1.8, 2.0], "k": [40.0, 30.0], "periodic": False}
    torsion = {"atoms": CHAINS, "k": [2.0, 3.0], "periodic": True}
    pair = {"atom_types": TYPES, "cutoff": 0.8, "exclusions": BONDS, "skin": 0.2, "periodic": True}
    atoms = {"charges": CHARGES, "sigma": 0.11, "epsilon": [0.4, 0, 0.3, 0.2, 0, 0.5]}
    tables = {"charges": CHARGES, "sigma": 0.1 * TABLE, "epsilon": 0.4 * TABLE}
    sextic = {"cubic": -0.7, "quartic": 0.2, "pentic": -0.1, "sextic": 0.3}
    ewald = {
        "cutoff": 0.9,
        "electrostatics": torchff.PME.from_tolerance(BOX, 0.9, 6),
        "switch_distance": 0.3,
        "dispersion_correction": True,
        "exclusions": BONDS,
        "scaled_pairs": torchff.ScaledPairs([[3, 0]], 0.7, 0.4),
        "exceptions": torchff.Exceptions([[4, 1]], 0.1, 0.25, 0.3),
        "coulomb_constant": 100.0,
        "periodic_exceptions": False,
    }
    fixed = {"cutoff": 0.7, "electrostatics": torchff.PME(3.0, (9, 10, 11), 4)}
    field = {"electrostatics": torchff.ReactionField(40.0)}
    both_meshes = {"dispersion_pme": torchff.PME(2.0, (6, 7, 8)), "combining_rule": "geometric"}
    waves = {"electrostatics": torchff.Ewald(3.0, (3, 4, 5)), "direct_space": False}
    offsets = {
        "globals": {"lambda": 0.4},
        "atom_offsets": torchff.ParameterOffsets(["lambda"], [2], 0.1, 0.01, 0.2),
        "exception_offsets": torchff.ParameterOffsets(["lambda"], [0], 0.3),
    }
    powers = {"c12": 1e-11 * TABLE, "c6": 1e-5 * TABLE, "c4": 1e-3 * TABLE}
    powers |= {"switch_distance": 0.3, "dispersion_correction": True}
    reduced = {"sigma": [0.1, 0.12], "epsilon": [0.4, 0.2], "scale": [0.9, 1.0]}
    reduced |= {"parents": [0, 0, 3, 3, 4, 4], "reductions": [1, 0.9, 0.8, 1, 1, 0.9]}
    reduced |= {"type_pairs": [[1, 1]], "pair_sigma": 0.21, "pair_epsilon": 0.3}
    reduced |= {"switch_distance": 0.3, "dispersion_correction": True}
    rules = {"potential": "lennard-jones", "sigma_rule": "geometric", "epsilon_rule": "w-h"}
    listed = {"sigma": 0.11, "epsilon": 0.3, "charge_products": 0.1, "coulomb_constant": 90.0}
    grids = np.random.default_rng(0).normal(size=(3, 4, 4))
    maps = {"atoms": [CHAINS[0] + CHAINS[1]], "maps": [2], "energies": grids, "periodic": True}
    series = {"atoms": CHAINS, "coefficients": np.arange(12.0).reshape(2, 6), "periodic": True}
    return {
        **_solvents(),
        **_polarizable(),
        **_cmm(),
        **_formulas(),
        **_valence(sextic),
        "unwrapped": (torchff.HarmonicTorsion, torsion | {"psi0": -3.0, "wrap": False}),
        "rb": (torchff.RBTorsion, series),
        "cmap": (torchff.CMAP, maps),
        "pairs": (torchff.ListedPairs, listed | {"atoms": BONDS, "periodic": True}),
        "ions": (torchff.LennardJones1264, pair | powers),
        "ljpme": (torchff.Nonbonded, atoms | fixed | both_meshes),
        "waves": (torchff.Nonbonded, atoms | fixed | waves),
        "offsets": (torchff.OffsetNonbonded, atoms | ewald | offsets),
        "bond": (torchff.HarmonicBond, bond),
        "morse": (torchff.MorseBond, bond | {"d": [40.0, 50.0]}),
        "amoeba_bond": (torchff.AmoebaBond, bond | {"cubic": -20.0, "quartic": 300.0}),
        "angle": (torchff.HarmonicAngle, angle),
        "cosine": (torchff.CosineAngle, angle),
        "amoeba_angle": (torchff.AmoebaAngle, angle | sextic),
        "torsion": (torchff.PeriodicTorsion, torsion | {"periodicity": [3, 2], "phase": 0.4}),
        "improper": (torchff.HarmonicTorsion, torsion | {"psi0": 0.3}),
        "restraints": (
            torchff.PositionRestraints,
            {"atoms": [4, 1], "positions": [[0.1, 0.2, 0.3], [0, -0.1, 0]], "k": [50.0, 80.0]},
        ),
        "vdw": (torchff.Buffered147, pair | {"radius": 0.2 * TABLE, "epsilon": 0.4 * TABLE}),
        "amoeba_vdw": (torchff.AmoebaVdw, pair | reduced),
        "amoeba_lj": (torchff.AmoebaVdw, pair | rules | {"sigma": [0.06, 0.07], "epsilon": 0.3}),
        "dispersion": (torchff.TangToennies, pair | {"c6": 2e-3 * TABLE, "b": 30 * TABLE}),
        "slater": (torchff.Slater, pair | {"A": 50 * TABLE, "B": 20 * TABLE}),
        "ewald": (torchff.Nonbonded, atoms | ewald),
        "fixed_mesh": (torchff.Nonbonded, atoms | fixed),
        "field": (torchff.Nonbonded, tables | pair | field),
        "vacuum": (torchff.Nonbonded, atoms | {"periodic": False}),
        "nested": (
            torchff.Model,
            {
                "terms": {"idle": torchff.Model({}), "none": torchff.HarmonicBond([], 0.1, 1.0)},
                "masses": [12.0, 1.0, 16.0, 14.0, 0.0, 32.0],
                "constraint_pairs": [[5, 3]],
                "constraint_lengths": 0.17,
                "virtual_sites": torchff.AverageSites([4], [[3, 5]], [0.4, 0.6]),
            },
        ),
    }
