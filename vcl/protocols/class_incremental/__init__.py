"""Class-incremental learning: new classes task by task, tested on all so far."""
