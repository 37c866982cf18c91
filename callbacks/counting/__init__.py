"""A run's size: its parameters, its work, and the data that it has, has seen and will see."""
