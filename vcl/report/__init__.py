"""Internal. Results frames, statistics, tables and plots."""
