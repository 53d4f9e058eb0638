"""PIVOT: a temporal transformer with prompts for each task, scored against class names."""
