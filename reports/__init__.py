"""Views of one Result."""
