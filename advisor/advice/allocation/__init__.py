"""The best size and length under a budget."""
