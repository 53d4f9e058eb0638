"""The methods, a folder each, and their registry."""
