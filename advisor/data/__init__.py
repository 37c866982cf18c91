"""Records, curves, settings and quantities, each parsed in one place."""
