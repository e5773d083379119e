"""A converter for each class of OpenMM force that torchff reproduces."""

from . import bonded, custom, nonbonded, solvent

CONVERTERS = bonded.CONVERTERS | nonbonded.CONVERTERS | solvent.CONVERTERS | custom.CONVERTERS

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
