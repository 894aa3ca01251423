"""Choosing faces, rendering and blending their edits, and upscaling."""
