"""The report: its sections, and their display as a page, in W&B and in notebooks."""
