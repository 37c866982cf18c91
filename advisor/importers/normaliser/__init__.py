"""From any format's `Sheet` to the one table of evaluations; pipeline.py lists the steps."""
