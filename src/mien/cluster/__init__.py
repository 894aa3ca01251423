"""Spreading files, and the segments of a long video, over a Ray cluster."""
