"""The untrained baseline that sees no supports: the nearest class name."""
