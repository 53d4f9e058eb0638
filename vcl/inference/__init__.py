"""Takes a model out of the store into a folder, and classifies new videos with it."""
