"""OpenMM's custom forces, as terms that evaluate their expressions."""

from __future__ import annotations

from functools import partial
from typing import Any

from ...terms import Term, custom
from ...terms.custom.listed import CustomListed
from ...terms.custom.solvent import SCOPES
from ..tables import cutoff_of, plain, switch_distance_of
from .base import Conversion, Converter
from .custom_readers import by_name, read_exclusions, read_functions, read_items, rows_of


def _common(force: Any, conversion: Conversion) -> dict[str, Any]:
    return {
        "globals": conversion.global_parameters(force),
        "functions": read_functions(force),
        "periodic": force.usesPeriodicBoundaryConditions(),
        "dtype": conversion.dtype,
    }


def _listed(cls: type[CustomListed], force: Any, conversion: Conversion) -> Term:
    return cls(force.getEnergyFunction(), *read_items(force), **_common(force, conversion))


def _centroid_bond(force: Any, conversion: Conversion) -> Term:
    groups, weights = [], []
    for atoms, own in rows_of(force, "getGroupParameters", force.getNumGroups()):
        groups.append(atoms)
        weights.append(own or [plain(conversion.system.getParticleMass(k)) for k in atoms])
    return custom.CustomCentroidBond(
        force.getEnergyFunction(),
        groups,
        *read_items(force),
        weights=weights,
        **_common(force, conversion),
    )


def _over_pairs(force: Any, conversion: Conversion) -> dict[str, Any]:
    count = conversion.particle_count(force)
    return _common(force, conversion) | {"num_atoms": count, "cutoff": cutoff_of(force)}


def _nonbonded(force: Any, conversion: Conversion) -> Term:
    options = _over_pairs(force, conversion)
    computed = rows_of(force, "getComputedValueParameters", force.getNumComputedValues())
    groups = rows_of(force, "getInteractionGroupParameters", force.getNumInteractionGroups())
    return custom.CustomNonbonded(
        force.getEnergyFunction(),
        per_item=read_items(force).parameters,
        computed_values=dict(computed),
        switch_distance=switch_distance_of(force),
        long_range_correction=force.getUseLongRangeCorrection() and options["periodic"],
        exclusions=read_exclusions(force),
        interaction_groups=groups,
        **options,
    )


def _gb(force: Any, conversion: Conversion) -> Term:
    computed = rows_of(force, "getComputedValueParameters", force.getNumComputedValues())
    energies = rows_of(force, "getEnergyTermParameters", force.getNumEnergyTerms())
    return custom.CustomGB(
        [(name, text, SCOPES[scope]) for name, text, scope in computed],
        [(text, SCOPES[scope]) for text, scope in energies],
        per_item=read_items(force).parameters,
        excluded_pairs=read_exclusions(force),
        **_over_pairs(force, conversion),
    )


def _hbond(force: Any, conversion: Conversion) -> Term:
    donors = rows_of(force, "getDonorParameters", force.getNumDonors())
    acceptors = rows_of(force, "getAcceptorParameters", force.getNumAcceptors())
    return custom.CustomHbond(
        force.getEnergyFunction(),
        [row[:3] for row in donors],
        [row[:3] for row in acceptors],
        by_name(force, "Donor", [row[3] for row in donors]),
        by_name(force, "Acceptor", [row[3] for row in acceptors]),
        cutoff=cutoff_of(force),
        excluded_pairs=read_exclusions(force),
        **_common(force, conversion),
    )


def _many_particle(force: Any, conversion: Conversion) -> Term:
    rows = rows_of(force, "getParticleParameters", force.getNumParticles())
    filters = rows_of(force, "getTypeFilter", force.getNumParticlesPerSet())
    return custom.CustomManyParticle(
        force.getEnergyFunction(),
        len(filters),
        per_item=by_name(force, "Particle", [row[0] for row in rows]),
        central=force.getPermutationMode() == force.UniqueCentralParticle,
        filters={
            place: [atom for atom, row in enumerate(rows) if row[1] in types]
            for place, types in enumerate(filters)
            if types
        },
        exclusions=read_exclusions(force),
        **_over_pairs(force, conversion),
    )


CONVERTERS = {
    "CustomBondForce": Converter("custom_bond", partial(_listed, custom.CustomBond)),
    "CustomAngleForce": Converter("custom_angle", partial(_listed, custom.CustomAngle)),
    "CustomTorsionForce": Converter("custom_torsion", partial(_listed, custom.CustomTorsion)),
    "CustomExternalForce": Converter("custom_external", partial(_listed, custom.CustomExternal)),
    "CustomCompoundBondForce": Converter(
        "custom_compound_bond", partial(_listed, custom.CustomCompoundBond)
    ),
    "CustomCentroidBondForce": Converter("custom_centroid_bond", _centroid_bond),
    "CustomNonbondedForce": Converter("custom_nonbonded", _nonbonded),
    "CustomGBForce": Converter("custom_gb", _gb),
    "CustomHbondForce": Converter("custom_hbond", _hbond),
    "CustomManyParticleForce": Converter("custom_many_particle", _many_particle),
}
