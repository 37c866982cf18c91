"""The `auto` law: one form with priors, and a Gaussian process for what the form gets wrong."""
