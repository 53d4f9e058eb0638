"""Hyperparameter search: the space, the samplers, pruning, and the record of trials."""
