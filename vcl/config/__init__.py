"""Internal. Typed settings."""
