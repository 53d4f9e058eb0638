"""The untrained few-shot baseline: the nearest mean of the supports."""
