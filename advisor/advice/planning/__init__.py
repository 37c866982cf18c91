"""The next runs of a sweep."""
