"""P2A's negative prompts: shipped, read from a file, or generated."""
