"""A liquid's properties as targets, by reweighting a trajectory."""
