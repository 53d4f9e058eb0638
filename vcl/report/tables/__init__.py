"""Cells, headers and labels, in no particular format."""
