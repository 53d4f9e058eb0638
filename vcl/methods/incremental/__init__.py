"""Parts that the class-incremental methods share."""
