"""The class-incremental baseline that does nothing against forgetting."""
