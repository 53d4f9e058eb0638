"""Results, tables and figures, from the store alone."""
