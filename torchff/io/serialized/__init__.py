"""OpenMM's serialised Systems and States."""
