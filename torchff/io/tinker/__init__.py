"""Tinker's coordinate, parameter and key files, for AMOEBA."""
