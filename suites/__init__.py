"""The checks that `accept` runs, as pytest tests."""
