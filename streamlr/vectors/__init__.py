"""Word vectors: their files, the memory-mapped index, and queries on it."""
