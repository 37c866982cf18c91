"""A run's learning rate: what it is, what it will be, and a cooldown that takes it over."""
