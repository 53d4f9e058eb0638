"""Typed settings, and the marks that say where each one counts."""
