"""Model files: their cards, where they are found, and how they are run."""
