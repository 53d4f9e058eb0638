"""The DeepSpeed engine, the update loop and checkpoints."""
