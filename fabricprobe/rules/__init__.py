"""Pure judgements of readings against a profile's limits."""
