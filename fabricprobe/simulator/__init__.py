"""A cluster that answers the real commands from a physical model."""
