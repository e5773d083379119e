"""Charge equilibration, with implicit derivatives."""
