"""Where a decay of the learning rate would end, learned from real branches."""
