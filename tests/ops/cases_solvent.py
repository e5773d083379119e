"""The cases of implicit solvent."""

CASES = []
