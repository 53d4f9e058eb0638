"""Rows from the store, with their statistics and comparisons."""
