"""Upscaling, restoring and blending: models that undo damage."""
