"""Morphs between faces, and the mean of many."""
