"""Internal. Figures, drawn with Matplotlib."""
