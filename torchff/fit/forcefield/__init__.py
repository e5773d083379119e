"""The trained numbers of force-field files, and the molecules that follow them."""
