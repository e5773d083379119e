"""Other units, in torchff's own: nm, ps, kJ/mol and e. Measured values are CODATA 2018's."""

ANGSTROM = 0.1  # nm
BOHR = 0.0529177210903  # nm
KILOCALORIE = 4.184  # kJ
ELECTRONVOLT = 96.48533212331002  # kJ/mol, from the SI's exact e and N_A
HARTREE = 2625.4996394799  # kJ/mol
BAR = 0.0602214076  # kJ/(mol·nm³)
DEBYE = 0.020819433270935597  # e·nm
