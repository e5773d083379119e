"""Each operator restated as OpenMM forces, and their evaluation on the Reference platform."""

import numpy as np
import openmm
from openmm import unit
from ops.systems import as_numpy

LENNARD_JONES = "4*epsilon*((sigma/r)^12 - (sigma/r)^6)"
PARTIAL_EXPONENTIAL = "1 + u + u^2/2 + u^3/6 + u^4/24 + u^5/120 + u^6/720"
# By the name of the reference function, or of the operator where there is none.
FORMULAS = {
    "amoeba_bond_energy": "k*x^2*(1 + cubic*x + quartic*x^2); x = r - b0",
    "morse_bond_energy": "d*(1 - exp(-sqrt(k/(2*d))*(r - b0)))^2",
    "compute_angle_sum": "weights*theta",
    "amoeba_angle_energy": (
        "k*x^2*(1 + cubic*x + quartic*x^2 + pentic*x^3 + sextic*x^4); x = theta - theta0"
    ),
    "cosine_angle_energy": "k/2*(cos(theta) - cos(theta0))^2",
    "compute_torsion_sum": "weights*theta",
    "harmonic_torsion_energy": ("k/2*select(wrap, atan2(sin(x), cos(x)), x)^2; x = theta - psi0"),
    "lennard_jones_energy": LENNARD_JONES,
    "buffered_14_7_energy": "epsilon*(1.07/(x + 0.07))^7*(1.12/(x^7 + 0.12) - 2); x = r/radius",
    "tang_toennies_energy": f"-c6*(1 - exp(-u)*({PARTIAL_EXPONENTIAL}))/r^6; u = b*r",
    "slater_energy": "A*(1 + u + u^2/3)*exp(-u); u = B*r",
    "coulomb_energy": "coulomb_constant*charges*(1/r - do_shift/cutoff)",
    "ewald_exclusion_energy": "-coulomb_constant*charges*erf(ewald_alpha*r)/r",
    "dispersion_exclusion_energy": "c6_roots*(1 - exp(-u)*(1 + u + u^2/2))/r^6; u = (alpha*r)^2",
    "lennard_jones_12_6_4_energy": "c12/r^12 - c6/r^6 - c4/r^4",
    "nonbonded_pair_energy": (
        f"coul_constant*charges*(1/r - do_shift/cutoff) + lj_scale*{LENNARD_JONES}"
    ),
    "nonbonded_exception_energy": f"coulomb_constant*charge_products/r + {LENNARD_JONES}",
}
FORMULAS["switched_14_7_energy"] = FORMULAS["buffered_14_7_energy"]
BUILT_IN = {
    "harmonic_bond_energy": (openmm.HarmonicBondForce, ["b0", "k"]),
    "harmonic_angle_energy": (openmm.HarmonicAngleForce, ["theta0", "k"]),
    "periodic_torsion_energy": (openmm.PeriodicTorsionForce, ["per", "phase", "fc"]),
    "rb_torsion_energy": (openmm.RBTorsionForce, [f"c{n}" for n in range(6)]),
}
KINDS = {"pairs": "Bond", "angles": "Angle", "torsions": "Torsion"}
COMBINE = {
    "charges": lambda a, b: a * b,
    "c6_roots": lambda a, b: a * b,
    "sigma": lambda a, b: (a + b) / 2,
    "epsilon": lambda a, b: np.sqrt(a * b),
}


def openmm_results(forces, coords, box):
    """The energy and its gradient for the coordinates."""
    system = openmm.System()
    for _ in coords:
        system.addParticle(1)
    if box is not None:
        system.setDefaultPeriodicBoxVectors(*as_numpy(box))
    for force in forces:
        system.addForce(force)
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
    context.setPositions(as_numpy(coords))
    state = context.getState(getEnergy=True, getForces=True)
    return {
        "energy": state.getPotentialEnergy().value_in_unit_system(unit.md_unit_system),
        "coords": -state.getForces(asNumpy=True).value_in_unit_system(unit.md_unit_system),
    }


