"""DCD and XTC trajectories."""
