"""Distributed ablation sweeps for adapting video models."""
