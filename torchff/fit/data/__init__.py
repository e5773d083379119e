"""Reference data: read from files, and matched to molecules."""
