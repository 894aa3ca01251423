"""Spreading an edit over a Ray cluster."""
