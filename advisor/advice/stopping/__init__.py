"""Verdicts on one run: whether to go on, and how long to plan the next."""
