"""A converter for each class of OpenMM force that torchff reproduces."""

from . import amoeba_vdw, bonded, custom, multipoles, nonbonded, solvent, valence

CONVERTERS = (
    bonded.CONVERTERS
    | valence.CONVERTERS
    | nonbonded.CONVERTERS
    | amoeba_vdw.CONVERTERS
    | multipoles.CONVERTERS
    | solvent.CONVERTERS
    | custom.CONVERTERS
)

# These steer OpenMM's dynamics, and add nothing to the energy.
WITHOUT_ENERGY = {
    "AndersenThermostat",
    "CMMotionRemover",
    "MonteCarloAnisotropicBarostat",
    "MonteCarloBarostat",
    "MonteCarloFlexibleBarostat",
    "MonteCarloMembraneBarostat",
    "RPMDMonteCarloBarostat",
}
