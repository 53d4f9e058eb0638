"""`vcl run`: which steps are missing, in what order they run, and what follows when one ends."""
