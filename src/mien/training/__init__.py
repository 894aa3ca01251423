"""Everything that needs PyTorch. Importing it without the `train` extra raises ModuleNotFoundError."""
