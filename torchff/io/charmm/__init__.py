"""CHARMM's structure, parameter and coordinate files."""
