"""Checks cluster configs, and sends sweeps to Ray clusters and Kubernetes."""
