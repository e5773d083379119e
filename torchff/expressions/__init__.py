"""Formulas in OpenMM's expression language: parsing, writing and evaluating them."""
