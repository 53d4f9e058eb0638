"""Internal. The loops and metrics of few-shot, cross-dataset and incremental learning."""
