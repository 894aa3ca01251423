"""Everything that needs PyTorch, and the table of recipes (`registry` and `settings`), which loads without it."""
