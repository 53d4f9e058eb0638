"""CLIP-FSAR: the matching head over a fully trained image tower."""
