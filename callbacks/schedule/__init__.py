"""How long a run will be, and its learning rate along the way."""
