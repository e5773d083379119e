"""The cases of the plain Ewald sum."""

CASES = []
