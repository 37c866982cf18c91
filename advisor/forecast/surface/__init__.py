"""The loss of finished runs across sizes, amounts of data and lengths."""
