"""What `callbacks.naming` waits for a store."""

JOINING_SECONDS = 5.0
