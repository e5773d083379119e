"""The optimizers, and a fit's checkpoint and report."""
