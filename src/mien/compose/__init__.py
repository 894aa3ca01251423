"""Making new pixels sit in the old picture."""
