"""The rest of one running curve."""
