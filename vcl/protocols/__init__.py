"""The protocols, a folder each: `spec.py` for planning and reports, `run.py` for workers."""
