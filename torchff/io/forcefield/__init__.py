"""A structure with OpenMM's force-field XML files."""