def _formula_name(case):
    return case.name if case.name in FORMULAS else case.reference.__name__


def _row_parameters(arguments, rows):
    columns = {}
    for name, value in arguments.items():
        if name in ("coords", "box", "shifts", "atom_types", *KINDS):
            continue
        values = as_numpy(value) if hasattr(value, "shape") else np.full(len(rows), float(value))
        if values.ndim == 2:
            values = values[tuple(as_numpy(arguments["atom_types"])[rows].T)]
        elif len(values) != len(rows):
            values = COMBINE[name](*values[rows].T)
        columns[name] = values.tolist()
    return columns


def cmap_force(torsion_pairs, maps, energies, box, **_):
    force, size = openmm.CMAPTorsionForce(), round(energies.shape[1] ** 0.5)
    for each in as_numpy(energies):
        force.addMap(size, each.reshape(size, size).T.ravel())
    for number, row in zip(maps.tolist(), torsion_pairs.tolist(), strict=True):
        force.addTorsion(number, *row)
    force.setUsesPeriodicBoundaryConditions(box is not None)
    return force


def listed_force(case, arguments):
    if case.rows_name == "torsion_pairs":
        return cmap_force(**arguments)
    name, kind = _formula_name(case), KINDS[case.rows_name]
    rows = as_numpy(arguments[case.rows_name])
    columns = _row_parameters({"lj_scale": 1.0, "wrap": True} | arguments, rows)
    if name in BUILT_IN:
        make, names = BUILT_IN[name]
        force = make()
        for n, row in enumerate(rows.tolist()):
            getattr(force, f"add{kind}")(*row, *(columns[each][n] for each in names))
    else:
        energy, semicolon, definitions = FORMULAS[name].partition(";")
        if "cutoff" in arguments:
            energy = f"step(cutoff - r)*({energy})"
        force = getattr(openmm, f"Custom{kind}Force")(energy + semicolon + definitions)
        for each in columns:
            getattr(force, f"addPer{kind}Parameter")(each)
        for n, row in enumerate(rows.tolist()):
            getattr(force, f"add{kind}")(*row, [column[n] for column in columns.values()])
    force.setUsesPeriodicBoundaryConditions(arguments["box"] is not None)
    return force


def table_force(formula, names, arguments, exclusions):
    """`formula` between all atoms, with the parameters in `names` looked up by type."""
    lookups = "".join(f"; {name} = table_{name}(type1, type2)" for name in names)
    force = openmm.CustomNonbondedForce(formula + lookups)
    for name in names:
        table = as_numpy(arguments[name])
        values = ((table + table.T) / 2).ravel()
        force.addTabulatedFunction(f"table_{name}", openmm.Discrete2DFunction(*table.shape, values))
    force.addPerParticleParameter("type")
    for each in arguments["atom_types"].tolist():
        force.addParticle([each])
    for pair in exclusions:
        force.addExclusion(*pair)
    periodic = arguments["box"] is not None
    force.setNonbondedMethod(force.CutoffPeriodic if periodic else force.CutoffNonPeriodic)
    force.setCutoffDistance(arguments["cutoff"])
    set_switch(force, arguments.get("switch_distance"))
    return force


def set_switch(force, distance):
    if distance is not None:
        force.setUseSwitchingFunction(True)
        force.setSwitchingDistance(distance)


def nonbonded_force(method, charges, sigma=None, epsilon=None, cutoff=0.3):
    force = openmm.NonbondedForce()
    force.setNonbondedMethod(getattr(force, method))
    force.setCutoffDistance(cutoff)
    force.setUseDispersionCorrection(False)
    force.setExceptionsUsePeriodicBoundaryConditions(True)
    if sigma is None:
        sigma = epsilon = 0 * charges
    for values in zip(charges.tolist(), sigma.tolist(), epsilon.tolist(), strict=True):
        force.addParticle(*values)
    return force
