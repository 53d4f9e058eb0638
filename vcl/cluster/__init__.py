"""Checks cluster configs, and ships sweeps to clusters. Internal."""
