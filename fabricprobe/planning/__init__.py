"""Which flows run, and which of them run together."""
