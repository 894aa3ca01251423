"""Frozen values, geometry, settings, whole-or-nothing files and threads."""
