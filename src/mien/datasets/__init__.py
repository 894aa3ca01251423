"""Labelled sets in their publishers' layouts, and augmentation."""
