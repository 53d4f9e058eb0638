"""A very small open_clip model that ships with its weights, and the code that made them."""
