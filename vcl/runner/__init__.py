"""Internal. Runs a plan's missing steps on Ray Tune."""
