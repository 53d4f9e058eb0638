"""The untrained class-incremental baseline."""
