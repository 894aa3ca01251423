"""One file's walk, batches, outputs, morphs and extraction."""
