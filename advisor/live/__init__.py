"""The recorder of one live run, and its part in its study. Nothing here imports torch."""
