"""A user's own backbone, from a `--code` file or an entry point."""
