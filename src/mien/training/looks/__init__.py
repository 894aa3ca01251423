"""Learning a look from two groups of faces."""
