"""Teaching a lean model to copy a larger one."""
