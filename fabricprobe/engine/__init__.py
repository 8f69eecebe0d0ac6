"""The loop: look, cover, retest, explain."""
