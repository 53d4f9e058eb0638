"""One attempt at one step, from its provenance to its marker."""
