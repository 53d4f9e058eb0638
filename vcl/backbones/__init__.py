"""Backbones and the building blocks that methods share."""
