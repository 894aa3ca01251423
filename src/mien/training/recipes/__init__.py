"""One module for each kind of model that mien can train."""
