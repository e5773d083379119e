"""Native kernels for custom terms, compiled from their parsed expressions."""
